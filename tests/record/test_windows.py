"""Recording less: idle, a window of launches, some kernels, up to a size."""

import os
import re

import pytest

from offtrace.replay import replay
from offtrace.tracer import Trace, attach, record
from support.commands import OFFTRACE, offtrace, offtrace_json
from support.running import in_rounds, wait_until


def record_window(program, trace, *flags, rounds=4):
    return offtrace("record", "-o", trace, *flags, "--", program, input="." * rounds).stderr


def kernels_in(trace):
    with Trace(trace) as opened:
        return [call.kernel for call in opened.calls() if call.launch is not None]


def assert_match(trace, checks):
    report = replay(trace)
    assert report.status == "match", report
    assert report.checks >= checks


def test_a_later_attach_knows_the_arguments(opencl_program, trace, tmp_path):
    idle = tmp_path / "idle.offtrace"
    script = f"{opencl_program('running/set_once')}; exit $?"
    with in_rounds(OFFTRACE, "record", "--idle", "-o", idle, "--", "sh", "-c", script) as job:
        pid = int(re.search(r"offtrace attach (\d+)", job.process.stderr.readline())[1])
        job.do(2)
        rounds = [2]
        attach(pid, trace, duration=0, progress=lambda _: rounds and job.do(rounds.pop()))
        job.do(1)
        job.finish()
    assert kernels_in(trace) == ["once", "step_all"] * 2
    assert_match(trace, 2)
    with Trace(idle) as opened:
        assert len(opened) == 0


def test_launches_by_number_are_ready_while_the_program_runs(opencl_program, trace):
    flags = ("-o", trace, "--launches", "3:6")
    with in_rounds(OFFTRACE, "record", *flags, "--", opencl_program("running/set_once")) as job:
        job.do(4)

        def is_finished():
            with Trace(trace) as opened:
                return opened.index.ending == "detach"

        wait_until(is_finished)
        assert "3 launches" in job.finish()
    assert kernels_in(trace) == ["step_all", "once", "step_all"]
    assert_match(trace, 3)


def test_kernels_by_name_are_counted_alone(opencl_program, trace):
    record_window(opencl_program("running/set_once"), trace, "--kernel", "o*", "--launches", "1:3")
    assert kernels_in(trace) == ["once", "once"]
    assert_match(trace, 2)


def test_a_window_has_device_times(opencl_program, trace):
    record_window(opencl_program("running/stepping"), trace, "--timing", "--launches", "2:4")
    (kernel,) = offtrace_json("stats", trace)["kernels"]
    assert (kernel["launches"], kernel["device_ns"] > 0) == (2, True)


def test_older_shared_memory_and_the_pointers_in_it(opencl_program, trace):
    record_window(opencl_program("running/shared_memory"), trace, "--launches", "2:")
    assert_match(trace, 3)


@pytest.mark.parametrize("name", ["reused_handles", "out_of_order", "svm_fine", "svm_end_pointer"])
def test_every_launch_replays_as_a_window_of_its_own(name, opencl_program, trace):
    assert record([opencl_program(name)], trace, kernel="*").exit_status == 0
    assert_match(trace, 1)


def test_an_older_buffer_in_shared_memory_and_an_older_sub_device(opencl_program, trace):
    assert record([opencl_program("running/aliases")], trace, launches=(0, None)).exit_status == 0
    assert_match(trace, 2)
    with Trace(trace) as opened:
        assert [call.synthetic for call in opened.calls(functions=["clRetainDevice"])] == [True]


def test_an_older_queue_on_the_device(opencl_program, mock_driver, trace):
    program = opencl_program("extended/device_queue")
    offtrace("record", "-o", trace, "--launches", "0:", program, env=mock_driver)
    assert offtrace_json("replay", trace, env=mock_driver)["checks"] == 1
    with Trace(trace) as opened:
        made = [call.function for call in opened.calls() if call.function.startswith("clCreate")]
    after_its_host_queue = made[made.index("clCreateCommandQueue") + 1]
    assert after_its_host_queue == "clCreateCommandQueueWithProperties"


def test_a_program_whose_included_files_are_gone(opencl_program, trace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record([opencl_program("include_option")], trace, launches=(0, None))
    assert_match(trace, 1)


def test_an_openmp_window_has_older_allocations(openmp_rounds, trace):
    record_window(openmp_rounds("raw_memory"), trace, "--launches", "4:7")
    assert len(kernels_in(trace)) == 3
    assert_match(trace, 3)


def test_openmp_kernels_by_name(openmp_rounds, trace):
    record_window(openmp_rounds("solver"), trace, "--kernel", "main:*", rounds=2)
    assert len(kernels_in(trace)) == 3
    assert_match(trace, 9)


def test_a_window_that_never_opens_says_how_many_launches_there_were(opencl_program, trace):
    said = record_window(opencl_program("running/stepping"), trace, "--launches", "9:")
    assert "the window holds no launch: there were 5" in said


@pytest.mark.parametrize("limit", [200_000, 6_000_000])
def test_the_size_limit_holds_and_the_program_runs_on(limit, opencl_program, trace):
    done = offtrace("record", "-o", trace, "--max-size", limit, opencl_program("jobs/uploading"))
    assert done.stdout == "right\n"
    assert "ended early" in done.stderr
    assert limit / 2 < os.path.getsize(trace) <= limit
    assert_match(trace, 10)


@pytest.mark.parametrize(
    ("flag", "value", "remedy"),
    [("--max-size", "big", "500M"), ("--max-size", "1k", "64k"), ("--ranks", "3-1", "0,2,8-11")],
)
def test_a_bad_option_says_how_to_write_it(flag, value, remedy):
    assert remedy in offtrace("record", flag, value, "--", "true", expect=2).stderr
