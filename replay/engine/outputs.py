"""Matches the results in a trace's notes with the read-backs of its replay."""

from offtrace.replay.engine.read_backs import ReadBack
from offtrace.tracer.trace.call import Note

Key = tuple[int, int, int]  # a read-back's call, address and size


def key_of(read_back: ReadBack) -> Key:
    return read_back.call, read_back.address, len(read_back.expected)


class OutputKeys:
    """It must be given every note, in order."""

    def __init__(self) -> None:
        self._pending_calls: dict[int, int] = {}  # the call of each pending command

    def of(self, call_id: int, note: Note, *, returning: bool) -> Key | None:
        """None unless the note holds a result."""
        if note.get("note") == "kept" and returning:
            return call_id, note.get("object") or note["address"], len(note["data"])
        if note.get("note") == "pending":
            self._pending_calls[note["command"]] = call_id
        if note.get("note") != "output":
            return None
        return (
            self._pending_calls.pop(note.get("command", -1), call_id),
            note["address"],
            len(note["data"]),
        )
