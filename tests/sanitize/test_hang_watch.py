"""`sanitize -- PROGRAM` ends a program that hangs, but not one that has queued much work."""

from offtrace.replay import sanitize
from offtrace.tracer import record


def test_a_long_queue_earns_a_longer_wait(opencl_program, tmp_path):
    command = [opencl_program("../sanitize/backlog"), "200"]
    recording = record(command, tmp_path / "t", hang_seconds=0.3)
    assert (recording.exit_status, recording.warnings) == (0, [])


def test_a_program_that_was_ended_is_not_clean(opencl_program, tmp_path):
    command = [opencl_program("../sanitize/backlog"), "1"]
    recording = record(command, tmp_path / "t", hang_seconds=0.3)
    assert "the program was stopped" in recording.warnings[0]
    assert sanitize(recording.path, oclgrind=False, timeout=1).status != "clean"
