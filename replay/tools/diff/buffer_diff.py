"""Says how two versions of one block of memory differ."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from offtrace.replay.engine.compare import Difference, elements, whole_elements
from offtrace.replay.engine.floats import guessed_dtype
from offtrace.replay.engine.judging import Drift
from offtrace.replay.engine.pixels import Places
from offtrace.replay.engine.region import Bytes, Mask
from offtrace.replay.engine.settings import Tolerance

_WORD = 8
_NARROW_INTEGERS = ("int16", "uint16", "int32", "uint32")


class Discrepancy(NamedTuple):
    element: int
    values: tuple[str, str]
    title: str
    detail: str
    drift: Drift  # how far apart they are as floats
    lacks_type: bool  # so the tolerance could not be applied

    @property
    def text(self) -> str:
        return f"{self.title} differs {self.detail}"


@dataclass(frozen=True)
class BufferDiff:
    tolerance: Tolerance
    sides: tuple[str, str] = ("A", "B")
    address_heads: tuple[Collection[int], Collection[int]] = (), ()

    def compare(
        self,
        title: str,
        a: Bytes,
        b: Bytes,
        dtype: str | None,
        grid: Places | None = None,
        counted: Mask | None = None,
    ) -> Discrepancy | None:
        """Only elements with a `counted` byte are compared."""
        if np.array_equal(a, b):
            return None
        ignored = self._addresses(a, b, dtype)
        declared = self.tolerance.dtype or dtype
        dtype = declared or guessed_dtype(a) or guessed_dtype(b)
        width = np.dtype(dtype or "uint8").itemsize
        if counted is not None:
            ignored |= ~whole_elements(counted, dtype)
        difference = Difference(dtype)
        b = np.where(ignored, a, b)
        difference.add(0, a, b, self.tolerance)
        if not (first := difference.first):
            return None
        unit = "element" if dtype else "byte"

        def place(offset: int) -> str:
            return grid.place(offset, dtype) if grid else f"{unit} {offset // width}"

        detail = difference.text(len(a), place, self.sides)
        # A float is added atomically through a pointer to an integer.
        floats = dtype if "float" in (dtype or "") else guessed_dtype(a)
        guess = " (the type is a guess; --dtype names it)" * (dtype != declared)
        return Discrepancy(
            first.position // width,
            (str(first.expected), str(first.found)),
            title,
            detail + guess,
            Drift.between(a, b, floats),
            not (dtype or self.tolerance.is_exact),
        )

    def _addresses(self, a: Bytes, b: Bytes, dtype: str | None) -> Mask:
        """Words that hold an address in both runs: those differ even between equal runs."""
        both = np.ones(-(-len(a) // _WORD), np.bool_)
        for data, heads in zip((a, b), self.address_heads, strict=True):
            both &= np.isin(elements(data, "uint64") >> 32, np.array([*heads], np.uint64))
        # Two small integers can look like an address. A real array of pointers holds nothing else.
        if dtype in _NARROW_INTEGERS and elements(a, "uint64")[~both].any():
            both[:] = False
        return both.repeat(_WORD)[: len(a)]
