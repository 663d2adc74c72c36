"""What `--last` keeps, and what `--stop-on` stops at."""

from pathlib import Path

import pytest

from offtrace.replay import replay
from offtrace.tracer import OfftraceError, Trace, findings_of, record
from offtrace.tracer.recorder import rolling, shared_memory
from offtrace.tracer.recorder.last import Last, parse_last
from offtrace.tracer.trace.composer import composing
from offtrace.tracer.trace.verification import verify
from support import openmp
from support.commands import dump, offtrace


def test_threads_roll_past_one_that_waits(long_runs, trace, monkeypatch):
    recording = record([long_runs, "threads", "800"], trace, last=100)
    assert (recording.exit_status, recording.warnings, recording.failures) == (0, [], [])
    assert recording.run_launches[-1].stop >= 2400 > recording.launches >= 100
    with Trace(trace) as opened:
        verify(opened)
        assert len(opened.index.processes) <= 3
        assert [finding.rule for finding in findings_of(opened) if "leak" in finding.rule] == []
    report = replay(trace)
    assert (report.status, report.launches) == ("match", recording.launches)
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-DWRONG")
    assert replay(trace).status == "mismatch"


def test_the_launch_that_made_a_nan_is_kept_however_long_ago(long_runs, trace, tmp_path):
    flags = "--last", "20", "--stop-on", "nan"
    said = offtrace("record", *flags, "-o", trace, "--", long_runs, "early_nan", "500")
    assert said.stdout == "done\n"
    assert "stopped: a NaN came back, in float32 element 0 of 256" in said.stderr
    assert "kept launches 20 to 39 and 500 to 527 of the run" in said.stderr
    report = replay(trace, find_nan=True)
    assert (report.first_nan.kernel, report.first_nan.launch) == ("root", 7)
    assert report.skipped == []
    assert "launch 7 is launch 27 of the run" in report.notes
    numbers = [call["run_launch"] for call in dump(trace) if call["launch"] is not None]
    assert numbers == [*range(20, 40), *range(500, 528)]
    with Trace(trace) as whole, composing(tmp_path / "part", whole) as part:
        part.extend((3, call) for call in whole.calls() if call.launch in (7, 21))
    with Trace(tmp_path / "part") as opened:
        assert [opened.run_launch(launch) for launch in (0, 1)] == [27, 501]


def test_openmp_keeps_a_late_nan(trace, tmp_path):
    program = openmp.build(Path(__file__).parents[1] / "programs/flight/late_fault_omp.c", tmp_path)
    command = ["env", *(f"{key}={value}" for key, value in openmp.ENVIRONMENT.items()), program]
    recording = record([*command, "432"], trace, last=80, stop_on=["nan"])
    assert (recording.stop_cause, recording.run_launches) == ("nan", [range(400, 500)])
    assert replay(trace).status == "match"
    assert replay(trace, find_nan=True).first_nan.launch == 32


def test_integers_and_probes_stop_nothing(long_runs, trace):
    recording = record([long_runs, "false_alarms", "0"], trace, stop_on="nan,error")
    assert (recording.exit_status, recording.stop, recording.launches) == (0, None, 1)


def test_a_failed_call_ends_the_trace_and_not_the_program(long_runs, trace):
    recording = record([long_runs, "failing", "100"], trace, last=30, stop_on="error")
    assert (recording.exit_status, recording.stop) == (0, "clSetKernelArg failed with status -49")
    assert recording.run_launches == [range(60, 100)]
    with Trace(trace) as opened:
        assert opened.call(len(opened) - 1).status == -49


def test_a_size_bounds_a_program_that_stops_launching(long_runs, trace, monkeypatch):
    monkeypatch.setattr(rolling, "_LARGE_BYTES", 0)  # so the data is copied in the background
    monkeypatch.setattr(rolling, "_PAUSE_SECONDS", 0)
    recording = record([long_runs, "uploads", "600"], trace, last="1M")
    assert (recording.exit_status, recording.warnings) == (0, [])
    assert 300_000 < trace.stat().st_size <= 1_000_000
    assert replay(trace).status == "match"


def test_records_that_are_larger_than_a_ring(long_runs, trace):
    assert record([long_runs, "long_sources", "4"], trace, last=16).failures == []
    with Trace(trace) as opened:
        calls = opened.calls(functions=["clCreateProgramWithSource"])
        sources = [call.args["strings"] for call in calls if not call.synthetic]
    assert sources == [["c" * (5 << 20)], ["d" * (5 << 20)]]


def test_large_memory_makes_segments_longer(long_runs, trace):
    """A snapshot of 256 MB is not worth taking within twenty seconds."""
    recording = record([long_runs, "large", "30"], trace, last=10)
    assert recording.run_launches == [range(30)]


def test_endless_polling_neither_fills_the_disk_nor_ousts_the_launches(
    long_runs, trace, monkeypatch
):
    monkeypatch.setattr(shared_memory, "_BYTES_WITHOUT_A_LAUNCH", 100_000)
    recording = record([long_runs, "polling", "200000"], trace, last=15)
    assert recording.run_launches == [range(20)]
    assert recording.calls < 100_000


def test_spellings():
    assert parse_last(1000) == parse_last("1,000") == Last(launches=1000)
    assert parse_last("5M") == parse_last("5mb") == Last(size=5_000_000)
    assert parse_last("5m") == parse_last("300s") == Last(time_ns=300 * 10**9)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"last": 0}, "keeps nothing"),
        ({"last": "1k"}, "write a number of launches in full"),
        ({"last": "1.5"}, "write it as 1000, 500M or 30s"),
        ({"last": 5, "launches": (1, 2)}, "--last and --launches"),
        ({"last": 5, "idle": True}, "--idle records nothing"),
        ({"stop_on": "inf"}, "does not know 'inf'"),
        ({"stop_on": "nan", "calls_only": True}, "--calls-only leaves out"),
    ],
)
def test_refusals_leave_no_file(trace, options, words):
    with pytest.raises(OfftraceError, match=words):
        record(["true"], trace, **options)
    assert list(trace.parent.iterdir()) == []
