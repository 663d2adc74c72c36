import pytest

from offtrace.tracer import Trace
from offtrace.tracer.analysis.stats import stats_of
from offtrace.tracer.analysis.survey import Survey
from offtrace.tracer.trace.batch import batches
from support.commands import offtrace, record


def runs_in(trace):
    """Each command's call, start and duration."""
    survey = Survey(trace)
    return sorted(
        row
        for batch in batches(trace)
        for runs in survey.advance(batch).runs
        for row in zip(
            *(c.tolist() for c in (runs.call, runs.start_ns, runs.duration_ns)), strict=True
        )
    )


def test_agrees_with_the_driver_and_stays_hidden(opencl_program, tmp_path):
    """The program fails if it sees profiling that it did not ask for, and hangs if we wait."""
    done = offtrace(
        "record", "--timing", "-o", tmp_path / "t", "--", opencl_program("timed_queues")
    )
    own = [tuple(map(int, line.split())) for line in done.stdout.splitlines()]
    with Trace(tmp_path / "t") as trace:
        runs = runs_in(trace)[:-1]  # the last is the read-back
        assert [call for call, _, _ in runs] == [
            c.id for c in trace.calls() if c.kernel and c.launch is not None
        ]
        assert [duration for _, _, duration in runs[3:]] == [end - start for start, end in own]
        assert all(start >= trace.call(call).start_ns for call, start, _ in runs)
        finish = next(trace.calls(runs[-1][0], functions={"clFinish"}))
        assert sum(runs[-1][1:]) <= finish.start_ns + finish.duration_ns
    assert offtrace("replay", tmp_path / "t").returncode == 0


@pytest.mark.parametrize(
    "name", ["threads", "out_of_order", "completion_by_callback", "destructor_callbacks", "queries"]
)
def test_every_command_gets_a_time_and_the_program_notices_nothing(opencl_program, tmp_path, name):
    record(tmp_path / "t", opencl_program(name), flags=["--timing", "--calls-only"])
    with Trace(tmp_path / "t") as trace:
        untimed = ("Marker", "Barrier")
        commands = [
            call.id
            for call in trace.calls()
            if call.function.startswith("clEnqueue")
            and not any(w in call.function for w in untimed)
        ]
        assert [call for call, _, _ in runs_in(trace)] == commands


@pytest.mark.parametrize("flags", [[], ["--kernel", "spin", "--calls-only"]])
def test_a_window_has_times_and_profiling_stays_hidden_around_it(opencl_program, tmp_path, flags):
    flags = ["--timing", "--launches", "1:3", *flags]
    record(tmp_path / "t", opencl_program("timed_queues"), flags=flags)
    with Trace(tmp_path / "t") as trace:
        assert [kernel.timed_launches for kernel in stats_of([trace]).kernels] == [2]
