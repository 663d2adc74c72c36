"""The program dies, or the recorder, or the disk is full."""

import contextlib
import errno
import os
import signal
from pathlib import Path

import pytest

from offtrace.replay import replay
from offtrace.tracer import Trace, record
from offtrace.tracer.recorder import procfs
from support.commands import OFFTRACE, offtrace
from support.running import in_rounds, wait_until

NANOSLEEP = 35


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGABRT, signal.SIGKILL])
def test_a_death_inside_a_call_leaves_every_call(number, opencl_program, trace):
    recording = record([opencl_program("jobs/crashing"), str(number.value)], trace)
    assert recording.exit_status == 128 + number
    with Trace(trace) as opened:
        assert (opened.index.ending, opened.index.signal) == ("signal", number)
        unfinished = [call for call in opened.calls() if call.duration_ns is None]
        assert [(call.function, call.id) for call in unfinished] == [
            ("clReleaseMemObject", len(opened) - 1)
        ]
    report = replay(trace)
    assert (report.status, report.checks) == ("incomplete", 1)
    assert report.skipped[0].reason.endswith("inside clReleaseMemObject, and the replay did not")


def processes_using(folder):
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if procfs.environment(int(entry.name)).get("TEST_MARK") == str(folder):
                found.append(int(entry.name))
    return found


@contextlib.contextmanager
def recorded_rounds(program, trace):
    """Afterwards, no process and no file of ours may be left."""
    scratch = trace.parent / "scratch"
    scratch.mkdir()
    env = {"TMPDIR": str(scratch), "TEST_MARK": str(scratch)}
    with in_rounds(OFFTRACE, "record", "-o", trace, "--", program, env=env) as job:
        job.do(2)
        assert len(processes_using(scratch)) == 4, "recorder, injector, symbolizer and program"
        yield job
        wait_until(lambda: not processes_using(scratch))
    assert sorted(path.name for path in trace.parent.rglob("*")) == [trace.name, "scratch"]


def launches_in(trace):
    with Trace(trace) as opened:
        return opened.index.launches


def test_a_scheduler_ends_them_all(opencl_program, trace):
    with recorded_rounds(opencl_program("running/stepping"), trace) as job:
        os.killpg(job.pid, signal.SIGTERM)
        assert job.process.wait() == 128 + signal.SIGTERM
    report = replay(trace)
    assert (report.status, report.launches) == ("match", 3)


def test_all_are_killed(opencl_program, trace):
    with recorded_rounds(opencl_program("running/stepping"), trace) as job:
        wait_until(lambda: launches_in(trace) == 3)
        os.killpg(job.pid, signal.SIGKILL)
    report = replay(trace)
    assert (report.status, report.checks) == ("incomplete", 3)


def test_a_program_that_waits_for_room_outlives_a_killed_recorder(opencl_program, trace):
    script = f"{opencl_program('running/stepping')} && {opencl_program('jobs/uploading')}"
    with in_rounds(OFFTRACE, "record", "-o", trace, "--", "sh", "-c", script) as job:
        wait_until(lambda: launches_in(trace) == 1)
        with Trace(trace) as opened:
            pid = opened.call(0).pid
        job.process.send_signal(signal.SIGSTOP)
        job.order("*")
        wait_until(lambda: procfs.read(pid, "syscall").startswith(f"{NANOSLEEP} "))
        job.process.kill()
        job.process.stdin.close()
        assert job.process.stdout.read() == "round\nright\n"
    with Trace(trace) as opened:
        assert opened.index.ending == "truncated"


def test_a_disk_that_fills(opencl_program, trace, monkeypatch):
    def writev(descriptor, parts):
        if (room := 2_000_000 - os.fstat(descriptor).st_size) <= 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return os.write(descriptor, b"".join(parts)[:room])

    with monkeypatch.context() as patch:
        patch.setattr(os, "writev", writev)
        recording = record([opencl_program("jobs/uploading")], trace)
    assert recording.exit_status == 0
    assert "truncated" in recording.failures[0]
    assert "No space left" in recording.failures[0]
    with Trace(trace) as opened:
        assert opened.index.ending == "truncated"


def test_an_output_that_breaks_exits_with_125(opencl_program, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    script = f"head -c 100000 {pipe} > /dev/null & exec {OFFTRACE} record -o {pipe} $0"
    with in_rounds("sh", "-c", f"echo round; {script}", opencl_program("jobs/uploading")) as job:
        assert job.process.stdout.readline() == "right\n"
        assert "the trace is truncated: cannot write" in job.finish(125)


def test_a_disk_that_is_full_already():
    done = offtrace("record", "-o", "/dev/full", "--", "echo", "ran", expect=125)
    assert done.stdout == ""
    assert "No space left on device; choose another place" in done.stderr
