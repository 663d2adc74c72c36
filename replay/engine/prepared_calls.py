"""Encodes the plain calls of one block by their table rows, for C to issue with no Python between.

Objects are made as the replay goes, so a row refers to each by its slot. Whoever issues a run fills
the slots that it uses with live handles first.
"""

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from offtrace.replay.engine.heartbeat import CALLS, CURRENT_CALL, LAUNCHES
from offtrace.tracer.api.vocabulary import Function, Type
from offtrace.tracer.trace import native
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.group import Group

_FUNCTION, _CALL, _IS_LAUNCH, _LOADS, _ARGUMENTS = range(5)  # the words of a row
_MOST_ARGUMENTS = 9
_WORD = 8
_ROW_BYTES = _WORD * (_ARGUMENTS + _MOST_ARGUMENTS)
_MOST_ITEMS = 1 << 12  # of an output
_NUMBERS = ("number", "enum", "flags")

_unread_outputs = np.zeros(_MOST_ITEMS * 128, np.uint8)


def can_prepare(function: Function) -> bool:
    def is_plain(type_: Type) -> bool:
        if type_.kind == "array" and not type_.out:
            return type_.element.kind == "handle" or type_.element.size == _WORD
        return type_.out or type_.kind in ("handle", "argument") or _is_unsigned(type_)

    is_short = len(function.params) <= _MOST_ARGUMENTS
    return function.status == "result" and is_short and all(map(is_plain, function.params.values()))


def _is_unsigned(type_: Type) -> bool:
    return type_.kind in _NUMBERS and not type_.signed


class _Objects(NamedTuple):
    """The objects that one parameter names; 0 where it names none."""

    position: int
    ids: Column
    by_address: bool  # the call takes the address of the handle


class Encoded:
    """The calls of one group. Those that are not `plain` need Python."""

    def __init__(self, group: Group, address: int) -> None:
        self.group, self.objects, self._pools = group, list[_Objects](), list[Column]()
        values, self._which = group.distinct_arguments()
        count = len(group.positions)
        self.plain = np.ones(count, bool)
        self.rows = np.zeros((count, _ROW_BYTES // _WORD), np.uint64)
        self.rows[:, _FUNCTION], self.rows[:, _CALL] = address, group.ids
        self.rows[:, _IS_LAUNCH] = group.function.role == "launch"
        has_outputs = group.function.role == "query"
        for position, (name, type_) in enumerate(group.function.params.items()):
            words = self._words(position, name, type_, values[name])
            self.rows[:, _ARGUMENTS + position] = words
            if has_outputs and type_.kind == "number":
                self.plain &= self.rows[:, _ARGUMENTS + position] <= _MOST_ITEMS

    def argument(self, name: str) -> Column:
        """Of a number or a handle, as recorded."""
        return self.rows[:, _ARGUMENTS + [*self.group.function.params].index(name)]

    def _each(self, distinct: Sequence[Any], dtype: type = np.uint64) -> Column:
        if distinct.count(distinct[0]) == len(distinct):  # as most are
            return np.full(len(self.plain), distinct[0], dtype)
        return self._expanded(np.asarray(distinct, dtype))

    def _expanded(self, column: Column) -> Column:
        return column if self._which is None else column.take(self._which)

    def _words(self, position: int, name: str, type_: Type, values: Sequence[Any]) -> Column | int:
        if type_.out and type_.item and type_.item.effect == "new" and any(values):
            made = np.array([v if type(v) is int else 0 for v in self.group[name]], np.uint64)
            self.plain &= self._each([v is None for v in values], bool) | (made != 0)
            self.objects.append(_Objects(position, made, by_address=True))
            return 0
        if type_.out:
            return self._each([0 if v is None else _unread_outputs.ctypes.data for v in values])
        if type_.kind == "handle":
            self.objects.append(_Objects(position, self._each(values), by_address=False))
            return self.objects[-1].ids
        if type_.kind in _NUMBERS:
            return self._each(values)
        if type_.kind == "argument":
            if (types := set(map(type, values))) == {bytes}:
                return self._copied(values)
            if list in types:
                named = self._each([v[0] if type(v) is list else 0 for v in values])
                self.objects.append(_Objects(position, named, by_address=True))
                values = [None if type(v) is list else v for v in values]
        elif type_.element.kind == "handle":
            values = [v if v is None else False for v in values]
        else:
            values = [np.array(v, np.uint64).tobytes() if type(v) is list else v for v in values]
        return self._pointers(values)

    def _pointers(self, values: Sequence[Any]) -> Column:
        """To copies of these bytes. None is NULL, and anything else is not plain."""
        self.plain &= self._each([type(v) is bytes or v is None for v in values], bool)
        copies = self._copied([v if type(v) is bytes else b"" for v in values])
        return np.asarray(copies * self._each([type(v) is bytes for v in values], bool))

    def _copied(self, values: Sequence[bytes]) -> Column:
        sizes = np.fromiter(map(len, values), np.uint64, len(values))
        self._pools.append(pool := np.frombuffer(b"".join([*values, bytes(_WORD)]), np.uint8))
        return self._expanded(np.cumsum(sizes) - sizes + np.uint64(pool.ctypes.data))


class PreparedRun(NamedTuple):
    """Calls that follow each other, with only idle ones between."""

    start: int  # among the block's prepared calls
    end: int
    first_call: int
    objects: list[tuple[int, int]]  # the slots that it uses, with their objects' ids


class PreparedBlock:
    def __init__(self, groups: Mapping[str, Encoded], runs: Column) -> None:
        """`runs` has a number for each call of the block: that of its run, or -1 if it has none."""
        self.groups, is_chosen = groups, runs >= 0
        self.positions = np.flatnonzero(is_chosen)
        self.run_of = runs
        self._row_of = np.cumsum(is_chosen) - 1
        self._rows = np.empty((len(self.positions), _ROW_BYTES // _WORD), np.uint64)
        self._address = self._rows.ctypes.data
        uses = []
        for each in groups.values():
            chosen = is_chosen.take(each.group.positions)
            rows = self._row_of.take(each.group.positions[chosen])
            self._rows[rows] = each.rows if chosen.all() else each.rows[chosen]
            uses += [(rows, used._replace(ids=used.ids[chosen])) for used in each.objects]
        self._ids = _distinct(np.concatenate([np.zeros(1, np.uint64), *(u.ids for _, u in uses)]))
        self._slots = np.zeros(len(self._ids), np.uint64)
        self.slots = self._slots.data
        self._uses = _distinct(np.concatenate([self._refer(*use) for use in uses]))

    def _refer(self, rows: Column, used: _Objects) -> Column:
        """Points the rows at their objects' slots. Gives a key for each run and slot."""
        rows, slots = rows[used.ids != 0], np.searchsorted(self._ids, used.ids[used.ids != 0])
        self._rows[rows, _ARGUMENTS + used.position] = self._slots.ctypes.data + _WORD * slots
        if not used.by_address:
            self._rows[rows, _LOADS] |= np.uint64(1 << used.position)
        return np.asarray(self.run_of.take(self.positions.take(rows)) * len(self._ids) + slots)

    def runs(self) -> Iterator[PreparedRun]:
        numbers = self.run_of.take(self.positions)
        starts = np.flatnonzero(np.diff(numbers, prepend=-1))
        runs, slots = np.divmod(self._uses, len(self._ids))
        objects = [*zip(slots.tolist(), self._ids.take(slots).tolist(), strict=True)]
        firsts = [*np.searchsorted(runs, numbers.take(starts)).tolist(), len(objects)]
        bounds = pairwise([*starts.tolist(), len(numbers)])
        calls = self._rows[starts, _CALL].tolist()
        for (start, end), call, (first, last) in zip(bounds, calls, pairwise(firsts), strict=True):
            yield PreparedRun(start, end, call, objects[first:last])

    def issue(self, run: PreparedRun, progress: "Progress") -> int:
        """Gives the status of the call that failed, which is the heartbeat's current one, or 0."""
        start = self._address + _ROW_BYTES * run.start
        return native.issue(start, run.end - run.start, ctypes.addressof(progress))


Progress = ctypes.Array[ctypes.c_size_t]


def progress_in(heartbeat: memoryview) -> Progress:
    start = np.frombuffer(heartbeat, np.int64).ctypes.data
    return (ctypes.c_size_t * 3)(*(start + _WORD * at for at in (CURRENT_CALL, CALLS, LAUNCHES)))


def _distinct(values: Column) -> Column:
    """Sorted. Most equal their neighbours, and dropping those first saves the sort's time."""
    return np.unique(values[np.append(True, values[1:] != values[:-1])[: len(values)]])
