"""Unpacks the payloads of many records, and each distinct value among them only once."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise, repeat

import numpy as np

from offtrace.tracer.trace import limits, native, packing
from offtrace.tracer.trace.call import Note
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.distinct import Distinct, ranges
from offtrace.tracer.trace.notes import are_notes

NOTES_ONLY = -1  # in place of a width: the records may be of any function, or annotations


class Payloads:
    """`columns` has a row for each distinct record, and `which` gives each record's row.

    The notes are validated here, and the values later, by their function's types.
    """

    def __init__(
        self, payload: bytes, spans: Column, width: int, hook: packing.ExtensionHook
    ) -> None:
        """`spans` has the start and size of each record, whose list holds `width` values."""
        found = native.split(payload, spans, width, limits.VALUES)
        values = packing.unpack_whole(found.packed, sum(found.counts), hook)
        lanes = (values[start:end] for start, end in pairwise(accumulate(found.counts, initial=0)))
        *self.columns, self._notes = map(Distinct, lanes, found.numbers)
        self.which, self._note_counts = found.which, found.note_counts
        notes = self._notes.values
        packing.require(not notes or are_notes(notes), "has a note with the wrong contents")

    def column(self, position: int) -> Distinct:
        """With a row for each record."""
        values, numbers = self.columns[position]
        return Distinct(values, numbers.take(self.which))

    @property
    def note_counts(self) -> Column:
        return self._note_counts.take(self.which)

    def notes(self) -> Iterable[Sequence[Note]]:
        """Each record's. Equal notes share the lists that they hold."""
        if not self._notes.values:
            return repeat((), len(self.which))
        counts, starts = self.note_counts, np.cumsum(self._note_counts) - self._note_counts
        numbers = self._notes.which.take(ranges(starts.take(self.which), counts))
        notes = [*map(dict.copy, Distinct(self._notes.values, numbers).expanded())]
        ends = np.cumsum(counts).tolist()
        return map(notes.__getitem__, map(slice, [0, *ends], ends))
