"""The objects that calls name, found from the table's types."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from offtrace.tracer.api.vocabulary import Function, Ownership, Type
from offtrace.tracer.trace.batch import Group
from offtrace.tracer.trace.columns import Column


class References(NamedTuple):
    rows: Column  # in the group
    objects: Column
    effect: Ownership
    is_output: bool


def effects_in(type_: Type) -> set[Ownership]:
    """Empty if a value of this type holds no handle."""
    if type_.kind in ("handle", "argument"):
        return {type_.effect}
    parts = (type_.item, *type_.fields.values(), *type_.cases.values())
    return {effect for part in parts if part for effect in effects_in(part)}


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


def handles_in_arguments(values: Sequence[Any]) -> Column:
    return np.array([value[0] if type(value) is list else 0 for value in values])


def typed_values(function: Function) -> dict[str, Type]:
    return {**function.params, "result": function.result}


def references_in(group: Group, wanted: Callable[[set[Ownership]], object]) -> Iterator[References]:
    """`wanted` picks parameters by their effects."""
    for name, type_ in typed_values(group.function).items():
        effects = effects_in(type_)
        if not effects or not wanted(effects) or not any(values := group[name]):
            continue
        rows, objects = _handles(group, type_, values)
        effect = next(iter(effects)) if len(effects) == 1 else "found"
        known = objects != 0
        yield References(rows[known], objects[known], effect, type_.out or name == "result")


def _handles(group: Group, type_: Type, values: Sequence[Any]) -> tuple[Column, Column]:
    """The first cases are those of hot loops."""
    every = np.arange(len(values))
    if type_.kind == "argument":
        return every, handles_in_arguments(values)
    if type_.kind == "handle" and None not in values:
        return every, np.array(values)
    if type_.kind == "handle" or (type_.kind == "pointer" and type_.element.kind == "handle"):
        return every, np.array([v if type(v) is int else 0 for v in values])
    if type_.kind == "array" and type_.element.kind == "handle":
        lists = [value if type(value) is list else () for value in values]
        rows = np.repeat(every, list(map(len, lists)))
        return rows, np.array([*chain.from_iterable(lists)], np.int64)
    types: Sequence[Type] = [type_] * len(values)
    if type_.kind == "choice":
        types = [type_.cases.get(key, type_.element) for key in group[type_.by]]
    found = [
        (row, handle)
        for row, value in enumerate(values)
        if value and type(value) is not bytes
        for handle in handles_in(types[row], value)
    ]
    rows, objects = np.array(found, np.int64).reshape(-1, 2).T
    return rows, objects
