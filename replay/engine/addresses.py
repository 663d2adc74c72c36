"""Pairs the addresses of the recording with those of the replay."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from offtrace.replay.engine.region import Bytes
from offtrace.tracer.model.ranges import Range, RangeMap


class Span(NamedTuple):
    recorded: int
    size: int
    live: int


class AddressMap:
    """In stored data, any aligned word that points into a span, or just past it, is a pointer."""

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self._ranges = RangeMap((span.recorded, span.size, span) for span in spans)
        self._inverse: AddressMap | None = None

    def inverse(self) -> "AddressMap":
        """Leads back from the live addresses. It follows later changes to this map."""
        if self._inverse is None:
            self._inverse = AddressMap(map(_swapped, self.spans))
        return self._inverse

    def __bool__(self) -> bool:
        return bool(self._ranges)

    def __contains__(self, span: Span) -> bool:
        return any(each.value == span for each in self._ranges.overlapping(span.recorded, 1))

    @property
    def spans(self) -> Iterable[Span]:
        return (each.value for each in self._ranges)

    def add(self, span: Span) -> None:
        self._ranges.add(span.recorded, span.size, span)
        if self._inverse is not None:
            self._inverse.add(_swapped(span))

    def remove(self, span: Span) -> None:
        self._ranges.remove(Range(span.recorded, span.size, span))
        if self._inverse is not None:
            self._inverse.remove(_swapped(span))

    def find(self, address: int, size: int = 1) -> Span | None:
        """The span that holds all these bytes. An empty one holds only its own address."""
        found = self._ranges.find(address, size)
        if found and address + size > found.start + found.size:
            near = reversed(self._ranges.overlapping(address - 1, 2))
            found = next((each for each in near if address + size <= each.start + each.size), None)
        return found and found.value

    def live(self, address: int, size: int = 1) -> int | None:
        span = self.find(address, size)
        return span and span.live + address - span.recorded

    def translated(self, data: Bytes, found: set[Span] | None = None) -> Bytes:
        """With its pointers made live, or `data` if it has none. `found` gets their spans."""
        if not self._ranges:
            return data
        positions, targets, ranges = self._ranges.pointers_in(words_in(data))
        if not ranges:
            return data
        if found is not None:
            found.update(each.value for each in ranges)
        shifts = [(each.value.live - each.start) % (1 << 64) for each in ranges]
        result = data.copy()
        words_in(result)[positions] += np.array(shifts, np.uint64)[targets]
        return result

    def pointed_to(self, data: Bytes) -> list[Span]:
        return sorted(each.value for each in self._ranges.pointers_in(words_in(data)).ranges)


def _swapped(span: Span) -> Span:
    return Span(span.live, span.size, span.recorded)


def words_in(data: Bytes) -> np.ndarray:
    return data[: len(data) // 8 * 8].view(np.uint64)
