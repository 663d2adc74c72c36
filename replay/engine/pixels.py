"""Names places in an image by their x and y, and in a Fortran array by their subscripts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from offtrace.replay.engine.launch import DeviceMemory
from offtrace.tracer.model.omp.arrays import Array


class Grid(NamedTuple):
    """Packed pixels: all of an image, or a part that begins at `origin`."""

    pixel_bytes: int
    extent: Sequence[int]  # three sides
    origin: Sequence[int] = (0, 0, 0)

    @classmethod
    def of(cls, layout: Sequence[int]) -> "Grid | None":
        """From `DeviceMemory.layout`. None for plain bytes."""
        *sides, pixel_bytes = layout
        return cls(pixel_bytes, (*reversed(sides), 1, 1)[:3]) if sides else None

    def place(self, position: int, dtype: str | None = None) -> str:
        """Such as "pixel (5, 3)", for a position in bytes. With a type, its channel too."""
        (x, y, z), (width, rows, slices) = self.origin, self.extent
        number, within = divmod(position, self.pixel_bytes)
        row, column = divmod(number, width)
        depth = f", {z + row // rows}" * (z > 0 or slices > 1)
        size = np.dtype(dtype).itemsize if dtype else self.pixel_bytes
        channel = f"channel {within // size} of " * (size < self.pixel_bytes)
        return f"{channel}pixel ({x + column}, {y + row % rows}{depth})"


class Subscripts(NamedTuple):
    """The bytes of a Fortran array from the address `start` on."""

    name: str
    array: Array
    start: int

    def place(self, position: int, dtype: str | None = None) -> str:
        """Such as "w(3,5)". With a type, the element's number in these bytes too."""
        number = f"element {position // (np.dtype(dtype).itemsize if dtype else 1)}"
        if not (subscripts := self.array.subscripts(self.start + position)):
            return number
        return self.name + subscripts + f", {number}" * bool(dtype)


Places = Grid | Subscripts


def places_in(memory: DeviceMemory) -> Places | None:
    return getattr(memory, "subscripts", None) or Grid.of(memory.layout)


def position_namer(grid: Places | None) -> Callable[[int], str]:
    if not grid:
        return "offset {}".format
    return lambda position: f"offset {position}, {grid.place(position)}"
