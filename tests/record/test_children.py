"""A child's calls are in the trace, or the trace says that they are missing."""

import os
import shutil

import pytest

from offtrace.replay import replay
from offtrace.tracer import Trace, attach, record
from support import opencl
from support.commands import OFFTRACE
from support.running import in_rounds, wait_until


@pytest.fixture
def children(opencl_program):
    return opencl_program("jobs/children")


def static_launcher(folder, *flags):
    source = opencl.PROGRAMS / "jobs" / "children.c"
    return opencl.compile_c(folder / "launcher", "-static", "-DLAUNCHER", *flags, source)


def gaps_of(trace):
    with Trace(trace) as opened:
        return [fact["text"] for fact in opened.facts("gap")]


def test_children_with_their_own_environment_are_recorded_and_see_only_that(children, trace):
    recording = record([children, "every-way"], trace)
    assert (recording.exit_status, recording.calls, recording.warnings) == (0, 7, [])


def test_a_child_that_ends_just_after_the_program_is_recorded(children, trace):
    recording = record([children, "leaves-a-child"], trace)
    assert (recording.calls, recording.warnings) == (2, [])


def test_a_daemon_is_named_and_runs_on(children, trace):
    with in_rounds(OFFTRACE, "record", "-o", trace, children, "daemon") as job:
        assert job.process.wait() == 0
        job.do(1)
        job.finish()
    report = replay(trace)
    assert report.status == "incomplete"
    assert "(children) outlived the program" in report.skipped[0].reason


def test_a_static_child_is_named_only_if_it_has_a_runtime(children, trace, tmp_path):
    assert record([children, "runs", static_launcher(tmp_path)], trace).warnings == []
    record([children, "runs", static_launcher(tmp_path, "-DWITH_RUNTIME")], trace)
    (gap,) = gaps_of(trace)
    assert "launcher are missing: it is linked statically" in gap


def test_a_child_that_a_static_program_starts_with_no_environment_is_named(
    children, trace, tmp_path
):
    command = (children, "runs", static_launcher(tmp_path), children, "waits")
    with in_rounds(OFFTRACE, "record", "-o", trace, *command) as job:
        assert "children are missing: its parent cleared" in job.process.stderr.readline()
        job.finish()
    assert len(gaps_of(trace)) == 1


def test_a_set_id_child_is_named(children, trace, tmp_path):
    """Only root can make such a file, and for anyone else `mount` is one."""
    program = shutil.which("mount")
    if os.geteuid() == 0:
        program = shutil.copy(program, tmp_path)
        os.chown(program, 1, 1)
        os.chmod(program, 0o4755)
    record([children, "runs", program, "--version"], trace)
    (gap,) = gaps_of(trace)
    assert "mount are missing: it runs set-uid" in gap


def test_attach_names_a_child_that_calls_exec(children, trace):
    def start_child(recording):
        if not started:
            started.append(job.do(1))
        if recording.warnings:
            job.process.stdin.close()

    started = []
    with in_rounds(children, "runs-in-a-round") as job:
        attach(job.pid, trace, duration=60, progress=start_child)
        wait_until(lambda: job.process.poll() == 0)
    (gap,) = gaps_of(trace)
    assert "children are missing: `attach` does not follow exec" in gap
