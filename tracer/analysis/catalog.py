"""A trace's objects as rows, for millions of them."""

from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from offtrace.tracer.analysis.filters import object_id_of
from offtrace.tracer.analysis.index import BrowserIndex
from offtrace.tracer.analysis.text import size_text
from offtrace.tracer.api.notes import DEVICE
from offtrace.tracer.model.lifetimes import Lifetimes
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.batch import batches


class Entry(NamedTuple):
    name: str
    summary: str
    made: int | None  # None if no recorded call made it
    released: int | None  # None if it outlived the trace
    allocations: int = 1


class Catalog:
    """Memory without a handle comes first, and then each kind of object."""

    def __init__(self, index: BrowserIndex) -> None:
        self.index, self._trace = index, index.trace
        self._lifetimes = Lifetimes(with_uses=False)
        self._blocks = list(index.blocks.values())
        self._kinds: list[int] = []
        self._rows_before = [len(self._blocks)]
        self._devices = {f.get("object"): f["name"] for f in self._trace.facts(DEVICE)}

    def __len__(self) -> int:
        return self._rows_before[-1]

    def run(self) -> Steps[None]:
        for batch in batches(self._trace):
            self._lifetimes.advance(batch)
            yield
        self._kinds = sorted(self._lifetimes.kinds)
        sizes = (len(self._lifetimes.kinds[kind].id) for kind in self._kinds)
        self._rows_before = list(accumulate(sizes, initial=len(self._blocks)))

    def __getitem__(self, row: int) -> Entry:
        if row < len(self._blocks):
            block = self._blocks[row]
            summary = f"{block.memory.variable} {size_text(block.memory.size)}".strip()
            return Entry(block.memory.name, summary, block.made, block.freed, block.allocations)
        place = bisect_right(self._rows_before, row) - 1
        kind, row = self._lifetimes.kinds[self._kinds[place]], row - self._rows_before[place]
        key, made, released = (int(column[row]) for column in (kind.id, kind.made, kind.released))
        summary = self._devices.get(key, "")
        if made >= 0 and not summary:
            call = self._trace.call(made)
            summary = self.index.details(call).summary(key, call)
        ended = released if released >= 0 and kind.references[row] <= 0 else None
        return Entry(
            self._trace.table.object_name(key), summary, made if made >= 0 else None, ended
        )

    def row_of(self, name: str) -> int | None:
        """By the name of an object or of a variable."""
        for row, block in enumerate(self._blocks):
            if name in (block.memory.name, block.memory.variable):
                return row
        key = object_id_of(self._trace, name)
        if key is None or key & 0xFF not in self._kinds:
            return None
        rows = np.flatnonzero(self._lifetimes.kinds[key & 0xFF].id == key)
        first = self._rows_before[self._kinds.index(key & 0xFF)]
        return first + int(rows[0]) if len(rows) else None
