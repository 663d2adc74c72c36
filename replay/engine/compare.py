"""Compares memory element by element, and describes the differences."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offtrace.replay.engine.region import Bytes, Mask
from offtrace.replay.engine.settings import Tolerance


def elements(data: Bytes, dtype: str | None) -> NDArray[Any]:
    """A last, partial element is padded with zeros."""
    type_ = np.dtype(dtype or "uint8")
    missing = -len(data) % type_.itemsize
    return (np.pad(data, (0, missing)) if missing else data).view(type_)


def whole_elements(mask: Mask, dtype: str | None) -> Mask:
    """Widens a mask of bytes to the elements that they belong to."""
    width = np.dtype(dtype or "uint8").itemsize
    return np.asarray((elements(mask.view(np.uint8), f"u{width}") != 0).repeat(width)[: len(mask)])


def differing(expected: Bytes, found: Bytes, dtype: str | None, tolerance: Tolerance) -> Mask:
    """By element. A relative tolerance is for floats alone: integers count or index things."""
    old, new = elements(expected, dtype), elements(found, dtype)
    bits = f"u{old.itemsize}"
    differs: Mask = old.view(bits) != new.view(bits)
    if tolerance.is_exact or dtype is None:
        return differs
    old, new = old[differs], new[differs]
    with np.errstate(all="ignore"):
        if old.dtype.kind == "f":
            wide = new.astype(float), old.astype(float)
            close = np.isclose(*wide, tolerance.rtol, tolerance.atol, equal_nan=True)
        else:
            close = _distances(old, new) <= tolerance.atol
    differs[differs] = ~close
    return differs


def _distances(old: NDArray[Any], new: NDArray[Any]) -> NDArray[np.float64]:
    if old.dtype.kind != "f":
        gaps = np.maximum(old, new) - np.minimum(old, new)
        return np.asarray(gaps.view(f"u{old.itemsize}"), float)
    with np.errstate(all="ignore"):
        distances = np.abs(old.astype(float) - new.astype(float))
    distances[np.isnan(distances)] = np.inf
    distances[np.isnan(old) & np.isnan(new)] = 0
    return np.asarray(distances)


class Sample(NamedTuple):
    position: int  # in bytes
    expected: Any
    found: Any
    distance: float


@dataclass
class Difference:
    """Accumulates the differences in one block of memory, a chunk at a time."""

    dtype: str | None
    count: int = 0
    first: Sample | None = None
    worst: Sample | None = None

    def add(self, start: int, expected: Bytes, found: Bytes, tolerance: Tolerance) -> None:
        places = np.flatnonzero(differing(expected, found, self.dtype, tolerance))
        if not len(places):
            return
        old, new = elements(expected, self.dtype)[places], elements(found, self.dtype)[places]
        distances = _distances(old, new)

        def sample(i: int) -> Sample:
            return Sample(start + int(places[i]) * old.itemsize, old[i], new[i], distances[i])

        self.count += len(places)
        self.first = self.first or sample(0)
        if self.worst is None or distances.max() > self.worst.distance:
            self.worst = sample(int(distances.argmax()))

    def text(
        self,
        size: int,
        place: Callable[[int], str],
        sides: tuple[str, str] = ("recorded", "replayed"),
    ) -> str:
        """`place` names a position among the block's `size` bytes."""
        assert self.first
        assert self.worst
        total = -(-size // np.dtype(self.dtype or "uint8").itemsize)
        unit = f"{self.dtype} elements" if self.dtype else "bytes"
        text = f"at {place(self.first.position)}: {self._values(self.first, sides)}"
        text += f"; {self.count:,} of {total:,} {unit} differ"
        if self.dtype and self.worst.position != self.first.position:
            text += (
                f", the worst at {place(self.worst.position)}: {self._values(self.worst, sides)}"
            )
        return text

    def _values(self, sample: Sample, sides: tuple[str, str]) -> str:
        values = sample.expected, sample.found
        texts = [str(value) if self.dtype else f"{value:#04x}" for value in values]
        if texts[0] == texts[1]:  # NaNs
            texts = [f"{value} (0x{value.tobytes()[::-1].hex()})" for value in values]
        return ", ".join(f"{side} {text}" for side, text in zip(sides, texts, strict=True))
