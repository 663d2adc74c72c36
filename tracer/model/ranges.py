"""Address ranges with values, for millions of them."""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import itemgetter
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from offtrace.tracer.trace.columns import Column

T = TypeVar("T")

_CHUNK = 256  # ranges; an insertion moves at most twice as many
_FEW_WORDS = 64  # up to so many, NumPy is slower than looking each up
_START = itemgetter(0)


class Range(NamedTuple, Generic[T]):
    start: int
    size: int
    value: T


class Pointers(NamedTuple, Generic[T]):
    """Word `positions[i]` points into `ranges[targets[i]]`."""

    positions: Column
    targets: Column
    ranges: list[Range[T]]


class _Layer(Generic[T]):
    """Disjoint ranges, sorted and split into chunks."""

    def __init__(self, first: Range[T]) -> None:
        self.chunks = [[first]]
        self.starts = [[first.start]]
        self.firsts = [first.start]  # the lowest start in each chunk

    def last_from(self, address: int) -> Range[T] | None:
        """The last range that starts at or below the address."""
        if (chunk := bisect_right(self.firsts, address) - 1) < 0:
            return None
        return self.chunks[chunk][bisect_right(self.starts[chunk], address) - 1]

    def insert(self, new: Range[T]) -> None:
        chunk = max(bisect_right(self.firsts, new.start) - 1, 0)
        starts, ranges = self.starts[chunk], self.chunks[chunk]
        position = bisect_left(starts, new.start)
        starts.insert(position, new.start)
        ranges.insert(position, new)
        self.firsts[chunk] = starts[0]
        if len(starts) > 2 * _CHUNK:
            self.chunks.insert(chunk + 1, ranges[_CHUNK:])
            self.starts.insert(chunk + 1, starts[_CHUNK:])
            self.firsts.insert(chunk + 1, starts[_CHUNK])
            del starts[_CHUNK:], ranges[_CHUNK:]

    def delete(self, start: int) -> None:
        chunk = bisect_right(self.firsts, start) - 1
        starts = self.starts[chunk]
        position = bisect_left(starts, start)
        del starts[position], self.chunks[chunk][position]
        if starts:
            self.firsts[chunk] = starts[0]
        else:
            del self.firsts[chunk], self.starts[chunk], self.chunks[chunk]

    def overlapping(self, start: int, end: int) -> Iterator[Range[T]]:
        first = max(bisect_right(self.firsts, start) - 1, 0)
        for chunk in range(first, bisect_left(self.firsts, end)):
            starts = self.starts[chunk]
            low = max(bisect_right(starts, start) - 1, 0)
            for each in self.chunks[chunk][low : bisect_left(starts, end)]:
                if start < each.start + (each.size or 1):
                    yield each


class RangeMap(Generic[T]):
    """Look-up, insertion and removal take logarithmic time. An empty range counts as one byte.

    Ranges may overlap. Each level of overlap adds a layer, and every look-up visits all layers.
    """

    def __init__(self, ranges: Iterable[tuple[int, int, T]] = ()) -> None:
        self._layers: list[_Layer[T]] = []
        self._count = 0
        for each in ranges:
            self.add(*each)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Range[T]]:
        """By ascending start."""
        layers = (chain.from_iterable(layer.chunks) for layer in self._layers)
        return heapq.merge(*layers, key=_START)

    def add(self, start: int, size: int, value: T) -> Range[T]:
        new = Range(start, size, value)
        self._count += 1
        for layer in self._layers:
            below = layer.last_from(start + (size or 1) - 1)
            if not below or below.start + (below.size or 1) <= start:
                layer.insert(new)
                return new
        self._layers.append(_Layer(new))
        return new

    def remove(self, old: Range[T]) -> None:
        """Removes one range that equals `old`, or raises KeyError."""
        for layer in self._layers:
            if layer.last_from(old.start) == old:
                layer.delete(old.start)
                self._count -= 1
                if not layer.chunks:
                    self._layers.remove(layer)
                return
        raise KeyError(old)

    def find(self, address: int, size: int = 1) -> Range[T] | None:
        """The range that holds all these bytes; of several, the one that starts last.

        With a size of 0, an address just past a range's end finds it too.
        """
        best = None
        for layer in self._layers:
            found = layer.last_from(address)
            holds = found and address + size <= found.start + (found.size or 1)
            if found and holds and (not best or found.start > best.start):
                best = found
        return best

    def overlapping(self, start: int, size: int) -> list[Range[T]]:
        """The ranges that share a byte with this one, by ascending start."""
        end = start + (size or 1)
        if len(self._layers) == 1:
            last = self._layers[0].last_from(end - 1)
            if not last or last.start + (last.size or 1) <= start:
                return []
        found = [each for layer in self._layers for each in layer.overlapping(start, end)]
        return sorted(found, key=_START) if len(self._layers) > 1 else found

    def pointers_in(self, words: Column) -> Pointers[T]:
        """Which of these uint64 words point into a range, or just past its end."""
        targets, starts = np.empty(0, np.int64), np.empty(0, np.uint64)
        ranges: list[Range[T]] = []
        if not self._layers:
            return Pointers(targets, targets, ranges)
        low = min(layer.firsts[0] for layer in self._layers)
        high = max(sum(layer.chunks[-1][-1][:2]) for layer in self._layers)
        positions = np.flatnonzero((words >= np.uint64(low)) & (words <= np.uint64(high)))
        if len(positions) <= _FEW_WORDS:
            return self._few_pointers(positions, words[positions].tolist())
        values, which = np.unique(words[positions], return_inverse=True)
        targets, starts = np.full(len(values), -1), np.zeros(len(values), np.uint64)
        for layer in self._layers:
            bounds = np.append(values.searchsorted(np.array(layer.firsts, np.uint64)), len(values))
            for chunk in np.flatnonzero(np.diff(bounds)).tolist():
                at = np.arange(bounds[chunk], bounds[chunk + 1])
                begins = np.array(layer.starts[chunk], np.uint64)
                sizes = np.array([each.size for each in layer.chunks[chunk]], np.uint64)
                rows = begins.searchsorted(values[at], "right") - 1
                hit = (values[at] - begins[rows] <= sizes[rows]) & (begins[rows] >= starts[at])
                targets[at[hit]], starts[at[hit]] = len(ranges) + rows[hit], begins[rows[hit]]
                ranges += layer.chunks[chunk]
        targets = targets[which]
        used, numbers = np.unique(targets[targets >= 0], return_inverse=True)
        return Pointers(positions[targets >= 0], numbers, [ranges[n] for n in used.tolist()])

    def _few_pointers(self, positions: Column, words: list[int]) -> Pointers[T]:
        ranges: dict[int, tuple[int, Range[T]]] = {}  # with their numbers, by identity
        targets = np.full(len(words), -1)
        for at, word in enumerate(words):
            below = filter(None, (layer.last_from(word) for layer in reversed(self._layers)))
            holders = (each for each in below if word <= each.start + each.size)
            if found := max(holders, key=_START, default=None):
                targets[at] = ranges.setdefault(id(found), (len(ranges), found))[0]
        hit = targets >= 0
        return Pointers(positions[hit], targets[hit], [each for _, each in ranges.values()])
