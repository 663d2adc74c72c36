"""Calls of one function in one block. Decoding them together keeps the loops in C."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from offtrace.tracer.trace.block import Block
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.call_types import CallTypes
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.distinct import Distinct
from offtrace.tracer.trace.payloads import Payloads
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
    late_returns: Mapping[int, Payloads]  # by position


class _Returns(NamedTuple):
    values: dict[str, Distinct]  # the result's name is empty
    notes: Callable[[], Iterable[Sequence[Note]]]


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
        return self.distinct(name).expanded()

    def distinct(self, name: str) -> Distinct:
        """As `group[name]`, but with each value once."""
        return self._returned.values[""] if name == "result" else self.parameter(name)

    def argument(self, name: str) -> list[Any]:
        return self.parameter(name).expanded()

    def parameter(self, name: str) -> Distinct:
        position = [*self.function.params].index(name)
        if self.function.params[name].out and any(self._given.columns[position].values):
            return self._returned.values[name]
        return self._given.column(position)

    def notes(self) -> Iterable[Sequence[Note]]:
        """Of each call: those of its entry, and then those of its return."""
        if not self._given.note_counts.any():
            return self._returned.notes()
        return ([*a, *b] for a, b in zip(self._given.notes(), self._returned.notes(), strict=True))

    def fingerprints(self) -> list[Hashable]:
        """Calls with equal fingerprints differ only in their ids, threads and times."""
        pieces = map(self._block.pieces, (self._entries, self._returns))
        fields = (self.column(name).tolist() for name in ("label", "status", "flags", "stack"))
        keys: list[Hashable] = list(zip(*pieces, *fields, strict=True))
        for place in np.flatnonzero(self._returns < 0).tolist():
            keys[place] = place
        return keys

    @cached_property
    def _given(self) -> Payloads:
        with self._block.reading():
            found = self._block.payloads(self._entries, len(self.function.params))
            self._types.check_entries(found.columns)
        return found

    def _on_entry(self, name: str) -> Distinct:
        return self._given.column([*self.function.params].index(name))

    @cached_property
    def _returned(self) -> _Returns:
        names, is_near = ["", *self._types.outputs], self._returns >= 0
        with self._block.reading():
            near = self._block.payloads(self._returns[is_near], len(names))
            if not is_near.all():
                return self._with_far_returns(names, near, is_near)
            columns = [*map(near.column, range(len(names)))]
            self._types.check_returns(columns, self._on_entry)
        return _Returns(dict(zip(names, columns, strict=True)), near.notes)

    def _with_far_returns(self, names: list[str], near: Payloads, is_near: Column) -> _Returns:
        """Adds those of later blocks. A call without a return keeps its unwritten outputs."""
        far = np.flatnonzero(~is_near)
        late = [*map(self._late_returns.get, self.positions[far].tolist())]
        parts, is_late = [near, *filter(None, late)], np.array([*map(bool, late)])
        ended, unfinished = np.append(np.flatnonzero(is_near), far[is_late]), far[~is_late]
        columns = [Distinct.joined([each.column(n) for each in parts]) for n in range(len(names))]
        self._types.check_returns(columns, lambda name: self._on_entry(name).take(ended))
        no_result = Distinct([None], np.zeros_like(self.positions))
        blanks = (each.take(unfinished) for each in (no_result, *map(self._on_entry, names[1:])))
        order = np.argsort(np.append(ended, unfinished), kind="stable")
        whole = (Distinct.joined(pair).take(order) for pair in zip(columns, blanks, strict=True))

        def notes() -> Iterable[Sequence[Note]]:
            found = [*chain.from_iterable(each.notes() for each in parts), *[()] * len(unfinished)]
            return map(found.__getitem__, order.tolist())

        return _Returns(dict(zip(names, whole, strict=True)), notes)

    def calls(self, labels: Mapping[int, str]) -> Iterator[Call]:
        c, at = self._columns, self.positions
        arguments = [self.parameter(name).unshared() for name in self.function.params]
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
            self._given.notes(),
            none_if_negative(c.duration_ns[at]),
            self.distinct("result").unshared(),
            listed(c.status[at]),
            self._returned.notes(),
            listed(c.stack[at]),
        )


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
