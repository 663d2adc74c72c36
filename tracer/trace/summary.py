"""Sums up blocks as they are written, following the calls that outlast their block."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from offtrace.tracer.trace.columns import Column, Columns
from offtrace.tracer.trace.records import ENTRY, INNER, KIND_MASK, LAG_SHIFT, RETURN

_KINDS = KIND_MASK + 1


class ThreadId(NamedTuple):
    number: int  # unique within the trace
    process: int
    pid: int
    tid: int


class _OpenCall(NamedTuple):
    id: int
    start_ns: int


class _Tally(NamedTuple):
    """What can be computed from one block alone. Positions count its entries."""

    totals: Column  # by function: entries, failures, and the time of the calls that lie within it
    launches: int
    rejected: list[tuple[int, int]]  # a return's row, and its entry's position if that is here
    closing: list[int]  # the rows of returns from earlier blocks' calls
    opening: list[tuple[int, int]]  # the row and position of entries that do not return in it
    callers: list[int]


class Summarizer:
    def __init__(self, roles: Sequence[str]) -> None:
        self._is_launch = np.array([role == "launch" for role in roles])
        self._calls = 0
        self._open: dict[tuple[int, int], _OpenCall] = {}

    def _tally(self, columns: Columns) -> _Tally:
        count, kinds = len(self._is_launch), columns.flags & KIND_MASK
        enters = kinds == ENTRY
        keys = (columns.function.astype(np.uint32) * _KINDS + kinds).astype(np.intp)
        records = np.bincount(keys, minlength=count * _KINDS).reshape(count, _KINDS)
        # The sum of the returns' times less that of the entries'. It may wrap on the way.
        unpaired, times = columns.unpaired(), np.zeros(count * _KINDS, np.int64)
        np.add.at(times, keys, columns.time)
        np.subtract.at(times, keys[unpaired], columns.time[unpaired])
        spent = times[RETURN::_KINDS] - times[ENTRY::_KINDS]
        lagging = np.flatnonzero((columns.lag != 0) & (kinds == RETURN))
        lags = columns.lag[lagging].astype(np.int64) << LAG_SHIFT
        np.subtract.at(spent, columns.function[lagging], lags)

        failed = np.flatnonzero((columns.value != 0) & (kinds == RETURN))
        failures = np.bincount(columns.function[failed], minlength=count)
        # A runtime's inner launch call is not counted as another launch.
        inner = np.flatnonzero(enters & (columns.flags & INNER != 0))
        launches = records[self._is_launch, ENTRY].sum()
        launches -= np.count_nonzero(self._is_launch[columns.function[inner]])
        rejected = failed[
            self._is_launch[columns.function[failed]] & (columns.flags[failed] & INNER == 0)
        ]
        entries, opening = np.flatnonzero(enters), unpaired[enters[unpaired]]
        tried = columns.partners()[rejected] if rejected.size else rejected
        callers = columns.thread.take(entries if columns.thread.any() else entries[:1])
        return _Tally(
            totals=np.array([records[:, ENTRY], failures, spent]),
            launches=int(launches),
            rejected=_pairs(rejected, entries.searchsorted(tried)),
            closing=unpaired[~enters[unpaired]].tolist(),
            opening=_pairs(opening, entries.searchsorted(opening)),
            callers=np.flatnonzero(np.bincount(callers)).tolist(),
        )

    def summarize(self, columns: Columns, threads: Sequence[ThreadId]) -> dict[str, Any]:
        """Call it for each block, in order."""
        tally = self._tally(columns)
        totals, first = tally.totals, self._calls

        def lane(row: int) -> tuple[int, int]:
            return threads[columns.thread[row]].number, int(columns.depth[row])

        closed = {}
        for row in tally.closing:
            closed[row], start_ns = self._open.pop(lane(row))
            totals[2, columns.function[row]] += columns.time[row] - start_ns
        for row, position in tally.opening:
            self._open[lane(row)] = _OpenCall(first + position, int(columns.time[row]))
        self._calls += int(totals[0].sum())
        return {
            "start": int(columns.time[0]),
            "end": int(columns.time[-1]),
            "calls": self._calls - first,
            "launches": tally.launches,
            "rejected": [closed.get(row, first + position) for row, position in tally.rejected],
            "closes": [[call, row] for row, call in closed.items()],
            "open": sorted(call.id for call in self._open.values()),
            "functions": [
                [function, *totals[:, function].tolist()]
                for function in np.flatnonzero(totals.any(axis=0)).tolist()
            ],
            "callers": [threads[i] for i in tally.callers],
        }


def _pairs(left: Column, right: Column) -> list[tuple[int, int]]:
    return list(zip(left.tolist(), right.tolist(), strict=True))
