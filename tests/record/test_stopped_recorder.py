"""A program waits for a slow recorder, and not for one that is stopped."""

import os
import signal
import threading
import time

from offtrace.replay import replay
from offtrace.tracer import Trace, record
from offtrace.tracer.recorder import procfs
from support.commands import OFFTRACE
from support.running import attached, in_rounds, wait_until


def stop(recorder, number):
    recorder.send_signal(number)
    wait_until(lambda: procfs.status(recorder.pid)["State"][0] == "T")


def assert_ends_in_a_gap(trace, checks):
    report = replay(trace)
    assert (report.status, report.mismatches) == ("incomplete", [])
    assert report.checks >= checks
    assert "later calls are missing: offtrace was stopped" in report.skipped[-1].reason


def test_ctrl_z_on_attach(opencl_program, trace):
    with in_rounds(opencl_program("running/streaming")) as job:
        # The kernel drops SIGTSTP for a process group with no parent in its session.
        as_a_job = {"start_new_session": False, "process_group": 0}
        with attached(job.pid, trace, ending=None, **as_a_job) as recorder:
            job.do(1)
            stop(recorder, signal.SIGTSTP)
            job.do(3)
            recorder.send_signal(signal.SIGCONT)
        job.do(1)
        job.finish()
    assert "offtrace was stopped" in recorder.said
    assert_ends_in_a_gap(trace, 3)


def test_record_is_stopped_with_the_program_and_then_alone(opencl_program, trace):
    with in_rounds(OFFTRACE, "record", "-o", trace, opencl_program("running/streaming")) as job:
        job.order(".")
        os.killpg(job.pid, signal.SIGSTOP)
        time.sleep(1.5)
        os.killpg(job.pid, signal.SIGCONT)
        assert job.process.stdout.readline() == "round\n"
        stop(job.process, signal.SIGSTOP)
        job.do(2)
        job.process.send_signal(signal.SIGCONT)
        job.finish()
    assert_ends_in_a_gap(trace, 3)


def test_a_slow_disk_loses_nothing(opencl_program, trace, monkeypatch):
    writev, is_first = os.writev, threading.Lock()

    def slow_writev(descriptor, parts):
        if os.fstat(descriptor).st_size > 1_000_000 and is_first.acquire(blocking=False):
            time.sleep(2)
        return writev(descriptor, parts)

    monkeypatch.setattr(os, "writev", slow_writev)
    recording = record([opencl_program("jobs/uploading")], trace)
    assert (is_first.locked(), recording.warnings) == (True, [])
    with Trace(trace) as opened:
        assert len([*opened.calls(functions=["clEnqueueReadBuffer"])]) == 120
