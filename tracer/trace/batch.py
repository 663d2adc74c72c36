"""The calls of one block, function by function. This is several times quicker than `Call`s."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from offtrace.tracer.api.notes import Fields, Kind
from offtrace.tracer.trace import frames, schema
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.group import Group
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.records import INNER, RETURN, SYNTHETIC

__all__ = ["Batch", "Group", "batch_holding", "batches", "function_counts"]


class PlacedNote(NamedTuple):
    note: Note
    process: int
    call: int  # whose entry or return has it; outside any call, the next one
    next_call: int  # the first that enters after it


class Batch:
    def __init__(self, trace: Trace, number: int) -> None:
        self.number = number
        self._decoder = trace.decoder
        self._block = self._decoder.block(number)
        self.columns = self._decoder.columns(number)

    @cached_property
    def own(self) -> Column:
        """Marks the calls that the program made, as opposed to a runtime."""
        return np.asarray(self.columns.flags & INNER == 0)

    @cached_property
    def synthetic(self) -> Column:
        return np.asarray(self.columns.flags & SYNTHETIC != 0)

    @cached_property
    def succeeded(self) -> Column:
        return np.asarray((self.columns.status == 0) & (self.columns.duration_ns >= 0))

    @cached_property
    def groups(self) -> dict[str, Group]:
        """The program's own calls, by their function's name."""
        groups = self._decoder.groups(self.number, np.flatnonzero(self.own))
        return {group.function.name: group for group in groups.values()}

    def calls(self, positions: Column) -> Iterator[Call]:
        return self._decoder.calls(self.number, positions, vars(self).get("groups"))

    def _notes_near(self, word: str) -> Iterator[tuple[int, Note]]:
        """The notes of the records that hold this word, each with its row."""
        rows = self._block.noted_rows([word.encode()])
        found = zip(rows.tolist(), self._block.notes(rows), strict=True)
        return ((row, note) for row, notes in found for note in notes)

    def _notes(self, kind: Kind[Fields]) -> Iterator[tuple[int, Fields]]:
        return ((row, note) for row, note in self._notes_near(kind) if kind.matches(note))

    def notes(self, kind: Kind[Fields]) -> Iterator[tuple[int, Fields]]:
        """The notes of this kind in the block's records, each with its process."""
        threads, of_row = self._block.threads, self._block.columns.thread
        return ((threads[of_row[row]].process, note) for row, note in self._notes(kind))

    def notes_with(self, key: str) -> list[Note]:
        """Those of any kind that have this key."""
        return [note for _, note in self._notes_near(key) if key in note]

    def notes_by_call(self, kind: Kind[Fields]) -> Iterator[tuple[int, Fields]]:
        """Each with the id of the first call that enters in its record or after it."""
        first, entries = self._block.place.first_call, self._block.entries
        return ((first + int(entries.searchsorted(row)), note) for row, note in self._notes(kind))

    def placed_notes(self, word: str) -> Iterator[PlacedNote]:
        """The notes of the records that hold this word, in order."""
        block, first = self._block, self._block.place.first_call
        earlier = {row: call for call, row in block.return_rows.items()}
        for row, note in self._notes_near(word):
            entry = block.partners[row] if block.kinds[row] == RETURN else row
            call = earlier.get(row, first + int(block.entries.searchsorted(entry)))
            next_call = first + int(block.entries.searchsorted(row, "right"))
            yield PlacedNote(
                note, block.threads[block.columns.thread[row]].process, call, next_call
            )


def batches(trace: Trace) -> Iterator[Batch]:
    return (Batch(trace, number) for number in range(len(trace.index.blocks)))


def batch_holding(trace: Trace, call: int) -> Batch:
    after = bisect_right(trace.index.blocks, call, key=lambda place: place.first_call)
    return Batch(trace, after - 1)


def function_counts(trace: Trace, number: int) -> dict[int, int]:
    """How many calls of each function begin in this block, without decoding it."""
    plain = trace.frames.unpacked(trace.index.blocks[number].offset, frames.BLOCK, schema.BLOCK)
    known = range(len(trace.table.functions))
    return {row[0]: row[1] for row in plain["summary"]["functions"] if row[0] in known}
