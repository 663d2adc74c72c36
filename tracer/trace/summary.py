"""Sums up blocks as they are written, following the calls that outlast their block."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from offtrace.tracer.trace.columns import Column, Columns
from offtrace.tracer.trace.records import ENTRY, INNER, KIND_MASK, RETURN


class ThreadId(NamedTuple):
    number: int  # unique within the trace
    process: int
    pid: int
    tid: int


class _OpenCall(NamedTuple):
    id: int
    start_ns: int


def launch_rows(columns: Columns, is_launch: Column) -> Column:
    """Marks the records of launch calls. What a runtime calls for itself is no second launch."""
    return np.asarray(is_launch[columns.function] & (columns.flags & INNER == 0))


class Summarizer:
    def __init__(self, roles: Sequence[str]) -> None:
        self._is_launch = np.array([role == "launch" for role in roles])
        self._calls = 0
        self._open: dict[tuple[int, int], _OpenCall] = {}

    def summarize(self, columns: Columns, threads: Sequence[ThreadId]) -> dict[str, Any]:
        kinds = columns.flags & KIND_MASK
        entries, returns = np.flatnonzero(kinds == ENTRY), np.flatnonzero(kinds == RETURN)
        partners = columns.partners()
        entry_of = partners[returns]
        starts = columns.time[entry_of]

        def lane(row: int) -> tuple[int, int]:
            return threads[columns.thread[row]].number, int(columns.depth[row])

        def id_at(entry: int) -> int:
            return self._calls + int(np.searchsorted(entries, entry))

        closed = {}
        for position in np.flatnonzero(entry_of < 0):
            row = int(returns[position])
            closed[row], starts[position] = self._open.pop(lane(row))
        for row in entries[partners[entries] < 0]:
            self._open[lane(row)] = _OpenCall(id_at(row), int(columns.time[row]))

        launches = launch_rows(columns, self._is_launch)
        failed = returns[columns.value[returns] != 0]
        rejected = [
            closed[row] if row in closed else id_at(partners[row])
            for row in failed[launches[failed]].tolist()
        ]
        count = len(self._is_launch)
        totals = np.array([
            np.bincount(columns.function[entries], minlength=count),
            np.bincount(columns.function[failed], minlength=count),
            np.bincount(columns.function[returns], columns.end_times()[returns] - starts, count),
        ]).astype(np.int64)  # fmt: skip
        callers = np.flatnonzero(np.bincount(columns.thread[entries]))
        self._calls += len(entries)
        return {
            "start": int(columns.time[0]),
            "end": int(columns.time[-1]),
            "calls": len(entries),
            "launches": int(np.count_nonzero(launches[entries])),
            "rejected": rejected,
            "closes": [[call, row] for row, call in closed.items()],
            "open": sorted(call.id for call in self._open.values()),
            "functions": [
                [function, *totals[:, function].tolist()]
                for function in np.flatnonzero(totals.any(axis=0)).tolist()
            ],
            "callers": [threads[i] for i in callers.tolist()],
        }
