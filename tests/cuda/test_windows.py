"""Recordings that begin in mid-run, and the options of `record`, on the test driver."""

import contextlib
import os
import re
import subprocess

import pytest

from offtrace.replay import replay
from offtrace.tracer import OfftraceError, Trace, attach, stats_of
from offtrace.tracer.api.cuda import notes
from support import cuda
from support.commands import OFFTRACE

ROUND = ["negate_indirectly", "scale", "scale", "scale", "scale"]


def kernels(path):
    with Trace(path) as trace:
        return [call.kernel for call in trace.calls() if call.launch is not None]


def assert_matches(path):
    report = replay(path)
    assert (report.status, report.mismatches, report.skipped) == ("match", [], [])
    assert report.bytes_checked >= 8192


@pytest.fixture
def faulty_gpu(monkeypatch):
    def install():
        monkeypatch.setenv("TEST_DRIVER_WRONG", "1")
        monkeypatch.setenv("TEST_DRIVER_NAME", "Faulty GPU")

    return install


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--launches=5:6"], ROUND[:1]),  # it reaches its memory only by a stored pointer
        (["--launches=7:12"], ROUND[2:] + ROUND[:2]),
        (["--launches=14:15"], ROUND[3:]),  # a graph is recorded whole
        (["--kernel=negate*", "--launches=1:3"], ROUND[:1] * 2),
    ],
)
def test_a_window_replays(scene, flags, expected):
    trace = scene("loop", *flags)
    assert kernels(trace) == expected
    assert_matches(trace)


def test_a_wrong_kernel_in_a_window_is_a_mismatch(scene, faulty_gpu):
    trace = scene("loop", "--launches=14:15")
    faulty_gpu()
    assert replay(trace).status == "mismatch"


def test_a_snapshot_leaves_a_capture_valid(scene):
    trace = scene("beside_capture", "--launches=1:2")
    with Trace(trace) as opened:
        (doubt,) = opened.notes(notes.UNCERTAIN)
    assert "during a stream's capture" in doubt["text"]
    assert_matches(trace)


def test_a_graphs_own_memory_is_not_read_before_it_exists(scene):
    assert_matches(scene("stream_ordered", "--launches=2:", "--keep-outputs"))


def test_a_window_waits_for_the_bytes_of_its_last_upload(scene):
    assert_matches(scene("late_upload", "--launches=0:1"))


def test_a_fault_in_a_windows_last_launch_is_in_the_trace(scene):
    (fault,) = replay(scene("fault", "--kernel=scale", "--launches=1:2")).mismatches
    assert "as a kernel did in the recording" in fault.message


def test_kept_outputs_pin_a_difference_on_its_launch(scene, faulty_gpu):
    trace = scene("loop", "--keep-outputs", "--timing")
    assert_matches(trace)
    faulty_gpu()
    with Trace(trace) as opened:
        assert opened.call(replay(trace).mismatches[0].call).launch == 1


def test_launches_outside_graphs_are_timed(scene):
    with Trace(scene("loop", "--keep-outputs", "--timing")) as trace:
        stats = stats_of([trace])
    timed = {each.name: (each.timed_launches, each.min_ns >= 300_000) for each in stats.kernels}
    assert timed == {"negate_indirectly": (4, True), "scale": (8, True)}  # the driver is that slow


def test_calls_only_has_the_launches_and_no_data(scene):
    trace = scene("loop", "--calls-only", "--launches=7:12")
    assert len(kernels(trace)) == 5
    with pytest.raises(OfftraceError, match="calls-only"):
        replay(trace)


@contextlib.contextmanager
def running_loop(built, stop, *prefix, **variables):
    """The scene checks its own results, so its exit status shows that it was not disturbed."""
    command = *prefix, built / "scenes", built / "image.so", "loop"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | variables | {"STOP": stop}, **pipes) as job:
        try:
            assert job.stdout.readline() == "running\n"
            yield job
        finally:
            stop.touch()
    assert job.returncode == 0


def test_attach_after_idle_replays_older_graphs_too(built, tmp_path):
    idle = OFFTRACE, "record", "--idle", "-o", tmp_path / "idle", "--"
    with running_loop(built, tmp_path / "stop", *idle, WITH_GRAPH="1") as job:
        pid = int(re.search(r"offtrace attach (\d+)", job.stderr.readline())[1])
        attach(pid, tmp_path / "first", launches=(0, 2))
        attach(pid, tmp_path / "second", duration=0.2)
    assert len(kernels(tmp_path / "second")) >= 2
    assert_matches(tmp_path / "second")


def test_an_unprepared_attach_finds_the_code_in_memory(built, tmp_path):
    fatbin = tmp_path / "fatbin"
    fatbin.write_bytes(cuda.fatbin((10, (built / "image.so").read_bytes(), "zstd")))
    with running_loop(built, tmp_path / "stop", FATBIN=fatbin) as job:
        recording = attach(job.pid, tmp_path / "t", kernel="negate*", launches=(0, 2))
    assert recording.warnings == []
    assert_matches(tmp_path / "t")


def test_code_that_cannot_be_found_is_named(built, tmp_path):
    with running_loop(built, tmp_path / "stop") as job:
        recording = attach(job.pid, tmp_path / "t", launches=(0, 6), timing=True)
    assert "record --idle" in recording.warnings[0]
    with Trace(tmp_path / "t") as trace:
        assert sum(each.timed_launches for each in stats_of([trace]).kernels) == 6
        assert {trace.site(c.id).function for c in trace.calls() if c.kernel} == {*ROUND}
    report = replay(tmp_path / "t")
    assert (report.status, report.launches) == ("incomplete", 0)
    assert "its code was loaded before the recording" in report.skipped[0].reason
