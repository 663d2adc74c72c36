"""Kernels on a CPU get the threads, the stack and the floating-point mode that they had."""

import os

import pytest

from offtrace.replay import replay
from offtrace.tracer import Trace
from support import opencl, openmp
from support.capsules import cut
from support.commands import OFFTRACE, offtrace, record, run
from support.editing import edited

PROGRAM = "verdicts/process_state"
ON_ONE_CPU = ("taskset", "-c", min(os.sched_getaffinity(0)))
LAUNCHES = 8


def reproduced(trace, folder, *wrapper):
    offtrace("repro", trace, "-o", folder)
    return run(*wrapper, "make", "-s", "run", cwd=folder).stdout.splitlines()[-1]


def test_a_capsule_and_its_reproducer_need_no_more_than_the_session(omp_trace, tmp_path):
    assert run(*ON_ONE_CPU, OFFTRACE, "replay", omp_trace(PROGRAM)).stdout.startswith("match")
    cut(omp_trace(PROGRAM), tmp_path / "c", 0, None)
    report = replay(tmp_path / "c")
    assert (report.status, report.launches) == ("match", LAUNCHES), report
    assert reproduced(tmp_path / "c", tmp_path / "repro", *ON_ONE_CPU).startswith("PASS")


def test_a_window_that_was_recorded_on_one_cpu(tmp_path):
    command = (*ON_ONE_CPU, openmp.build(PROGRAM, tmp_path))
    trace = record(tmp_path / "t", *command, flags=["--launches=0:"], env=openmp.ENVIRONMENT)
    assert replay(trace).status == "match"


@pytest.mark.parametrize(
    ("key", "value", "launch"), [("float_mode", 0x1F80 << 32 | 0x37F, 7), ("stack", 0, 5)]
)
def test_each_part_of_the_state_matters(omp_trace, tmp_path, key, value, launch):
    launches = {}

    def forget(call):
        launches[call.id] = call.launch
        for note in call.notes("thread"):
            note[key] = value

    report = replay(edited(omp_trace(PROGRAM), tmp_path / "t", forget))
    assert [launches[each.call] for each in report.mismatches + report.skipped][:1] == [launch]


def test_each_launch_has_the_stack_limit_of_its_moment(omp_trace):
    with Trace(omp_trace("verdicts/stack_limits")) as trace:
        limits = [note["stack"] for call in trace.calls() for note in call.notes("thread")]
    assert limits == [(4 << 20) + i * 4096 for i in range(100)]


def test_the_users_number_of_threads_wins(omp_trace, monkeypatch):
    trace = omp_trace(PROGRAM)
    monkeypatch.setenv("OMP_NUM_THREADS", "977")
    report = replay(trace)
    assert report.status == "mismatch"
    assert "OMP_NUM_THREADS is 977 here" in report.notes[0]


def test_an_opencl_kernel_gets_the_stack_of_its_drivers_threads(tmp_path):
    program = opencl.build("verdicts/process_state", tmp_path)
    trace = record(tmp_path / "t", "prlimit", f"--stack={64 << 20}", program, "stack")
    cut(trace, tmp_path / "c")
    assert replay(tmp_path / "c").status == "match"
    assert reproduced(trace, tmp_path / "repro").startswith("PASS")


def test_oclgrind_computes_in_the_programs_floating_point_mode(tmp_path):
    env = {"OCL_ICD_VENDORS": opencl.OCLGRIND}
    trace = record(tmp_path / "t", opencl.build("verdicts/process_state", tmp_path), env=env)
    offtrace("replay", trace, env=env)
