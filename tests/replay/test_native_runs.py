"""Calls that C issues give the same report as those that Python does."""

from dataclasses import replace
from pathlib import Path

import pytest

from offtrace.replay.backends.replaying import replay_trace
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.run import Probe
from offtrace.tracer import Trace
from support.commands import record
from support.native_runs import replay_with_runs_of
from support.once import made_once
from support.opencl import compile_c

PROGRAMS = Path(__file__).parents[1] / "programs" / "long_loop"
SOURCE = PROGRAMS / "loop.c"


@pytest.fixture
def loop(tmp_path_factory):
    def make(folder):
        return record(folder / "loop.offtrace", compile_c(folder / "loop", SOURCE, "-lOpenCL"))

    with Trace(made_once(tmp_path_factory, "long-loop", make)) as trace:
        yield trace


@pytest.mark.parametrize(
    ("flags", "found"),
    [
        ("", None),
        ("-DWRONG", "last written by kernel stir (launch 120,"),
        ("-DNARROW", "clEnqueueNDRangeKernel returned CL_INVALID_WORK_GROUP_SIZE"),
    ],
)
def test_both_ways_agree(loop, monkeypatch, flags, found):
    if flags:
        monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", flags)
    native = replay_trace(loop, Options())
    assert native == replay_trace(loop, replace(Options(), probes=(Probe(),)))
    assert native.calls == len(loop)
    if found:
        assert found in native.mismatches[0].message
    else:
        assert (native.status, native.launches, native.bytes_not_compared) == ("match", 121, 256)


def test_a_crash_is_placed_within_a_run(loop, monkeypatch):
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-DCRASH")
    report = replay_trace(loop, Options())
    assert "crashed" in report.mismatches[0].message
    assert 70 <= report.launches <= 100
    assert report.calls == report.mismatches[0].call + 1


@pytest.mark.parametrize(("seed", "shortest"), [(1, 1), (2, 4)])
def test_both_ways_agree_on_a_random_mix(tmp_path, monkeypatch, seed, shortest):
    """Short runs pass the objects to and fro the most."""
    monkeypatch.setenv("PYTHONPATH", str(PROGRAMS.parents[1]))
    program = compile_c(tmp_path / "mix", PROGRAMS / "mix.c", "-lOpenCL")
    with Trace(record(tmp_path / "mix.offtrace", program, str(seed))) as trace:
        for is_wrong in (False, True):
            native, in_python = replay_with_runs_of(shortest, trace, tmp_path / "tally")
            assert native == replay_trace(trace, Options(probes=(Probe(),)))
            assert (bool(native.mismatches), native.calls) == (is_wrong, len(trace))
            assert native.bytes_not_compared > 0
            assert in_python.total() < len(trace) / 2
            for name in ("clEnqueueMapBuffer", "clEnqueueUnmapMemObject"):
                assert 0 < in_python[name] < sum(call.function == name for call in trace.calls())
            monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-DWRONG")
