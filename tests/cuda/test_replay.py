"""Capture, order and verdicts, on the test driver."""

import re

import pytest

from offtrace.replay import replay
from offtrace.tracer import OfftraceError, Trace
from offtrace.tracer.trace.call import BESIDE
from support.commands import offtrace, offtrace_json

# Launches, and results that come back.
CORRECT = {
    "plain": (2, 1), "streams": (4, 4), "stored_pointer": (1, 1), "managed": (3, 4),
    "global": (1, 1), "strided": (1, 1), "graph": (3, 3), "reset": (3, 2), "scalars": (8, 8),
}  # fmt: skip


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_program_matches(scene, name):
    report = replay(scene(name))
    assert (report.mismatches, report.skipped) == ([], [])
    assert (report.launches, report.checks) == CORRECT[name]


@pytest.mark.parametrize("name", ["plain", "streams", "managed", "graph", "scalars"])
def test_a_wrong_kernel_is_a_mismatch(scene, name, monkeypatch):
    trace = scene(name)
    monkeypatch.setenv("TEST_DRIVER_WRONG", "1")
    monkeypatch.setenv("TEST_DRIVER_NAME", "Faulty GPU")
    report = replay(trace)
    assert report.status == "mismatch"
    assert "offset 20" in report.mismatches[0].message
    assert "kernel scale" in report.mismatches[0].message


def test_a_small_download_that_ends_at_once_is_captured_inside_its_call(scene):
    with Trace(scene("scalars")) as trace:
        copies = list(trace.calls(functions=["cuMemcpyAsync"]))
        captures = [step.next_call for kind, step in trace.steps() if kind == BESIDE]
    assert captures[-7:] == [copy.id + 1 for copy in copies[1:]]


def test_a_captured_launch_counts_only_when_its_graph_runs(scene):
    with Trace(scene("graph")) as trace:
        launches = [(c.launch, c.synthetic) for c in trace.calls() if "LaunchKernel" in c.function]
    assert launches == [(None, False), (0, True), (1, True), (2, True)]


def test_an_illegal_access_is_pinned_on_its_launch(scene):
    (fault,) = replay(scene("fault")).mismatches
    assert "launch 1 (kernel scale) ended in CUDA_ERROR_ILLEGAL_ADDRESS" in fault.message


@pytest.mark.parametrize(
    ("name", "functions"),
    [("texture", ["cuTexObjectCreate"]), ("future", ["cuFromTheFuture", "cuNewerThanTheTable"])],
)
def test_a_function_that_is_not_modelled_is_named(scene, name, functions):
    report = replay(scene(name))
    assert report.status == "incomplete"
    assert [re.search(r"cu\w+", each.reason)[0] for each in report.skipped] == functions


def test_taken_addresses_are_tried_again_in_a_new_process(scene, tmp_path, monkeypatch):
    trace, mark = scene("plain"), tmp_path / "miss"
    mark.touch()
    monkeypatch.setenv("TEST_DRIVER_MISS_ONCE", str(mark))
    assert replay(trace).status == "match"
    assert not mark.exists()


def test_a_gpu_that_cannot_run_the_code_is_named(scene, monkeypatch):
    trace = scene("plain")
    monkeypatch.setenv("TEST_DRIVER_OTHER_GPU", "1")
    with pytest.raises(OfftraceError, match=r"Test GPU 0 \(sm_10\) cannot run the code"):
        replay(trace)


def test_dump_names_kernels_and_objects(scene):
    listing = offtrace("dump", scene("plain")).stdout
    assert "cuLaunchKernel(f=kernel#1" in listing
    assert re.search(r"kernelParams=\[0x\w+, 0x\w+, 2\].*scale", listing)


def test_no_cuda_leaves_its_calls_out(scene):
    with Trace(scene("plain", "--no-cuda")) as trace:
        assert len(trace) == 0


def test_several_gpus_replay_on_one_and_nccl_is_named(scene):
    report = replay(scene("two_gpus", "--launches=1:"))
    assert (report.status, report.launches) == ("incomplete", 1)
    assert [each.kind for each in report.skipped] == ["not-replayed", "differs-after-gap"]
    assert "NCCL kernel" in report.skipped[0].reason
    assert any("several GPUs" in note for note in report.notes)


def test_frequent_queries_are_recorded_and_then_counted(scene):
    info = offtrace_json("info", scene("reset"))
    assert (info["calls"] // 1000, info["counted_calls"]) == (10, 2000)
