"""Sums up blocks as they are written, following the calls that outlast their block."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from offtrace.tracer.trace import native
from offtrace.tracer.trace.columns import Column, Columns
from offtrace.tracer.trace.native import Event


class ThreadId(NamedTuple):
    number: int  # unique within the trace
    process: int
    pid: int
    tid: int


class _OpenCall(NamedTuple):
    id: int
    start_ns: int


class Tally(NamedTuple):
    """What can be computed from one block alone. Positions count its entries."""

    totals: Column  # by function: entries, failures, and the time of the calls that lie within it
    launches: int
    rejected: list[tuple[int, int]]  # a return's row, and its entry's position if that is here
    closing: list[int]  # the rows of returns from earlier blocks' calls
    opening: list[tuple[int, int]]  # the row and position of entries that do not return in it
    callers: list[int]
    has_facts: bool


class Summarizer:
    def __init__(self, roles: Sequence[str]) -> None:
        self._is_launch = np.array([role == "launch" for role in roles], bool)
        self._calls = 0
        self._open: dict[tuple[int, int], _OpenCall] = {}

    def tally(self, columns: Columns, threads: Sequence[ThreadId]) -> Tally:
        """Any thread may call this, for blocks in any order."""
        totals, events = native.tally(columns, len(threads), self._is_launch)
        found: list[list[tuple[int, int]]] = [[] for _ in Event]
        for kind, row, position in events:
            found[kind].append((row, position))
        return Tally(
            totals=totals,
            launches=found[Event.LAUNCHES][0][1],
            rejected=found[Event.REJECTED],
            closing=[row for row, _ in found[Event.CLOSING]],
            opening=sorted(found[Event.OPENING]),
            callers=sorted(thread for thread, _ in found[Event.CALLER]),
            has_facts=bool(found[Event.FACTS]),
        )

    def summarize(
        self, columns: Columns, threads: Sequence[ThreadId], tally: Tally | None = None
    ) -> dict[str, Any]:
        """Call it for each block, in order."""
        tally = tally or self.tally(columns, threads)
        totals, first = tally.totals, self._calls

        def lane(row: int) -> tuple[int, int]:
            return threads[columns.thread[row]].number, int(columns.depth[row])

        closed = {}
        for row in tally.closing:
            closed[row], start_ns = self._open.pop(lane(row))
            totals[columns.function[row], 2] += columns.time[row] - start_ns
        for row, position in tally.opening:
            self._open[lane(row)] = _OpenCall(first + position, int(columns.time[row]))
        used = sorted({place // 3 for place in np.flatnonzero(totals).tolist()})
        functions = [[function, *totals[function].tolist()] for function in used]
        self._calls += sum(entries for _, entries, _, _ in functions)
        return {
            "start": int(columns.time[0]),
            "end": int(columns.time[-1]),
            "calls": self._calls - first,
            "launches": tally.launches,
            "rejected": [closed.get(row, first + position) for row, position in tally.rejected],
            "closes": [[call, row] for row, call in closed.items()],
            "open": sorted(call.id for call in self._open.values()),
            "functions": functions,
            "callers": [threads[i] for i in tally.callers],
        }
