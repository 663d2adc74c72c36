"""Each kind of fault is found, reduced, remembered, and checked by its reproducer."""

import shutil

import numpy as np
import pytest

from offtrace.replay import reduce, replay
from offtrace.tracer import Trace
from support.commands import in_this_process, record
from support.reducing import FIXED, built_reproducer, kernels_launched, verdict_of

WRONG = "POCL_EXTRA_BUILD_FLAGS", "-DWRONG"


def values_in(path):
    """Of every transfer, and of the notes that describe a launch's memory."""
    with Trace(path) as trace:
        data = b"".join(bytes(note["data"]) for note in trace.notes("input", "output", "operand"))
    return np.frombuffer(data, np.float32)


def test_a_nan_keeps_its_cause_and_no_other_data_or_kernel(faulty, tmp_path):
    """Zeros would make a NaN too, which no fix of the real cause would cure."""
    small = tmp_path / "small.offtrace"
    said = in_this_process("reduce", faulty("root"), "-o", small, "--fault", "nan")
    assert "nan: launch 0 (root) put nan in element 961" in said
    assert "it was launch 10 of bug.offtrace" in said
    assert "4 B of the program's input data remain" in said
    assert -1 in values_in(small)
    assert not (values_in(small) > 100).any()
    assert "Fault       nan: launch 0 (root)" in in_this_process("info", small)
    assert "(nan in root), and it still fails" in in_this_process("replay", small, expect=1)
    report = built_reproducer(small, tmp_path / "report")
    source = (report / "program1.cl").read_text()
    assert source.count("kernel void") == 1
    assert source.splitlines()[3].startswith("kernel void root")
    assert verdict_of(report).startswith("FAIL")
    assert verdict_of(report, FIXED).startswith("PASS")
    assert replay(small, build_options="-DFIXED").status == "match"
    assert replay(small, build_options="-DOTHER").status == "mismatch"


@pytest.mark.parametrize(
    ("name", "kind", "verdict"),
    [
        ("overrun", "out-of-bounds", "FAIL: a kernel wrote past the end of a buffer"),
        ("overread", "out-of-bounds", "depends on bytes outside a buffer"),
        ("unwritten", "uninitialised-read", "depends on bytes that nobody wrote"),
    ],
)
def test_a_memory_fault_needs_no_offtrace_to_be_checked(faulty, tmp_path, name, kind, verdict):
    reduction = reduce(faulty(name), tmp_path / "small.offtrace", fault=kind, budget=1e-3)
    assert kernels_launched(reduction.path)[0] == name
    report, without = built_reproducer(reduction.path, tmp_path / "report"), {"OFFTRACE": "false"}
    assert verdict in verdict_of(report, without)
    assert verdict_of(report, without | FIXED).startswith("PASS")


def test_a_race_keeps_both_launches(faulty, tmp_path):
    reduction = reduce(faulty("race"), tmp_path / "small.offtrace", budget=1e-3)
    assert reduction.fault.kind == "queue-race"
    assert kernels_launched(reduction.path) == ["smooth", "wrong"]
    assert "queue-race" in replay(reduction.path).mismatches[0].message
    report = built_reproducer(reduction.path, tmp_path / "report")
    assert verdict_of(report).startswith("FAIL")
    assert "needs offtrace" in verdict_of(report, {"OFFTRACE": "/nonexistent"})
    calls = (report / "repro.c").read_text()
    (report / "repro.c").write_text(calls.replace("/* Launch 1,", "clFinish(queue1); /*"))
    assert verdict_of(report, rebuilt=True).startswith("PASS")


def test_a_refused_launch(faulty, tmp_path):
    reduction = reduce(faulty("refused"), tmp_path / "small.offtrace", fault="failed-launch")
    assert reduction.launches == 0
    report = built_reproducer(reduction.path, tmp_path / "report")
    assert "error -54 from clEnqueueNDRangeKernel" in verdict_of(report)
    (report / "repro.c").write_text((report / "repro.c").read_text().replace("{1000}", "{64}"))
    assert verdict_of(report, rebuilt=True).startswith("PASS")


def test_a_crash(faulty, tmp_path):
    reduction = reduce(faulty("crash"), tmp_path / "small.offtrace", budget=1e-3)
    assert (reduction.fault.title, reduction.is_finished) == ("crash in crash", False)
    assert kernels_launched(reduction.path) == ["crash"]
    report = built_reproducer(reduction.path, tmp_path / "report")
    assert verdict_of(report).startswith("FAIL: it crashed (signal 11")
    assert verdict_of(report, FIXED).startswith("PASS")


def test_a_hang(faulty, tmp_path):
    reduction = reduce(faulty("hang"), tmp_path / "small.offtrace", timeout=1, budget=1e-3)
    assert (reduction.fault.title, reduction.launches) == ("hang in hang", 1)
    report = built_reproducer(reduction.path, tmp_path / "report")
    assert verdict_of(report, {"TIMEOUT": "1"}).startswith("FAIL: it hangs")
    assert verdict_of(report, FIXED | {"TIMEOUT": "60"}).startswith("PASS")


def test_a_mismatch_gets_its_right_results_from_the_recorded_set_up(faulty, tmp_path, monkeypatch):
    trace = faulty("wrong")
    monkeypatch.setenv(*WRONG)
    reduction = reduce(trace, tmp_path / "small.offtrace", fault="mismatch")
    fault = reduction.fault
    assert (fault.kernel, fault.element, fault.got, reduction.input_bytes) == (
        "wrong",
        37,
        "0.0",
        4,
    )
    assert fault.origin.startswith("launch 10 ")
    report = built_reproducer(reduction.path, tmp_path / "report")
    assert verdict_of(report).startswith("FAIL")
    assert verdict_of(report, FIXED).startswith("PASS")


@pytest.mark.parametrize(("flags", "launches"), [((), 5), (("--keep-outputs",), 1)])
def test_without_that_set_up_a_mismatch_keeps_what_feeds_it(
    faulty, tmp_path, monkeypatch, flags, launches
):
    """This device's results must not replace a launch, or the reproducer could never pass."""
    trace = faulty("wrong", *flags)
    monkeypatch.setenv(*WRONG)
    monkeypatch.setattr("offtrace.replay.tools.reduce.cutting.find_reference", lambda trials: None)
    reduction = reduce(trace, tmp_path / "small.offtrace", fault="mismatch")
    assert (reduction.launches, reduction.input_bytes) == (launches, None)
    assert replay(reduction.path).status == "mismatch"
    monkeypatch.delenv(WRONG[0])
    assert replay(reduction.path).status == "match"


def cuda_trace(folder, cuda_folder, kernel):
    command = cuda_folder / "faults", cuda_folder / "image.so", kernel, 30
    return record(folder / "bug.offtrace", *command, expect=None)


def test_a_launch_whose_effect_no_upload_can_replace_stays(tmp_path, cuda_folder):
    trace = cuda_trace(tmp_path, cuda_folder, "armed")
    reduction = reduce(trace, tmp_path / "small.offtrace", fault="nan")
    assert kernels_launched(reduction.path) == ["arm", "armed"]
    report = built_reproducer(reduction.path, tmp_path / "report")
    assert "element 37 is NaN" in verdict_of(report)


def test_a_flaky_fault_is_given_several_runs(tmp_path, cuda_folder, monkeypatch):
    counter = tmp_path / "counter"
    monkeypatch.delenv("TEST_DRIVER_FAST")  # or the faulty launch itself may return the error
    monkeypatch.setenv("COUNTER_FILE", str(counter))
    counter.write_text("..")  # the recording has the fault, and the next two runs do not
    reduction = reduce(
        cuda_trace(tmp_path, cuda_folder, "flaky"), tmp_path / "small", fault="crash", budget=1e-3
    )
    assert (reduction.launches, reduction.fault.got) == (1, "CUDA_ERROR_ILLEGAL_ADDRESS")
    assert reduction.fault.runs >= 3
    counter.write_text("")
    assert replay(reduction.path).status == "mismatch"
    report = built_reproducer(reduction.path, tmp_path / "report")
    assert verdict_of(report, {"RUNS": "2"}).startswith("PASS")
    counter.write_text("")
    assert verdict_of(report).startswith("FAIL")
    shutil.copyfile(cuda_folder / "fixed.so", next(report.glob("module1.*")))
    assert verdict_of(report).startswith("PASS")
