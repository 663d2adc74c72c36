"""A column of values that keeps each one once. Programs loop, so work is done for few of them."""

from collections.abc import Callable, Container, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from offtrace.tracer.trace.columns import Column


class Distinct(NamedTuple):
    """Row `n` has `values[which[n]]`. Each value is in some row, and a few may be equal."""

    values: list[Any]
    which: Column

    @classmethod
    def joined(cls, parts: Sequence["Distinct"]) -> "Distinct":
        values: list[Any] = []
        numbers = []
        for part in parts:
            numbers.append(part.which + len(values))
            values += part.values
        return cls(values, np.concatenate(numbers))

    def expanded(self) -> list[Any]:
        """The value of each row. Equal ones share their lists."""
        if len(self.values) == 1:
            return self.values * len(self.which)
        objects = np.fromiter(self.values, object, len(self.values))
        rows: list[Any] = objects.take(self.which).tolist()
        return rows

    def unshared(self) -> Iterator[Any]:
        """Like `expanded`, but changing one row's list leaves the others alone."""
        rows, types = self.expanded(), set(map(type, self.values))
        if list not in types:
            return iter(rows)
        items = chain.from_iterable(value for value in self.values if type(value) is list)
        if list in set(map(type, items)):
            return map(_copied, rows)
        return (row[:] if type(row) is list else row for row in rows)

    def array(self, dtype: DTypeLike = np.int64) -> Column:
        """For numbers, or as `bool` for any values but lists."""
        return np.array(self.values, dtype).take(self.which)

    def map(self, function: Callable[[Any], Any]) -> "Distinct":
        return Distinct([*map(function, self.values)], self.which)

    def take(self, rows: Column) -> "Distinct":
        which, is_used = self.which.take(rows), np.zeros(len(self.values), bool)
        is_used[which] = True
        values = [*map(self.values.__getitem__, np.flatnonzero(is_used).tolist())]
        return Distinct(values, (np.cumsum(is_used) - 1).take(which))

    def rows_by_case(self, cases: Container[int]) -> Iterator[tuple[int | None, Column]]:
        """For a column of numbers: the rows of each of these, and under None all other rows."""
        keys: dict[int | None, int] = {}
        numbers = self.map(lambda v: keys.setdefault(v if v in cases else None, len(keys))).array()
        return ((key, np.flatnonzero(numbers == number)) for key, number in keys.items())


def _copied(value: Any) -> Any:
    if type(value) is not list:
        return value
    return [_copied(item) if type(item) is list else item for item in value]


def ranges(starts: Column, counts: Column) -> Column:
    """All the numbers of these ranges, one range after the other."""
    ends = np.cumsum(counts)
    return np.asarray(np.repeat(starts - ends + counts, counts) + np.arange(counts.sum()))
