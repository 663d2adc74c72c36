"""`--keep-outputs` keeps what a launch wrote, however the launch reaches it."""

import pytest

from offtrace.replay import replay
from offtrace.tracer import Trace
from support import editing, openmp


@pytest.mark.parametrize("name", ["kernel_language", "kernel_replay", "pointer_before_section"])
def test_a_launch_with_no_map_of_its_data(name, tmp_path):
    def spoil(call):
        for note in call.return_notes if call.launch == 0 else ():
            if note.get("note") == "kept":
                note["data"] = bytes(byte ^ 1 for byte in note["data"])

    path = openmp.record_program(name, tmp_path, "-fuse-ld=lld", flags=["--keep-outputs"])
    with Trace(path) as trace:
        first = next(call for call in trace.calls() if call.launch == 0)
    assert replay(path).status == "match"
    [mismatch] = replay(editing.edited(path, tmp_path / "spoiled", spoil)).mismatches
    assert mismatch.call == first.id
