"""Adds up time and bytes by the line of the user's code that made the calls."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from offtrace.tracer.model.effects import FROM_DEVICE, TO_DEVICE
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.stacks import Frame


@dataclass(frozen=True)
class SiteStats:
    name: str  # such as "solver.c:31 in main"
    function: str | None
    file: str | None
    line: int | None
    calls: int
    launches: int
    failures: int
    total_ns: int
    most_time_in: str  # the function of the API
    bytes_to_device: int
    bytes_from_device: int


@dataclass
class _Sums:
    counts: Counter[str] = field(default_factory=Counter)
    times: Counter[str] = field(default_factory=Counter)  # by the API's function


class Sites:
    """Of one trace. Calls that have no site are left out."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.sums: dict[Frame | None, _Sums] = defaultdict(_Sums)
        self._stacks, self._first_call = np.empty(0, np.uint32), 0

    def _of(self, stack: int) -> _Sums:
        return self.sums[self._trace.stacks.site(stack)]

    def advance(self, batch: Batch) -> None:
        calls = batch.columns
        self._stacks, at = calls.stack, np.flatnonzero(calls.stack)
        if not at.size:
            return
        self._first_call = int(calls.id[0])
        keys, groups = np.unique(
            calls.stack[at].astype(np.int64) << 16 | calls.function[at], return_inverse=True
        )
        # A call inside another, as under a layer, is a part of that one's time.
        times = calls.duration_ns[at].clip(0) * (calls.depth[at] == 0)
        weights = None, calls.launch[at] >= 0, calls.status[at] != 0, times
        totals = [np.bincount(groups, each).astype(np.int64).tolist() for each in weights]
        for key, count, launches, failures, time in zip(keys.tolist(), *totals, strict=True):
            sums = self._of(key >> 16)
            sums.counts.update(calls=count, launches=launches, failures=failures)
            sums.times[self._trace.table.functions[key & 0xFFFF].name] += time

    def add_transfer(self, direction: str, call_stack: int, size: int) -> None:
        if call_stack:
            self._of(call_stack).counts[direction] += size

    def add_transfers(self, direction: str, calls: Column, sizes: Column) -> None:
        """The calls are in the last batch."""
        if self._stacks.any():
            stacks, groups = np.unique(self._stacks[calls - self._first_call], return_inverse=True)
            for stack, size in zip(stacks.tolist(), np.bincount(groups, sizes), strict=True):
                self.add_transfer(direction, stack, int(size))


class SiteTotals:
    """Of several traces."""

    def __init__(self) -> None:
        self._sums: dict[Frame, _Sums] = defaultdict(_Sums)

    def add(self, sites: Sites) -> None:
        for site, sums in sites.sums.items():
            if site:
                self._sums[site].counts.update(sums.counts)
                self._sums[site].times.update(sums.times)

    def rows(self) -> list[SiteStats]:
        return sorted(self._rows(), key=lambda row: -row.total_ns)

    def _rows(self) -> Iterable[SiteStats]:
        for site, sums in self._sums.items():
            yield SiteStats(
                name=str(site),
                function=site.function,
                file=site.file,
                line=site.line,
                calls=sums.counts["calls"],
                launches=sums.counts["launches"],
                failures=sums.counts["failures"],
                total_ns=sums.times.total(),
                most_time_in=next((name for name, _ in sums.times.most_common(1)), ""),
                bytes_to_device=sums.counts[TO_DEVICE],
                bytes_from_device=sums.counts[FROM_DEVICE],
            )
