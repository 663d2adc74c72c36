"""A flight recording while it runs: `save`, signals, attaching and ranks."""

import contextlib
import os
import signal

import pytest

from offtrace.replay import replay
from offtrace.tracer import OfftraceError, Trace, attach, record, save
from support.commands import OFFTRACE, offtrace
from support.running import started, wait_until


@contextlib.contextmanager
def flying(long_runs, trace, *flags, env=None):
    """Gives the recorder's process and the program's pid."""
    command = "--", long_runs, "endless", "300"
    with started(OFFTRACE, "record", "-o", trace, *flags, *command, env=env) as recorder:
        word, pid = recorder.stdout.readline().split()
        assert word == "running"
        yield recorder, int(pid)


def is_finished(trace):
    with Trace(trace) as opened:
        return not opened.truncated


def test_save_and_then_a_killed_recorder(long_runs, trace):
    with flying(long_runs, trace, "--last", "50") as (recorder, pid):
        saved = trace.with_name("run.saved1.offtrace")
        assert f"next: offtrace replay {saved}" in offtrace("save", pid).stderr
        (later,) = save(recorder.pid)
        assert later.path.name == "run.saved2.offtrace"
        assert later.launches >= 50 < 200 < later.run_launches[0].start
        with pytest.raises(OfftraceError, match="is still being recorded to"):
            save(pid, trace, force=True)
        recorder.kill()
        recorder.wait()
        with pytest.raises(OfftraceError, match="no --last recording of process"):
            save(pid)
    assert len(list(trace.parent.iterdir())) == 3
    assert later.size < 300_000, "each segment has a snapshot of the same 200 kB"
    assert replay(later.path).status == "match"
    report = replay(trace)
    assert (bool(report.checks), report.launches >= 50, report.mismatches) == (True, True, [])
    assert all("truncated" in each.reason for each in report.skipped)


def test_sigterm_writes_the_window_and_a_later_attach_has_its_own(long_runs, trace):
    with flying(long_runs, trace, "--last", "100ms") as (recorder, pid):
        recorder.send_signal(signal.SIGTERM)
        assert "stopped: the job got SIGTERM" in recorder.stderr.readline()
        assert is_finished(trace)
        later = attach(pid, trace.with_name("later"), last=10, duration=0.5)
    assert later.launches >= 10
    assert later.run_launches[0].start >= 10
    assert replay(later.path).status == "match"


def test_a_stop_on_one_rank_ends_the_others(long_runs, tmp_path):
    template, rank = tmp_path / "{rank}.offtrace", "OMPI_COMM_WORLD_RANK"
    with flying(long_runs, template, "--last", "50", env={rank: "1"}) as (recorder, _):
        failing = [long_runs, "failing", "5"]
        record(failing, tmp_path / "no rank", stop_on="error")
        assert [each.path.name for each in save(os.getpid(), tmp_path / "{rank}.now")] == ["1.now"]
        record(failing, template, stop_on="error", env=os.environ | {rank: "0"})
        assert "stopped: a call failed on rank 0" in recorder.stderr.readline()
        wait_until(lambda: is_finished(tmp_path / "1.offtrace"))
        assert recorder.poll() is None
