"""The agent's own reads of GL objects, on queues that keep no order with them."""

from offtrace.replay import replay
from offtrace.tracer import Trace
from support.commands import record


def test_an_acquire_behind_a_user_event_holds_up_nothing(opencl_program, mock_driver, tmp_path):
    program = opencl_program("running/gl_queues")
    report = replay(record(tmp_path / "run.offtrace", program, "gated", env=mock_driver))
    assert report.status == "incomplete"
    assert "not in the trace" in report.skipped[0].reason


def test_acquired_contents_are_read_before_another_queue_writes(
    opencl_program, mock_driver, tmp_path
):
    path = record(tmp_path / "run.offtrace", opencl_program("running/gl_queues"), env=mock_driver)
    with Trace(path) as trace:
        (contents,) = (note for call in trace.calls() for note in call.notes("contents"))
        assert not any(bytes(contents["data"])[-64:])
    assert replay(path).status == "match"
