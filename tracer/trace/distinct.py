"""Finds the short records that are equal. Programs loop, so most need not be decoded at all."""

from typing import Any, NamedTuple

import numpy as np

from offtrace.tracer.trace.columns import Column

LONGEST = 96

# Hash multipliers. Any odd numbers work, since rows with equal hashes are compared.
_WEIGHTS = np.cumprod(np.full(LONGEST // 8, 0x9E3779B97F4A7C15, np.uint64))


class Distinct(NamedTuple):
    """Columns of values with a row for each distinct record."""

    columns: list[list[Any]]
    which: Column | None  # each record's row; None if each has its own

    def expanded(self) -> list[list[Any]]:
        """Equal records share their lists."""
        if (which := self.which) is None:
            return self.columns
        return [
            column * len(which)
            if len(column) == 1
            else np.fromiter(column, object, len(column)).take(which).tolist()
            for column in self.columns
        ]


def distinct_rows(
    padded: Column, starts: Column, sizes: Column
) -> tuple[Column, Column, Column | None]:
    """The distinct records as rows of bytes, their sizes, and `which`.

    `padded` has LONGEST spare bytes at its end.
    """
    width = -(-int(sizes.max()) // 8) * 8
    windows = np.ndarray(len(padded) - width + 1, f"V{width}", padded, strides=(1,))
    rows = windows[starts].view(np.uint8).reshape(len(starts), width)
    masks = np.tri(width + 1, width, -1, np.uint8) * np.uint8(255)
    words = rows.view(np.uint64)
    words &= masks.view(np.uint64).take(sizes, axis=0)
    sums = sizes.astype(np.uint64)
    for position, weight in enumerate(_WEIGHTS[: width // 8]):
        sums = (sums ^ sums >> np.uint64(29)) + words[:, position] * weight
    if (sums == sums[0]).all():
        first, which = np.zeros(1, np.intp), np.zeros(len(sums), np.intp)
    else:
        kinds, which = np.unique(sums, return_inverse=True)
        first = np.empty(len(kinds), np.intp)
        first[which] = np.arange(len(which))
    models = first.take(which)
    if (
        len(first) > 0.75 * len(which)
        or (words.take(models, axis=0) != words).any()
        or (sizes.take(models) != sizes).any()
    ):
        return rows, sizes, None
    return rows.take(first, axis=0), sizes.take(first), which
