"""Validates notes and facts against their declared types. Unknown ones need only be plain."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from types import UnionType
from typing import Annotated, Any, NotRequired, Union, get_args, get_origin, is_typeddict

from offtrace.tracer.api import notes as shared
from offtrace.tracer.trace import limits
from offtrace.tracer.trace.checks import (
    TEXT,
    UNSIGNED,
    Check,
    also,
    between,
    keyed,
    lists,
    maps,
    maybe,
    of_type,
    rows,
)
from offtrace.tracer.trace.data import Blob, Omitted

DATA = of_type(bytes, Blob, Omitted)

_LEAVES = frozenset((int, float, bool, str, bytes, type(None), Blob, Omitted))


def _check_of(type_: Any) -> Check:
    origin, args = get_origin(type_), get_args(type_)
    if is_typeddict(type_):
        fields = {name: _check_of(field) for name, field in type_.__annotations__.items()}
        return keyed(fields, **{name: fields[name] for name in type_.__required_keys__})
    if type_ in (shared.Data, shared.Unsigned):
        return DATA if type_ == shared.Data else UNSIGNED
    if origin is Annotated and isinstance(args[1], range):
        return between(args[1].start, args[1].stop)
    if origin is Annotated:
        return rows(*[_check_of(*get_args(args[0]))] * args[1])
    if origin is NotRequired:
        return _check_of(args[0])
    if origin in (UnionType, Union):
        return maybe(_check_of(args[0]))
    containers: dict[Any, Any] = {list: lists, tuple: rows, dict: maps}
    check: Check = containers[origin](*map(_check_of, args)) if origin else of_type(type_)
    return check


def _are_plain(values: Sequence[Any]) -> bool:
    for _ in range(limits.NESTING):
        if _LEAVES.issuperset(map(type, values)):
            return True
        nested = [value for value in values if type(value) not in _LEAVES]
        if not of_type(list, dict)(nested):
            return False
        values = [*chain.from_iterable(v.values() if type(v) is dict else v for v in nested)]
    return False


def _named(key: str, other_key: str, kinds: Iterable[shared.Kind[Any]]) -> Check:
    has_name = keyed({other_key: of_type()}, **{key: TEXT})
    known = {str(kind): kind for kind in kinds if kind.key == key}

    @cache
    def check_of(name: str) -> Check:
        check, is_valid = _check_of(known[name].fields), known[name].is_valid
        return also(check, is_valid) if is_valid else check

    def check(notes: Sequence[Any]) -> bool:
        if not has_name(notes):
            return False
        by_name: dict[str, list[Any]] = {}
        for note in notes:
            by_name.setdefault(note[key], []).append(note)
        return all(
            check_of(name)(some) if name in known else _are_plain(some)
            for name, some in by_name.items()
        )

    return check


FACTS = _named("fact", "note", shared.KINDS)


@cache
def _other_notes() -> Check:
    from offtrace.tracer.api.registry import NOTES  # slow to import, and `info` does without it

    return _named("note", "fact", NOTES)


def are_notes(notes: Sequence[dict[Any, Any]]) -> bool:
    facts = [note for note in notes if "fact" in note]
    return FACTS(facts) and _other_notes()([note for note in notes if "fact" not in note])
