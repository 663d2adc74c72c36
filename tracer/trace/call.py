"""A recorded call, and its two steps in a trace: the entry and the return."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, overload

from offtrace.tracer.api.notes import Fields, Kind

Note = dict[str, Any]  # of any kind


@dataclass(slots=True, eq=False)
class Call:
    """In `args` and `result`, handles are object ids, and outputs hold what was written.

    `process`, `inner`, `stack_number` and the notes are offtrace's own, and may change.
    Equal notes of several calls share the lists that they hold, so replace those to edit them.
    """

    id: int
    function: str
    process: int  # unlike a pid, never reused, and new after an exec
    pid: int
    tid: int
    depth: int
    synthetic: bool
    inner: bool  # made by a runtime while it carried out another call
    start_ns: int
    args: dict[str, Any]
    kernel: str | None = None
    launch: int | None = None
    entry_notes: Sequence[Note] = ()
    duration_ns: int | None = None  # None if the call never returned
    result: Any = None
    status: int = 0  # zero unless the call failed
    return_notes: Sequence[Note] = ()
    stack_number: int = 0  # for `Trace.stack` and `Trace.site`

    @overload
    def notes(self, kind: Kind[Fields]) -> list[Fields]: ...
    @overload
    def notes(self, kind: str) -> list[Any]: ...
    def notes(self, kind: str) -> list[Any]:
        notes = (*self.entry_notes, *self.return_notes)
        return [note for note in notes if (note.get("note") or note.get("fact")) == kind]

    @overload
    def note(self, kind: Kind[Fields]) -> Fields | None: ...
    @overload
    def note(self, kind: str) -> Any: ...
    def note(self, kind: str) -> Any:
        for notes in (self.entry_notes, self.return_notes):
            for note in notes:
                if (note.get("note") or note.get("fact")) == kind:
                    return note
        return None


@dataclass(slots=True, eq=False)
class Annotation:
    """Notes that were made outside any call, as in a callback."""

    process: int
    time_ns: int
    next_call: int
    notes: Sequence[Note]


def name_of(note: Note) -> str:
    return str(note.get("note") or note.get("fact"))


# A step is a call's entry, its return, or WHOLE: both, with nothing between them.
ENTERS, RETURNS, WHOLE, BESIDE = 1, 2, 3, 0

Step = tuple[int, Call | Annotation]
