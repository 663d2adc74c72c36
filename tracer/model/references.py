"""The objects that calls name, found from the table's types."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from offtrace.tracer.api.vocabulary import Function, Ownership, Type
from offtrace.tracer.trace.batch import Group
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.distinct import Distinct, ranges
from offtrace.tracer.trace.reader import Trace


class References(NamedTuple):
    rows: Column  # in the group
    objects: Column
    named: Column  # the same objects, with fewer repeats
    effect: Ownership
    is_output: bool


class _Value(NamedTuple):
    """A parameter or a result that may hold handles."""

    name: str
    type: Type
    effect: Ownership
    kinds: set[str]


def _handle_types(type_: Type) -> list[Type]:
    if type_.kind in ("handle", "argument"):
        return [type_]
    parts = (type_.item, *type_.fields.values(), *type_.cases.values())
    return [each for part in parts if part for each in _handle_types(part)]


def effects_in(type_: Type) -> set[Ownership]:
    """Empty if a value of this type holds no handle."""
    return {each.effect for each in _handle_types(type_)}


def uncounted_kinds(trace: Trace) -> set[str]:
    """Those that no call in the trace makes, retains or releases, as is usual for devices."""
    called = (trace.table.functions[number] for number in trace.index.functions)
    types = (type_ for function in called for type_ in typed_values(function).values())
    handles = (each for type_ in types for each in _handle_types(type_))
    return {*trace.table.objects} - {
        each.names for each in handles if each.effect not in ("use", "found")
    }


def handles_in(type_: Type, value: Any) -> Iterator[int]:
    if value is None or type(value) is bool:
        return
    match type_.kind:
        case "handle" if value:
            yield value
        case "argument" if isinstance(value, list):
            yield value[0]
        case "pointer":
            yield from handles_in(type_.element, value)
        case "array":
            for item in value:
                yield from handles_in(type_.element, item)
        case "struct":
            for field, item in zip(type_.fields.values(), value, strict=True):
                yield from handles_in(field, item)


def handle_in_argument(value: Any) -> int:
    return value[0] if type(value) is list else 0


def typed_values(function: Function) -> dict[str, Type]:
    return {**function.params, "result": function.result}


class ReferenceFinder:
    """For the groups of one trace.

    It leaves out the values that hold only ignored kinds. Without uses, it leaves those out too.
    """

    def __init__(self, *, with_uses: bool = True, ignored_kinds: Iterable[str] = ()) -> None:
        self._ignored = [set[Ownership]()] + [{"use"}] * (not with_uses)
        self._ignored_kinds = frozenset(ignored_kinds)
        self._plans: dict[str, list[_Value]] = {}

    def _plan(self, function: Function) -> list[_Value]:
        if function.name not in self._plans:
            self._plans[function.name] = [
                _Value(
                    name,
                    type_,
                    next(iter(effects)) if len(effects) == 1 else "found",
                    {each.names for each in _handle_types(type_)},
                )
                for name, type_ in typed_values(function).items()
                if (effects := effects_in(type_)) not in self._ignored
            ]
        return self._plans[function.name]

    def in_group(self, group: Group) -> Iterator[References]:
        for name, type_, effect, kinds in self._plan(group.function):
            # A call that failed may have been given an object of another kind.
            if kinds <= self._ignored_kinds and group.succeeded.all():
                continue
            is_output = type_.out or name == "result"
            if type_.kind != "choice":
                if any((column := group.distinct(name)).values):
                    yield References(*_handles(type_, column), effect, is_output)
                continue
            # Most queries' answers can hold no handle, and are then left packed.
            for key, rows in group.parameter(type_.by).rows_by_case(type_.cases):
                if effects_in(case := type_.element if key is None else type_.cases[key]):
                    places, objects, named = _handles(case, group.distinct(name).take(rows))
                    yield References(rows.take(places), objects, named, effect, is_output)


def _handles(type_: Type, column: Distinct) -> tuple[Column, Column, Column]:
    """The first fields of `References`."""
    if type_.kind == "argument":
        named = np.array([*map(handle_in_argument, column.values)], np.int64)
    elif type_.kind == "handle" or (type_.kind == "pointer" and type_.element.kind == "handle"):
        named = np.array([v if type(v) is int else 0 for v in column.values], np.int64)
    else:
        lists = [[*handles_in(type_, value)] for value in column.values]
        named = np.array([*chain.from_iterable(lists)], np.int64)
        sizes = np.array([*map(len, lists)])
        counts, starts = sizes.take(column.which), (np.cumsum(sizes) - sizes).take(column.which)
        return np.repeat(np.arange(len(counts)), counts), named.take(ranges(starts, counts)), named
    objects = named.take(column.which)
    if named.all():
        return np.arange(len(objects)), objects, named
    rows = np.flatnonzero(objects != 0)
    return rows, objects.take(rows), named[named != 0]
