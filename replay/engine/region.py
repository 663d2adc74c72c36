"""Rows of bytes in the worker's memory."""

import ctypes
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from offtrace.tracer.model.ranges import Range, RangeMap

Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]

# One type for all sizes: ctypes keeps every array type that it makes.
_AllMemory: Any = ctypes.c_uint8 * (1 << 46)


class Region(NamedTuple):
    """Its bytes are packed when read or written: without the gaps between rows."""

    address: int
    width: int
    rows: int = 1
    row_pitch: int = 0
    slices: int = 1
    slice_pitch: int = 0

    @classmethod
    def of(cls, note: Mapping[str, Any]) -> Self:
        """It has the recorded address: relocate it before reading or writing it."""
        return cls(note["address"], *note["shape"])

    def at(self, address: int) -> "Region":
        return Region(address, *self[1:])

    @property
    def size(self) -> int:
        return self.width * self.rows * self.slices

    @property
    def extent(self) -> int:
        last_row = (self.slices - 1) * self.slice_pitch + (self.rows - 1) * self.row_pitch
        return last_row + self.width if self.size else 0

    @property
    def padded_extent(self) -> int:
        """Includes the padding after the last row and slice, which a driver may copy too."""
        return max(self.extent, self.slices * self.slice_pitch)

    def offset_of(self, position: int) -> int:
        """How far from the start the packed byte at this position lies."""
        row, column = divmod(position, self.width)
        return row // self.rows * self.slice_pitch + row % self.rows * self.row_pitch + column

    def overlaps(self, other: "Region") -> bool:
        return (
            self.address < other.address + other.extent
            and other.address < self.address + self.extent
        )

    def view(self) -> Bytes:
        """The memory itself, as slices of rows."""
        return self._within(np.frombuffer(_AllMemory.from_address(self.address), "u1", self.extent))

    def read(self) -> Bytes:
        """A view where the rows touch, and otherwise a copy."""
        return self.view().reshape(-1)

    def covered_by(self, others: Iterable["Region"]) -> Mask | None:
        """Which packed bytes lie in the others. None if no extents overlap."""
        near = {other for other in others if self.overlaps(other)}
        if not near:
            return None
        start = min(region.address for region in (self, *near))
        end = max(region.address + region.extent for region in (self, *near))
        marks = np.zeros(end - start, np.uint8)
        for other in near:
            other._within(marks[other.address - start :])[:] = 1
        return self._within(marks[self.address - start :]).reshape(-1).view(np.bool_)

    def _within(self, memory: Bytes) -> Bytes:
        shape = self.slices, self.rows, self.width
        return np.ndarray(shape, np.uint8, memory, 0, (self.slice_pitch, self.row_pitch, 1))


class RegionSet:
    """A multiset of regions that finds overlaps in logarithmic time."""

    def __init__(self) -> None:
        self._counts: Counter[Region] = Counter()
        self._ranges: RangeMap[Region] = RangeMap()

    def __iter__(self) -> Iterator[Region]:
        return iter(self._counts)

    def add(self, region: Region) -> None:
        self._counts[region] += 1
        if self._counts[region] == 1:
            self._ranges.add(region.address, region.extent, region)

    def remove(self, region: Region) -> None:
        self._counts[region] -= 1
        if not self._counts[region]:
            del self._counts[region]
            self._ranges.remove(Range(region.address, region.extent, region))

    def overlapping(self, region: Region) -> list[Region]:
        if not self._counts:
            return []
        return [each.value for each in self._ranges.overlapping(region.address, region.extent)]
