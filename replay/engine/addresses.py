"""Pairs the addresses of the recording with those of the replay."""

from bisect import bisect_right, insort
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from offtrace.replay.engine.region import Bytes


class Span(NamedTuple):
    recorded: int
    size: int
    live: int


class AddressMap:
    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self.spans = sorted(spans)
        self._widest = max((span.size for span in self.spans), default=0)  # of all there have been
        self._columns: np.ndarray | None = None

    def __bool__(self) -> bool:
        return bool(self.spans)

    def add(self, span: Span) -> None:
        insort(self.spans, span)
        self._widest = max(self._widest, span.size)
        self._columns = None

    def remove(self, span: Span) -> None:
        del self.spans[bisect_right(self.spans, span) - 1]
        self._columns = None

    def find(self, address: int, size: int = 1) -> Span | None:
        """The span that holds all these bytes."""
        for position in range(bisect_right(self.spans, (address + 1,)) - 1, -1, -1):
            span = self.spans[position]
            if address + size <= span.recorded + span.size:
                return span
            if span.recorded + self._widest < address:
                break
        return None

    def live(self, address: int, size: int = 1) -> int | None:
        span = self.find(address, size)
        return span and span.live + address - span.recorded

    def translated(self, data: Bytes) -> Bytes:
        """With the pointers that it stores made live, those just past a span's end too.

        Any aligned word whose value lies in a span counts as a pointer.
        """
        if not self.spans:
            return data
        places, _, lives = self._pointers_in(data)
        if not len(places):
            return data
        result = data.copy()
        result[: len(data) // 8 * 8].view(np.uint64)[places] = lives
        return result

    def pointed_to(self, data: Bytes) -> list[Span]:
        """The spans that it stores pointers to."""
        return [self.spans[i] for i in np.unique(self._pointers_in(data)[1])] if self.spans else []

    def _pointers_in(self, data: Bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which words they are, the positions of their spans, and their live values."""
        if self._columns is None:
            self._columns = np.fromiter(chain(*self.spans), np.uint64).reshape(-1, 3).T
        starts, sizes, lives = self._columns
        words = data[: len(data) // 8 * 8].view(np.uint64)
        near = np.flatnonzero(words - starts[0] <= starts[-1] + sizes[-1] - starts[0])
        spans = np.searchsorted(starts, words[near], "right") - 1
        offsets = words[near] - starts[spans]
        inside = offsets <= sizes[spans]
        return near[inside], spans[inside], (lives[spans] + offsets)[inside]
