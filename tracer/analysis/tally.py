"""Count, total and spread of durations, for many things at once."""

import math
from dataclasses import dataclass

import numpy as np

from offtrace.tracer.trace.columns import Column


@dataclass(frozen=True)
class Spread:
    count: int = 0
    total: int = 0
    squares: float = 0
    least: int | None = None
    most: int | None = None

    def __add__(self, other: "Spread") -> "Spread":
        if self.least is None or other.least is None:
            return other if self.least is None else self
        return Spread(
            self.count + other.count,
            self.total + other.total,
            self.squares + other.squares,
            min(self.least, other.least),
            max(self.most or 0, other.most or 0),
        )

    @property
    def mean(self) -> int | None:
        return round(self.total / self.count) if self.count else None

    @property
    def deviation(self) -> int | None:
        if not self.count:
            return None
        return round(math.sqrt(max(0, self.squares / self.count - (self.total / self.count) ** 2)))


class Tally:
    """Things are numbered from 0 up to `size`."""

    def __init__(self, size: int) -> None:
        self.counts = np.zeros(size, np.int64)  # with those that have no duration
        self._unended, self._totals, self._most = np.zeros((3, size), np.int64)
        self._least = np.full(size, np.iinfo(np.int64).max)
        self._squares = np.zeros(size)

    def add(self, things: Column, durations: Column) -> None:
        """A negative duration is none."""
        size = len(self.counts)
        things = things.astype(np.intp)
        self.counts += np.bincount(things, minlength=size)
        if (unended := durations < 0).any():
            self._unended += np.bincount(things[unended], minlength=size)
            things, durations = things[~unended], durations[~unended]
        np.add.at(self._totals, things, durations)
        self._squares += np.bincount(things, np.square(durations, dtype=float), size)
        np.minimum.at(self._least, things, durations)
        np.maximum.at(self._most, things, durations)

    def __getitem__(self, thing: int) -> Spread:
        if not (count := int(self.counts[thing] - self._unended[thing])):
            return Spread()
        columns = self._totals, self._squares, self._least, self._most
        return Spread(count, *(column[thing].item() for column in columns))


class Coverage:
    """How long at least one of many intervals lasts. They come roughly in order."""

    _KEPT = 1 << 18

    def __init__(self) -> None:
        self._parts: list[Column] = []
        self._count = self._settled = 0
        self.first, self.last = math.inf, -math.inf

    def add(self, starts: Column, ends: Column) -> None:
        self.first, self.last = min(self.first, starts.min()), max(self.last, ends.max())
        self._parts.append(np.array([starts, ends]))
        self._count += len(starts)
        if self._count > 4 * self._KEPT:
            joined = self._joined()
            old, recent = joined[:, : -self._KEPT], joined[:, -self._KEPT :].copy()
            self._settled += int((old[1] - old[0]).sum())
            self._parts, self._count = [recent], recent.shape[1]

    def _joined(self) -> Column:
        starts, ends = np.concatenate(self._parts, axis=1)
        order = np.argsort(starts, kind="stable")
        starts, ends = starts[order], np.maximum.accumulate(ends[order])
        apart = starts[1:] > ends[:-1]
        return np.array([starts[np.append(True, apart)], ends[np.append(apart, True)]])

    @property
    def total(self) -> int:
        starts, ends = self._joined()
        return self._settled + int((ends - starts).sum())
