from offtrace.replay import replay
from offtrace.tracer import Trace


def test_state_of_every_kind_passes_from_segment_to_segment(scene):
    path = scene("loop", "--last", "4", "--stop-on", "nan,error")
    with Trace(path) as trace:
        (kept,) = trace.run_numbers.stretches(trace.index.launches)
        assert (kept.stop, trace.facts("stop")) == (20, [])
        assert 4 <= len(kept) <= 10
    assert replay(path).status == "match"


def test_small_downloads_are_checked_in_every_segment(scene):
    report = replay(scene("scalars", "--last", "4"))
    assert report.status == "match"
    assert report.checks >= report.launches >= 4
