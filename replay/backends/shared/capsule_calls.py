"""Helps a snapshotter to write the calls of a capsule."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from offtrace.tracer.trace.call import Call, Note

# Where the capsule's transfers pretend to have their bytes on the host.
STAGING = 1 << 40


def memory_note(name: str, address: int, data: bytes) -> Note:
    size = len(data)
    return {"note": name, "address": address, "shape": [size, 1, size, 1, size], "data": data}


def copy_of(call: Call, *notes: str, **args: Any) -> Call:
    """A recorded call as a capsule's own, with these notes only and some arguments changed."""

    def kept(of: Sequence[Note]) -> list[Note]:
        return [note for note in of if note.get("note") in notes]

    changed = {name: args.get(name, value) for name, value in call.args.items()}
    return replace(
        call, args=changed, entry_notes=kept(call.entry_notes), return_notes=kept(call.return_notes)
    )
