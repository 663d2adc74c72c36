"""Tells a wrong result from a race, and from the rounding of sums whose order is not fixed."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from offtrace.replay.engine.compare import Difference, differing, elements
from offtrace.replay.engine.floats import guessed_dtype
from offtrace.replay.engine.kinds import Differs, Finding, NonDeterministic, Rounding, UnknownType
from offtrace.replay.engine.region import Bytes
from offtrace.replay.engine.settings import Tolerance

# The most that reordering a long sum is taken to change it, relative to the largest result.
ROUNDING = {"float16": 5e-2, "float32": 1e-3, "float64": 1e-8}
# Two runs show only a sample of what reordering can do.
_MARGIN = 8


class Drift(NamedTuple):
    """How far two arrays of floats are apart."""

    size: float = 0  # up to 1, it can be rounding
    rtol: float = 0  # with `atol`, the least tolerance that covers it
    atol: float = 0

    @classmethod
    def between(cls, one: Bytes, other: Bytes, dtype: str | None, scale: float = 0) -> "Drift":
        """`scale` is the least size to assume for the terms, which may have cancelled out."""
        if dtype not in ROUNDING:
            return cls(0 if np.array_equal(one, other) else math.inf)
        with np.errstate(all="ignore"):
            old, new = (elements(each, dtype).astype(float) for each in (one, other))
            scale = max(scale, np.abs(old[np.isfinite(old)]).max(initial=0))
            moved = (old != new) & ~(np.isnan(old) & np.isnan(new))
            if not moved.any():
                return cls()
            errors = np.abs(old - new)[moved]
            if not np.isfinite(errors).all():
                return cls(math.inf)
            relative = errors / np.abs(old[moved])
            is_small = relative <= ROUNDING[dtype]
            return cls(
                float(errors.max() / scale / ROUNDING[dtype]),
                float(relative[is_small].max(initial=0)),
                float(errors[~is_small].max(initial=0)),
            )

    def merged(self, other: "Drift") -> "Drift":
        return Drift(*map(max, self, other))

    @property
    def bounds(self) -> tuple[float, float]:
        """An rtol and an atol, as powers of ten, that further runs should pass too."""
        rtol, atol = (x and float(f"1e{math.ceil(math.log10(_MARGIN * x))}") for x in self[1:])
        return rtol, atol


class Judge:
    """Holds two runs of the same work against the expected bytes, a chunk at a time."""

    def __init__(
        self, dtype: str | None, tolerance: Tolerance, *, is_unordered: bool, scale: float = 0
    ) -> None:
        self._dtype, self._tolerance = dtype, tolerance
        self._is_unordered, self._scale = is_unordered, scale
        self._wrong, self._unsteady = Difference(dtype), Difference(dtype)
        self._error = self._noise = Drift()
        self._is_within_tolerance = True  # when read as floats

    def add(self, start: int, expected: Bytes, first: Bytes, second: Bytes) -> None:
        self._wrong.add(start, expected, first, self._tolerance)
        self._unsteady.add(start, first, second, self._tolerance)
        dtype = self._dtype
        # A float is added atomically through a pointer to an integer.
        if dtype not in ROUNDING and not self._tolerance.dtype and self._is_unordered:
            dtype = guessed_dtype(expected)
        self._noise = self._noise.merged(Drift.between(first, second, dtype, self._scale))
        for found in (first, second):
            self._error = self._error.merged(Drift.between(expected, found, dtype, self._scale))
            self._is_within_tolerance &= not differing(
                expected, found, dtype, self._tolerance
            ).any()

    def finding(
        self,
        name: str,
        size: int,
        place: Callable[[int], str],
        context: str,
        sides: tuple[str, str] = ("recorded", "replayed"),
    ) -> Finding | None:
        """Only `Differs` means a wrong result. `context` is appended to the details."""
        is_unsteady = bool(self._unsteady.count)
        if not (self._wrong.count or is_unsteady):
            return None
        if self._error.size <= 1 and (self._is_unordered or is_unsteady):
            if self._is_within_tolerance:
                return None
            rtol, atol = self._error.bounds
            return Rounding(name=name, rtol=rtol, atol=atol)
        is_beyond_noise = self._noise.size <= 1 and self._error.size > _MARGIN * self._noise.size
        if is_unsteady and not (self._wrong.count and is_beyond_noise):
            detail = self._unsteady.text(size, place, ("first", "then"))
            return NonDeterministic(name=name, detail=detail + context)
        detail = self._wrong.text(size, place, sides) + context
        if self._dtype or self._tolerance.is_exact:
            return Differs(name=name, detail=detail)
        return UnknownType(name=name, detail=detail)
