"""What the wrappers' fast paths must keep: every byte, and the order of threads' calls."""

import random
from itertools import pairwise

from offtrace.tracer import Trace
from support.commands import record


def test_uploads_of_any_size_and_alignment_are_stored_whole(opencl_program, tmp_path):
    sizes = [4097, 65_535, 65_536, 65_599, (1 << 20) + 1, 3_000_001, 3_000_063, 3_000_017]
    sent = [random.Random(size).randbytes(size) for size in sizes]  # in all, more than a ring holds
    (source := tmp_path / "source").write_bytes(b"".join(sent))
    command = opencl_program("jobs/odd_transfers"), source, *map(str, sizes)
    with Trace(record(tmp_path / "run.offtrace", *command)) as trace:
        notes = [note for call in trace.calls() for note in call.notes("input")]
        assert [bytes(note["data"]) for note in notes] == sent


def test_calls_keep_their_order_across_tight_hand_offs(opencl_program, tmp_path):
    with Trace(record(tmp_path / "run.offtrace", opencl_program("jobs/hand_offs"))) as trace:
        calls = [call for call in trace.calls() if call.function == "clSetKernelArg"]
    assert [int.from_bytes(call.args["arg_value"], "little") for call in calls] == [*range(2000)]
    assert all(a.start_ns + a.duration_ns <= b.start_ns for a, b in pairwise(calls))
