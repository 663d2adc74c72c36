"""Calls of one function in one block. Decoding them together keeps the loops in C."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from offtrace.tracer.trace.block import Block
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.call_types import CallTypes, Values
from offtrace.tracer.trace.checks import columns_of
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.distinct import Distinct
from offtrace.tracer.trace.packing import MalformedError
from offtrace.tracer.trace.records import INNER, SYNTHETIC


@dataclass(frozen=True)
class CallColumns:
    """The calls that begin in one block, one row each, without their arguments."""

    id: Column
    function: Column  # index into the table's functions
    label: Column  # key of `Trace.labels`, or 0
    launch: Column  # -1 for other calls
    start_ns: Column
    duration_ns: Column  # -1 if the call never returned
    status: Column
    process: Column
    pid: Column
    tid: Column
    depth: Column
    stack: Column  # its number in `Trace.stacks`, or 0
    flags: Column  # of the entry; HAS_NOTES if either record has some


class CallBlock(NamedTuple):
    """A block, with what later blocks add to its calls."""

    block: Block
    columns: CallColumns
    late_returns: Mapping[int, tuple[Any, Sequence[Note]]]  # by position: values and notes


class _Decoded(NamedTuple):
    """Entry or return records. The result's name is empty."""

    values: dict[str, Values]
    distinct: dict[str, Values]  # the same values, with fewer repeats
    which: Column | None
    notes: list[Sequence[Note]]

    @classmethod
    def of(cls, names: Sequence[str], found: Distinct, notes: list[Sequence[Note]]) -> "_Decoded":
        values = dict(zip(names, found.expanded(), strict=True))
        return cls(values, dict(zip(names, found.columns, strict=True)), found.which, notes)

    def unshared(self, name: str) -> Iterable[Any]:
        """So that changing one call's list leaves the other calls' alone."""
        values, distinct = self.values[name], self.distinct[name]
        if distinct is values or list not in set(map(type, distinct)):
            return values
        items = chain.from_iterable(value for value in distinct if type(value) is list)
        if list in set(map(type, items)):
            return map(_copied, values)
        return (value[:] if type(value) is list else value for value in values)


class Group:
    """`group[parameter]` is that value of each of the calls. `result` is a name too."""

    def __init__(self, source: CallBlock, types: CallTypes, positions: Column) -> None:
        self.function, self.positions = types.function, positions
        self._block, self._columns, self._late_returns = self._source = source
        self._types = types
        self._entries = self._block.entries[positions]
        self._returns = self._block.partners[self._entries]

    def subset(self, places: Column) -> "Group":
        return Group(self._source, self._types, self.positions[places])

    def column(self, name: str) -> Column:
        """A field of `CallColumns`."""
        return np.asarray(getattr(self._columns, name).take(self.positions))

    @cached_property
    def ids(self) -> Column:
        return self.column("id")

    @cached_property
    def succeeded(self) -> Column:
        return np.asarray((self.column("status") == 0) & (self.column("duration_ns") >= 0))

    def __getitem__(self, name: str) -> Sequence[Any]:
        return self.results if name == "result" else self.argument(name)

    def argument(self, name: str) -> Values:
        return self._holder(name).values[name]

    def distinct_arguments(self) -> tuple[dict[str, Values], Column | None]:
        """The values on entry with fewer repeats, and each call's row in those, unless its own."""
        return self._given.distinct, self._given.which

    @property
    def results(self) -> Values:
        return self._returned.values[""]

    def _holder(self, name: str) -> _Decoded:
        is_written = self.function.params[name].out and any(self._given.distinct[name])
        return self._returned if is_written else self._given

    def fingerprints(self) -> list[Hashable]:
        """Calls with equal fingerprints differ only in their ids, threads and times."""
        pieces = map(self._block.pieces, (self._entries, self._returns))
        fields = (self.column(name).tolist() for name in ("label", "status", "flags", "stack"))
        keys: list[Hashable] = list(zip(*pieces, *fields, strict=True))
        for place in np.flatnonzero(self._returns < 0).tolist():
            keys[place] = place
        return keys

    def _read(self, rows: Column, width: int) -> tuple[Distinct, list[Sequence[Note]]]:
        if found := self._block.short_values(rows, width):
            return found, [()] * len(rows)
        values, notes = self._block.payloads(rows)
        return Distinct(_as_columns(values, width), None), notes

    @cached_property
    def _given(self) -> _Decoded:
        with self._block.reading():
            found, notes = self._read(self._entries, len(self.function.params))
            self._types.check_entries(found.columns)
        return _Decoded.of(list(self.function.params), found, notes)

    @cached_property
    def _returned(self) -> _Decoded:
        names, nearby = ["", *self._types.outputs], self._returns >= 0
        unfinished: list[int] = []
        with self._block.reading():
            found, notes = self._read(self._returns[nearby], len(names))
            if self._types.writes_choices or not nearby.all():
                columns = [
                    list(map(_copied, column)) if list in map(type, column) else column
                    for column in found.expanded()
                ]
                found = Distinct(columns, None)
            # Insert returns from later blocks now, and calls without a return after validation.
            for place in np.flatnonzero(~nearby).tolist():
                if late := self._late_returns.get(int(self.positions[place])):
                    values = [value for (value,) in _as_columns([late[0]], len(names))]
                    _insert([*found.columns, notes], place - len(unfinished), [*values, late[1]])
                else:
                    unfinished.append(place)
            self._types.check_returns(
                found.columns,
                lambda name: np.delete(np.array(self.argument(name), object), unfinished).tolist(),
            )
        for place in unfinished:
            unwritten = (self._given.values[name][place] for name in names[1:])
            _insert([*found.columns, notes], place, [None, *unwritten, ()])
        return _Decoded.of(names, found, notes)

    def calls(self, labels: Mapping[int, str]) -> Iterator[Call]:
        c, at = self._columns, self.positions
        arguments = [self._holder(name).unshared(name) for name in self.function.params]
        flags = c.flags[at]
        return map(
            Call,
            self.ids.tolist(),
            repeat(self.function.name),
            listed(c.process[at]),
            listed(c.pid[at]),
            listed(c.tid[at]),
            listed(c.depth[at]),
            listed(flags & SYNTHETIC != 0),
            listed(flags & INNER != 0),
            c.start_ns[at].tolist(),
            map(self._types.make_args, *arguments) if arguments else map(dict, repeat(())),
            map(labels.get, listed(c.label[at])),
            none_if_negative(c.launch[at]),
            self._given.notes,
            none_if_negative(c.duration_ns[at]),
            self._returned.unshared(""),
            listed(c.status[at]),
            self._returned.notes,
            listed(c.stack[at]),
        )


def _as_columns(records: Values, width: int) -> list[Values]:
    if (columns := columns_of(records, width)) is None:
        raise MalformedError("has a record with the wrong values")
    return columns


def _copied(value: Any) -> Any:
    return list(map(_copied, value)) if type(value) is list else value


def _insert(columns: list[Values], place: int, values: Values) -> None:
    for column, value in zip(columns, values, strict=True):
        column.insert(place, value)


def listed(column: Column) -> list[Any]:
    """Like `tolist`, but faster for a constant column."""
    values: list[Any] = (column[:1] if (column == column[0]).all() else column).tolist()
    return values * len(column) if len(values) == 1 else values


def none_if_negative(column: Column) -> list[Any]:
    negative = column < 0
    if negative.all():
        return [None] * len(column)
    values: list[Any] = column.tolist()
    for place in np.flatnonzero(negative).tolist():
        values[place] = None
    return values
