"""Validators for the shapes of unpacked values.

A check takes many values at once, so that its loops run in C and every call can be checked.
"""

from array import array
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

Check = Callable[[Sequence[Any]], bool]


def of_type(*types: type) -> Check:
    allowed = frozenset(types)
    return lambda values: set(map(type, values)) <= allowed


def integers(size: int = 8, *, signed: bool = False) -> Check:
    code = {1: "b", 2: "h", 4: "i", 8: "q"}[size]
    code = code if signed else code.upper()

    def check(values: Sequence[Any]) -> bool:
        try:
            array(code, values)
        except (TypeError, OverflowError):
            return False
        return True

    return check


def between(low: int, high: int) -> Check:
    """Integers with `low` <= value < `high`."""
    return lambda values: _INT(values) and (not values or low <= min(values) <= max(values) < high)


def one_of(*texts: str) -> Check:
    return lambda values: TEXT(values) and set(values).issubset(texts)


def besides(check: Check, *types: type) -> Check:
    """Also lets values of these types pass."""
    allowed = frozenset(types)

    def either(values: Sequence[Any]) -> bool:
        found = set(map(type, values))
        if found.isdisjoint(allowed):
            return check(values)
        return found <= allowed or check([value for value in values if type(value) not in allowed])

    return either


def maybe(check: Check) -> Check:
    return besides(check, type(None))


def lists(item: Check) -> Check:
    return lambda values: _LIST(values) and item(list(chain.from_iterable(values)))


def rows(*fields: Check) -> Check:
    """Lists with one item for each check."""

    def check(values: Sequence[Any]) -> bool:
        columns = columns_of(values, len(fields))
        return columns is not None and all(f(c) for f, c in zip(fields, columns, strict=True))

    return check


def columns_of(values: Sequence[Any], width: int) -> list[list[Any]] | None:
    """None unless they are all lists of this length."""
    if not _LIST(values) or not set(map(len, values)) <= {width}:
        return None
    flat = list(chain.from_iterable(values))
    return [flat[position::width] for position in range(width)]


def maps(key: Check, value: Check) -> Check:
    return lambda values: (
        _DICT(values)
        and key(list(chain.from_iterable(values)))
        and value(list(chain.from_iterable(map(dict.values, values))))
    )


def keyed(optional: Mapping[str, Check] | None = None, /, **required: Check) -> Check:
    """Maps with these keys. Other keys pass: a later version may have added them."""

    def check(values: Sequence[Any]) -> bool:
        if not values or not _DICT(values):
            return not values
        for key, field in {**(optional or {}), **required}.items():
            found = [value[key] for value in values if key in value]
            if (key in required and len(found) < len(values)) or (found and not field(found)):
                return False
        return True

    return check


def also(check: Check, holds: Callable[[Any], object]) -> Check:
    """Adds a condition, which is tested only on values that pass the check."""
    return lambda values: check(values) and all(map(holds, values))


_INT, _LIST, _DICT = of_type(int), of_type(list), of_type(dict)
TEXT, BOOLEAN, BINARY = of_type(str), of_type(bool), of_type(bytes)
UNSIGNED = integers()
COUNT = between(0, 1 << 62)  # leaves room to add two of them in NumPy
TIME = between(-1 << 61, 1 << 61)
