"""Looks up what the tables declare about a function.

It goes by this version's tables, so a stored trace gains from every later declaration.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, TypeVar

from offtrace.tracer.api.effects import Create, Effect, Release, Retain
from offtrace.tracer.api.registry import APIS
from offtrace.tracer.api.vocabulary import Function
from offtrace.tracer.trace.call import Call

E = TypeVar("E", bound=Effect)

_FUNCTIONS = {function.name: function for api in APIS for function in api.functions}
_BY_OWNERSHIP: dict[str, type[Create | Retain | Release]] = {
    "new": Create,
    "retain": Retain,
    "release": Release,
}


@cache
def effects_of(function: str) -> tuple[Effect, ...]:
    """Empty for a function that changes nothing, or that this version does not know."""
    row = _FUNCTIONS.get(function)
    return (*_from_types(row), *row.does) if row else ()


def _from_types(function: Function) -> Iterator[Effect]:
    for name, type_ in {**function.params, "result": function.result}.items():
        handle = type_.item or type_
        if handle.effect in _BY_OWNERSHIP:
            yield _BY_OWNERSHIP[handle.effect](handle.names, name)


def functions_with(kind: type[E]) -> dict[str, E]:
    """The functions that have an effect of this kind, with that effect. Keep the result."""
    return {name: each for name, each in _all_effects() if type(each) is kind}


@cache
def _all_effects() -> list[tuple[str, Effect]]:
    return [(name, each) for name in _FUNCTIONS for each in effects_of(name)]


def value_of(call: Call, name: str) -> Any:
    """The value that a declaration names; None if it names nothing."""
    return call.result if name == "result" else call.args.get(name)


def as_list(value: object) -> list[int]:
    """A handle, an address or an array of them; nothing if it was NULL or unreadable."""
    return value if isinstance(value, list) else [value] if type(value) is int and value else []
