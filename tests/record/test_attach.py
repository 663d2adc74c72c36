"""`offtrace attach`, on processes that offtrace did not start."""

import json
import os
import pty
import signal
import sys
from pathlib import Path

import pytest

from offtrace.replay import replay
from offtrace.tracer import OfftraceError, Trace, attach
from offtrace.tracer.recorder import preflight, procfs
from support.commands import OFFTRACE, offtrace
from support.editing import edited
from support.running import attached, in_rounds, started, wait_until
from support.workloads import FFMPEG


def record_rounds(job, trace, count=2, **options):
    """In this process, which is quicker than the command."""

    def work(_recording):
        while rounds:
            job.do(rounds.pop())

    rounds = [count]
    return attach(job.pid, trace, duration=0, progress=work, **options)


def assert_match(trace, launches, checks):
    report = replay(trace)
    assert (report.status, report.launches) == ("match", launches), report
    assert report.checks >= checks


def test_again_and_again_and_to_the_end(opencl_program, trace):
    with in_rounds(opencl_program("running/stepping")) as job:
        with attached(job.pid, trace) as recorder:
            job.do(3)
        assert "3 launches" in recorder.said
        assert f"next: offtrace replay {trace}" in recorder.said
        assert_match(trace, 3, 3)
        with Trace(trace) as first:
            assert first.index.ending == "detach"
            assert first.meta["command"] == [str(opencl_program("running/stepping"))]
            made = {call.function for call in first.calls() if call.synthetic}
        assert made >= {"clCreateContext", "clBuildProgram", "clEnqueueWriteBuffer"}

        threads = procfs.threads(job.pid)
        job.do(2)
        with attached(job.pid, trace, ending=None):
            job.do(1)
            assert procfs.threads(job.pid) <= threads, "the first hooks are used again"
            job.finish()
    assert_match(trace, 1, 1)
    with Trace(trace) as second:
        assert second.index.ending == "exit"
        libraries = [fact["library"] for fact in second.facts("hooked")]
        assert len(libraries) == len(set(libraries)) > 0


def test_a_script_can_interrupt_an_attach_in_its_background(opencl_program, trace):
    def as_a_background_job():
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    with (
        in_rounds(opencl_program("running/stepping")) as job,
        attached(job.pid, trace, preexec_fn=as_a_background_job),
    ):
        job.do(1)
    assert_match(trace, 1, 1)


def test_a_snapshot_with_a_wrong_byte_is_a_mismatch(opencl_program, trace, tmp_path):
    def spoil(call):
        if call.synthetic and (note := call.note("input")):
            note["data"] = bytes([note["data"][0] ^ 1]) + note["data"][1:]

    with in_rounds(opencl_program("running/stepping")) as job:
        record_rounds(job, trace)
    assert replay(edited(trace, tmp_path / "spoilt.offtrace", spoil)).status == "mismatch"


def test_objects_of_every_kind(opencl_program, trace):
    with in_rounds(opencl_program("running/every_kind")) as job:
        record_rounds(job, trace)
        job.do(1)
        job.finish()
    assert_match(trace, 4, 4)
    with Trace(trace) as opened:
        writes = opened.calls(functions=["clEnqueueWriteBuffer"])
        # Had the whole buffer been saved over its part, the launch would go unchecked.
        assert {call.args["size"] for call in writes} == {4096}


def test_a_queue_that_waits_for_a_user_event(opencl_program, trace):
    with in_rounds(opencl_program("running/gated")) as job:
        record_rounds(job, trace)
        job.finish()
    assert_match(trace, 3, 2)


def test_an_argument_from_before_is_named_and_later_launches_are_checked(opencl_program, trace):
    with in_rounds(opencl_program("running/set_once")) as job:
        assert "record --idle" in record_rounds(job, trace).warnings[0]
    report = json.loads(offtrace("replay", "--json", trace, expect=3).stdout)
    assert (report["launches"], report["mismatches"]) == (2, [])
    assert report["checks"] >= 2
    assert len(report["skipped"]) == 2
    assert "argument 0 of kernel once" in report["skipped"][0]["reason"]


def test_it_waits_for_the_library(opencl_program, trace):
    with in_rounds(opencl_program("running/late_loader")) as job:
        record_rounds(job, trace)
        job.finish()
    assert_match(trace, 0, 2)
    with Trace(trace) as opened:
        assert not any(call.synthetic for call in opened.calls())


def test_an_openmp_solver(openmp_rounds, trace):
    with in_rounds(openmp_rounds("solver")) as job, attached(job.pid, trace, ending=None):
        job.do(2)
        assert job.finish() == ""
    assert_match(trace, 2, 5)


def test_an_older_openmp_allocation_is_named(openmp_rounds, trace):
    with in_rounds(openmp_rounds("raw_memory")) as job:
        record_rounds(job, trace)
        job.finish()
    report = replay(trace)
    assert (report.status, report.launches, report.mismatches) == ("incomplete", 2, [])
    assert report.checks >= 2
    assert "allocated before the attach" in report.skipped[0].reason


def test_a_skipped_openmp_launch_has_only_the_blocks_in_use_saved_again(openmp_rounds, trace):
    with in_rounds(openmp_rounds("raw_table")) as job:
        record_rounds(job, trace, count=3)
        job.finish()
    report = replay(trace)
    assert (report.status, report.launches, report.mismatches) == ("incomplete", 15, [])
    assert ["before the attach" in each.reason for each in report.skipped] == [True] * 3
    with Trace(trace) as opened:
        copies = [call for call in opened.calls() if call.synthetic and "memcpy" in call.function]
    assert 200 < len(copies) < 2 * 200  # the program has 200 blocks


def test_a_running_ffmpeg(trace):
    endless = [word.replace(":d=1", "") for word in FFMPEG[:-3]]
    with started(*endless, "-f", "framemd5", "-flush_packets", "1", "-") as ffmpeg:
        wait_until(lambda: ffmpeg.stdout.readline().startswith("0,"))
        with started("cat", stdin=ffmpeg.stdout, stdout=open(os.devnull, "w")):
            attach(ffmpeg.pid, trace, launches=(10, 40))
            assert ffmpeg.poll() is None
    assert_match(trace, 30, 3)


def test_threads_in_hot_calls_survive(opencl_program, trace):
    """The short form of the benchmark's rounds."""
    for _ in range(2):
        with in_rounds(opencl_program("running/hot_threads")) as job:
            for _ in range(2):
                assert attach(job.pid, trace, launches=(0, 12)).launches
            job.finish()
    assert replay(trace).status == "match"


def test_a_process_still_ends_with_its_last_thread(opencl_program, trace):
    program = opencl_program("running/main_thread_ends")
    with in_rounds(program) as job:
        offtrace("attach", "--idle", job.pid)
        assert job.finish() == "flushed by exit"
    assert "flushed by exit" in offtrace("record", "-o", trace, program, input="").stderr


def test_the_live_line_and_the_duration(opencl_program, trace):
    reading, terminal = pty.openpty()
    with in_rounds(opencl_program("running/stepping")) as job:
        job.order("*")
        with started(OFFTRACE, "attach", job.pid, "-o", trace, stderr=terminal) as recorder:
            shown = bytearray()
            wait_until(lambda: shown.extend(os.read(reading, 4096)) or b" launches, " in shown)
            recorder.terminate()
            assert recorder.wait() == 0
        assert b"\r\x1b[K" in shown
        offtrace("attach", job.pid, "-o", trace, "--duration", "0.1")
        job.finish()
    with Trace(trace) as opened:
        assert opened.index.ending == "detach"


def test_the_target_survives_a_killed_recorder_and_its_own_death_is_told(opencl_program, trace):
    with in_rounds(opencl_program("running/stepping")) as job:
        with started(OFFTRACE, "attach", job.pid, "-o", trace) as recorder:
            assert "attached" in recorder.stderr.readline()
            job.do(1)
            with pytest.raises(OfftraceError, match="being recorded already"):
                attach(job.pid, os.devnull)
        job.do(1)
        with attached(job.pid, trace, ending=None):
            job.do(1)
            job.process.kill()
    with Trace(trace) as opened:
        assert (opened.index.ending, opened.index.signal) == ("signal", signal.SIGKILL)


def refusal(pid, trace):
    said = offtrace("attach", pid, "-o", trace, expect=2).stderr
    assert said.count("\n") == 1
    assert not list(trace.parent.iterdir())
    return said


def test_no_such_process(trace):
    beyond_all = int(Path("/proc/sys/kernel/pid_max").read_text()) + 1
    assert f"there is no process {beyond_all}" in refusal(beyond_all, trace)


def test_a_debugger_is_in_the_way(trace):
    be_traced = "import ctypes; ctypes.CDLL(None).ptrace(0, 0, 0, 0); print(flush=True); input()"
    with started(sys.executable, "-c", be_traced) as target:
        target.stdout.readline()
        assert f"a debugger (process {os.getpid()})" in refusal(target.pid, trace)
        assert "a debugger" in offtrace("doctor", target.pid, expect=1).stdout


def test_a_stopped_process_is_left_stopped():
    with started("cat") as target:
        target.send_signal(signal.SIGSTOP)
        wait_until(lambda: procfs.status(target.pid)["State"][0] == "T")
        with pytest.raises(OfftraceError, match="kill -CONT"):
            attach(target.pid, os.devnull)


def test_a_process_in_a_container(monkeypatch):
    link = os.readlink
    with started("cat") as target:
        theirs = f"/proc/{target.pid}/ns/net"
        monkeypatch.setattr(
            os, "readlink", lambda path: "net:[1]" if path == theirs else link(path)
        )
        with pytest.raises(OfftraceError, match="container; install offtrace there"):
            attach(target.pid, os.devnull)


@pytest.mark.parametrize(
    ("same_user", "scope", "remedy"),
    [
        (False, 0, "run offtrace as that user"),
        (True, 1, "sysctl kernel.yama.ptrace_scope=0`, or start the program with"),
        (True, 3, "forbids all tracing"),
        (True, 0, "--cap-add SYS_PTRACE"),
    ],
)
def test_each_lack_of_permission_has_its_remedy(same_user, scope, remedy, monkeypatch, tmp_path):
    (tmp_path / "scope").write_text(f"{scope}\n")
    monkeypatch.setattr(preflight, "SCOPE_FILE", tmp_path / "scope")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(procfs, "user_of", lambda pid: 1000 if same_user else 1001)
    assert remedy in preflight.why_forbidden(os.getpid())


def test_doctor_finds_nothing_wrong_here():
    lines = offtrace("doctor").stdout.splitlines()
    assert [line.split()[1] for line in lines] == ["record", "attach", "devices"]
    assert lines[0].startswith("ok")
