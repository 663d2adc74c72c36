"""A runtime that `dlmopen` loads is recorded, or else the trace says that it was not."""

import os

import pytest

from offtrace.replay import replay
from offtrace.tracer import OfftraceError, Trace, attach
from support.commands import offtrace
from support.running import attached, in_rounds

GAP = "libOpenCL.so.1 was loaded by dlmopen"


@pytest.fixture
def program(opencl_program):
    return opencl_program("running/namespace")


def assert_reported(said, trace):
    assert said.count(GAP) == 1
    report = replay(trace)
    assert (report.status, report.checks) == ("incomplete", 1)
    assert GAP in report.skipped[0].reason


def test_another_namespace_in_a_child_that_has_no_hooks_yet(program, tmp_path):
    trace = tmp_path / "run.offtrace"
    done = offtrace("record", "-o", trace, "sh", "-c", f"{program} 0; exit $?", input="")
    assert_reported(done.stderr, trace)


def test_another_namespace_during_an_attach(program, tmp_path):
    trace = tmp_path / "run.offtrace"
    with in_rounds(program, 1) as job, attached(job.pid, trace, ending=None) as recorder:
        job.finish()
    assert_reported(recorder.said, trace)


def test_a_first_attach_after_it_is_refused_and_does_no_harm(program):
    with in_rounds(program, 0) as job:
        with pytest.raises(OfftraceError, match="second C library, from dlmopen"):
            attach(job.pid, os.devnull)
        job.finish()


def test_the_first_namespace_is_recorded(program, tmp_path):
    trace = tmp_path / "run.offtrace"
    offtrace("record", "-o", trace, "sh", "-c", f"{program} 0 first; exit $?", input="")
    with Trace(trace) as opened:
        assert [call.function for call in opened.calls()] == ["clGetPlatformIDs"]
        assert not opened.facts("gap")
