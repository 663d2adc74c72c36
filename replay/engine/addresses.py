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

    def __bool__(self) -> bool:
        return bool(self._ranges)

    @property
    def spans(self) -> Iterable[Span]:
        return (each.value for each in self._ranges)

    def add(self, span: Span) -> None:
        self._ranges.add(span.recorded, span.size, span)

    def remove(self, span: Span) -> None:
        self._ranges.remove(Range(span.recorded, span.size, span))

    def find(self, address: int, size: int = 1) -> Span | None:
        """The span that holds all these bytes."""
        found = self._ranges.find(address, size)
        return found and found.value

    def live(self, address: int, size: int = 1) -> int | None:
        found = self._ranges.find(address, size)
        return found and found.value.live + address - found.start

    def translated(self, data: Bytes) -> Bytes:
        """With its pointers made live. Gives `data` itself if it has none."""
        if not self._ranges:
            return data
        positions, targets, ranges = self._ranges.pointers_in(_words(data))
        if not ranges:
            return data
        shifts = [(each.value.live - each.start) % (1 << 64) for each in ranges]
        result = data.copy()
        _words(result)[positions] += np.array(shifts, np.uint64)[targets]
        return result

    def pointed_to(self, data: Bytes) -> list[Span]:
        return sorted(each.value for each in self._ranges.pointers_in(_words(data)).ranges)


def _words(data: Bytes) -> np.ndarray:
    return data[: len(data) // 8 * 8].view(np.uint64)
