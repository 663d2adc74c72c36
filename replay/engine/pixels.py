"""Names places in an image by their x and y."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np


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

    def pixel(self, position: int, dtype: str | None = None) -> str:
        """Such as "pixel (5, 3)", for a position in bytes. With a type, its channel too."""
        (x, y, z), (width, rows, slices) = self.origin, self.extent
        number, within = divmod(position, self.pixel_bytes)
        row, column = divmod(number, width)
        depth = f", {z + row // rows}" * (z > 0 or slices > 1)
        size = np.dtype(dtype).itemsize if dtype else self.pixel_bytes
        channel = f"channel {within // size} of " * (size < self.pixel_bytes)
        return f"{channel}pixel ({x + column}, {y + row % rows}{depth})"


def position_namer(grid: Grid | None) -> Callable[[int], str]:
    if not grid:
        return "offset {}".format
    return lambda position: f"offset {position}, {grid.pixel(position)}"
