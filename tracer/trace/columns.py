"""The fixed-width part of a block's records, as NumPy columns."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offtrace.tracer.trace.packing import MalformedError
from offtrace.tracer.trace.records import ANNOTATION, ENTRY, KIND_MASK, LAG_SHIFT

Column = NDArray[Any]

TYPES = ("i8", "u4", "i4", "u2", "u1", "u1", "u2", "u4")  # of the fields of `Columns`
_STORED_TYPES = {
    "time": "<u8", "lag": "<u4", "value": "<u4", "function": "<u2",
    "flags": "u1", "depth": "u1", "thread": "<u2", "size": "<u4",
}  # fmt: skip


@dataclass
class Columns:
    """One row a record, in the trace's order."""

    time: Column  # int64; never decreasing
    lag: Column  # uint32
    value: Column  # int32: an entry's label, a return's status
    function: Column  # uint16
    flags: Column  # uint8
    depth: Column  # uint8
    thread: Column  # uint16: index into the block's threads
    size: Column  # uint32: of the payload

    def __len__(self) -> int:
        return len(self.time)

    @classmethod
    def of(cls, rows: Column) -> "Columns":
        """From a matrix with the fields in their order."""
        return cls(*(column.astype(type_) for column, type_ in zip(rows.T, TYPES, strict=True)))

    def take(self, rows: Column) -> "Columns":
        return Columns(*(getattr(self, field.name).take(rows) for field in fields(self)))

    @classmethod
    def decode(cls, planes: dict[str, list[bytes]], count: int, start_ns: int) -> "Columns":
        stored = {
            name: _joined(planes.get(name), count, type_) for name, type_ in _STORED_TYPES.items()
        }
        stored["time"] = np.cumsum(stored["time"].view(np.int64)) + start_ns
        stored["value"] = stored["value"].view(np.int32)
        return cls(**stored)

    def end_times(self) -> Column:
        """When each call really returned, before its outputs were captured."""
        return np.asarray(self.time - (self.lag.astype(np.int64) << LAG_SHIFT))

    def payload_starts(self) -> Column:
        """The payloads lie thread after thread, and in order within a thread."""
        order = np.argsort(self.thread, kind="stable") if self.thread.any() else slice(None)
        sizes = self.size[order].astype(np.int64)
        starts = np.empty(len(self), np.int64)
        starts[order] = np.cumsum(sizes) - sizes
        return starts

    def _lanes(self) -> tuple[Column, Column]:
        """The calls' rows, sorted by thread and depth, and which are followed by their return."""
        kinds = self.flags & KIND_MASK
        rows = np.flatnonzero(kinds != ANNOTATION)
        # Sorting by one narrow key at a time is a radix sort.
        keys = [key for key in (self.depth, self.thread) if key.any()]
        for key in keys:
            rows = rows.take(np.argsort(key.take(rows), kind="stable"))
        enters = kinds.take(rows) == ENTRY
        opens = enters[:-1] & ~enters[1:]
        for key in keys:
            lanes = key.take(rows)
            opens &= lanes[:-1] == lanes[1:]
        return rows, opens

    def partners(self) -> Column:
        """For each entry the row of its return, and the reverse; -1 if that is not in the block."""
        rows, opens = self._lanes()
        first = np.flatnonzero(opens)
        entries, returns = rows.take(first), rows[1:].take(first)
        partners = np.full(len(self), -1)
        partners[entries], partners[returns] = returns, entries
        return partners


def _joined(planes: list[bytes] | None, count: int, type_: str) -> Column:
    width = np.dtype(type_).itemsize
    if planes is None or len(planes) > width or any(len(plane) != count for plane in planes):
        raise MalformedError("has a column of the wrong size")
    column = np.zeros(count, type_)
    for position, plane in enumerate(reversed(planes)):
        if position:
            column <<= 8
        column |= np.frombuffer(plane, np.uint8)
    return column


class Growing:
    """A column that can be appended to."""

    def __init__(self, dtype: type) -> None:
        self._room: Column = np.empty(16, dtype)
        self.values = self._room[:0]

    def extend(self, more: Column) -> None:
        old, new = len(self.values), len(self.values) + len(more)
        if new > len(self._room):
            self._room = np.empty(new * 3 // 2, self._room.dtype)
            self._room[:old] = self.values
        self._room[old:new] = more
        self.values = self._room[:new]
