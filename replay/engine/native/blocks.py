"""Divides a block's records into runs of rows for C, and steps for Python."""

import ctypes
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from offtrace.replay.engine.native.layout import MOST_ARGUMENTS, Plan, Row
from offtrace.replay.engine.read_ahead import BlobQueue
from offtrace.tracer.trace import native
from offtrace.tracer.trace.call import BESIDE, WHOLE, Annotation, Step
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.decoder import Skip
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.records import ANNOTATION, ENTRY, INNER, SYNTHETIC

# Below these, Python is quicker than lending objects to C and taking them back.
SHORTEST_RUN, FEWEST_CALLS = 12, 256

ROW_BYTES = ctypes.sizeof(Row)
_PLAN, _DATA, _BLOB = (field.offset // 8 for field in (Row.plan, Row.data, Row.blob))
_POOL_WORDS_A_ROW = 4 * MOST_ARGUMENTS
_FIRST_DECODED = 64


class Plans:
    def __init__(self, trace: Trace, calls: Mapping[str, Plan], annotation: Plan) -> None:
        self._kept, self.annotation = (calls, annotation), ctypes.addressof(annotation)
        found = (calls.get(function.name) for function in trace.table.functions)
        self.of_function = np.array([ctypes.addressof(plan) if plan else 0 for plan in found])


class NativeRun(NamedTuple):
    steps_before: int  # Python's, since the run before
    start: int  # among the block's rows
    end: int


class DividedBlock:
    """With no user events, no call waits for a later one. So C issues a call whole, at its entry,
    even if other threads' calls came before its return.
    """

    def __init__(
        self, trace: Trace, number: int, process: int, plans: Plans, idle: Skip | None
    ) -> None:
        self._trace, self.number, self._process = trace, number, process
        self._block = block = trace.decoder.block(number)
        self.calls = calls = trace.decoder.columns(number)
        self.for_python = trace.decoder.wanted(number, process, idle)  # by record
        chosen = self.for_python.take(block.entries)
        chosen &= (plans.of_function.take(calls.function) != 0) & (calls.status == 0)
        chosen &= (block.partners.take(block.entries) >= 0) & (
            calls.flags & (INNER | SYNTHETIC) == 0
        )
        self.runs: list[NativeRun] = []
        self._decoded: tuple[int, list[Step]] = 0, []
        if chosen.sum() >= FEWEST_CALLS:
            self._encode(plans, chosen)
            self._divide()

    def _take(self, mask: Column, records: Column) -> None:
        """Clears these records, and the returns of those that are entries."""
        returns = self._block.partners.take(records)
        mask[records] = mask[returns[returns >= 0]] = False

    def _encode(self, plans: Plans, chosen: Column) -> None:
        block = self._block
        is_chosen = self.for_python & (block.kinds == ANNOTATION)
        is_chosen[block.entries[chosen]] = True
        self._records = records = np.flatnonzero(is_chosen)
        is_entry = block.kinds == ENTRY
        is_call = is_entry.take(records)
        table = np.empty((len(records), 6), np.int64)
        of_calls = plans.of_function.take(block.columns.function.take(records))
        table[:, 0] = np.where(is_call, of_calls, plans.annotation)
        table[:, 1] = block.place.first_call + np.cumsum(is_entry).take(records) - is_call
        for at, each in ((2, records), (4, block.partners.take(records))):
            table[:, at] = starts = block.starts.take(each)
            table[:, at + 1] = starts + block.columns.size.take(each)
        self._ids = table[:, 1].copy()  # an annotation has that of the next call
        self._rows = np.empty((len(records), ROW_BYTES // 8), np.int64)
        self._pool = np.empty(_POOL_WORDS_A_ROW * len(records), np.int64)
        self.address = self._rows.ctypes.data
        native.rows(block.payload, table, self._rows, self._pool)

    def _divide(self) -> None:
        rows, blobs = self._rows, {}
        is_plain = rows[:, _PLAN] != 0
        for at in np.flatnonzero(is_plain & (rows[:, _BLOB] >= 0)).tolist():
            row = Row.from_address(self.address + ROW_BYTES * at)
            with self._block.reading():
                blobs[at] = self._block.blob(row.blob)
            is_plain[at] = len(blobs[at]) == row.arguments[row.plan[0].length]
        steps = self._steps_before(is_plain)
        lengths = np.bincount(steps[is_plain], minlength=steps[-1] + 1)
        is_plain &= lengths.take(steps) >= SHORTEST_RUN
        steps, kept = self._steps_before(is_plain), np.flatnonzero(is_plain)
        if not len(kept):
            return
        self._take(self.for_python, self._records.take(kept))
        # A step of Python's may be placed after rows that follow its own.
        breaks = (np.diff(steps.take(kept)) != 0) | (np.diff(kept) != 1)
        firsts, lasts = kept[np.append(True, breaks)], kept[np.append(breaks, True)]
        counts = (after - before for before, after in pairwise([0, *steps.take(firsts).tolist()]))
        self.runs = [*map(NativeRun, counts, firsts.tolist(), (lasts + 1).tolist())]
        self._blobs = BlobQueue((at, blob) for at, blob in blobs.items() if is_plain[at])

    def _steps_before(self, is_plain: Column) -> Column:
        """For each row, if Python has all records but those of these rows."""
        block, left = self._block, self.for_python.copy()
        self._take(left, self._records[is_plain])
        records = np.flatnonzero(left)
        # Python's whole call is one step. What made one fail may lie before its return.
        whole = np.flatnonzero(block.partners.take(records[:-1]) == records[1:])
        is_failure = block.columns.value.take(records.take(whole + 1)) != 0
        return np.searchsorted(np.delete(records, whole + ~is_failure), self._records)

    def load_data(self, at: int) -> None:
        """For this row and some after it. That of earlier rows is freed."""
        for each, data in self._blobs.take(at):
            self._rows[each, _DATA] = data.ctypes.data

    def steps(self, start: int, end: int) -> Iterator[Step]:
        """Some rows, for Python after all. Calls decode best together, so ever more are decoded."""
        for at in range(start, end):
            first, steps = self._decoded
            if at >= first + len(steps):
                count = max(_FIRST_DECODED, 2 * len(steps))
                first, steps = self._decoded = at, [*self._decode(slice(at, at + count))]
            yield steps[at - first]

    def _decode(self, rows: slice) -> Iterator[Step]:
        block, records, ids = self._block, self._records[rows], self._ids[rows]
        is_call = block.kinds.take(records) == ENTRY
        calls = self._trace.decoder.calls(self.number, ids[is_call] - block.place.first_call)
        notes = iter(block.notes(records[~is_call]))
        times = block.columns.time.take(records)
        for has_call, time, id_ in zip(is_call.tolist(), times.tolist(), ids.tolist(), strict=True):
            if has_call:
                yield WHOLE, next(calls)
            else:
                yield BESIDE, Annotation(self._process, time, id_, next(notes))
