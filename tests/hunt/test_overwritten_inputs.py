"""A capsule or a reproducer holds no input that its launch only overwrites."""

import numpy as np
import pytest

from offtrace.replay import extract, replay, repro, unpack
from offtrace.tracer import Trace
from support.commands import run


def holds_secret(trace):
    with Trace(trace) as opened:
        notes = (
            note for call in opened.calls() for note in (*call.entry_notes, *call.return_notes)
        )
        return any(b"SECRET" in bytes(note.get("data", b"")) for note in notes)


def test_a_capsule_of_a_loop_fails_on_a_faulty_driver(one_kernel, tmp_path, monkeypatch):
    capsule = extract(one_kernel("twice", "loop"), tmp_path / "c", launch=2)
    assert capsule.check.status == "match"
    assert repro(capsule.path, tmp_path / "report").skipped == []
    assert "PASS" in run("make", "-s", "-C", tmp_path / "report", "run").stdout
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-DWRONG")
    assert replay(capsule.path).status == "mismatch"
    assert "FAIL" in run("make", "-s", "-C", tmp_path / "report", "run").stdout


@pytest.mark.parametrize(
    "name", ["zeros", "maximum", "bytes", "through const", "half a buffer", "indexed"]
)
def test_no_result_is_in_place(one_kernel, name, tmp_path, monkeypatch):
    """One of the bytes equals the poison, and altered indices crash the kernel."""
    trace = one_kernel(name, "loop", out="uchar" if name == "bytes" else "float")
    capsule = extract(trace, tmp_path / "c", launch=2)
    assert capsule.check.status == "match"
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-DWRONG")
    assert replay(capsule.path).status == "mismatch"


def test_results_that_must_stay_in_place_earn_no_match(one_kernel, tmp_path):
    trace = one_kernel("absolute", "loop")
    (gap,) = extract(trace, tmp_path / "c", launch=2).check.skipped
    assert "does nothing would match too" in gap.reason


def test_an_input_that_is_read_stays(one_kernel, tmp_path):
    trace = one_kernel("accumulate", "loop")
    unpack(extract(trace, tmp_path / "c", launch=2).path, tmp_path)
    assert np.load(tmp_path / "out.before.npy").tolist() == list(range(2, 2050, 2))


def test_a_launch_that_writes_a_read_only_buffer_has_outputs(one_kernel, tmp_path, monkeypatch):
    unpack(extract(one_kernel("step", "ping_pong"), tmp_path / "c", launch=1).path, tmp_path)
    assert np.load(tmp_path / "out.after.npy").tolist() == list(range(3, 1027))
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-DWRONG")
    assert replay(tmp_path / "c").status == "mismatch"


def test_unpacking_a_session_gives_the_memory_as_it_was(one_kernel, tmp_path):
    unpack(one_kernel("twice", "loop"), tmp_path, launch=2)
    assert np.load(tmp_path / "out.before.npy").tolist() == list(range(2, 2050, 2))


def test_an_openmp_capsule_of_a_loop_fails_on_a_faulty_device(omp_cases, tmp_path, monkeypatch):
    assert extract(omp_cases("loop"), tmp_path / "c", launch=2).check.status == "match"
    monkeypatch.setenv("FAULT", "1")
    assert replay(tmp_path / "c").status == "mismatch"


@pytest.mark.parametrize("api", ["opencl", "omp"])
def test_old_heap_is_not_handed_on(api, one_kernel, omp_cases, tmp_path):
    trace = one_kernel("twice", "residue") if api == "opencl" else omp_cases("loop")
    capsule = extract(trace, tmp_path / "c", launch=0)
    assert (holds_secret(trace), holds_secret(capsule.path)) == (True, False)
    assert capsule.check.status == "match"
    repro(trace, tmp_path / "report")
    assert not any(b"SECRET" in file.read_bytes() for file in (tmp_path / "report").iterdir())
    assert "PASS" in run("make", "-s", "-C", tmp_path / "report", "run").stdout
