"""What notes and facts must hold. Those that are not listed need only be plain values."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from offtrace.tracer.trace import limits
from offtrace.tracer.trace.checks import (
    BINARY,
    COUNT,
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
_INTEGER = of_type(int)
_REGION = {"address": UNSIGNED, "shape": rows(*[UNSIGNED] * 5)}
_NUMBERS = {"command": UNSIGNED, "object": UNSIGNED}


def _fills_its_region(note: dict[str, Any]) -> bool:
    width, height, _, slices, _ = note["shape"]
    return bool(width * height * slices == _size_of(note["data"]))


def _size_of(data: bytes | Blob | Omitted) -> int:
    return len(data) if isinstance(data, bytes) else data.size


def _names_its_files(note: dict[str, Any]) -> bool:
    found = chain.from_iterable(each["includes"].values() for each in (note, *note["files"]))
    return all(number < len(note["files"]) for names in found for number in names.values())


_MEMORY = also(keyed(_NUMBERS, **_REGION, data=DATA), _fills_its_region)
_AWAITED = keyed(_NUMBERS, **_REGION, command=UNSIGNED)
_INCLUDES = maps(TEXT, maps(TEXT, COUNT))
_DEVICE = keyed(_NUMBERS, api=TEXT, name=TEXT, platform=TEXT, version=TEXT, driver=TEXT)

_NOTES = {
    **dict.fromkeys(("input", "output", "contents"), _MEMORY),
    **dict.fromkeys(("pending", "held"), _AWAITED),
    "kept": also(
        keyed({"object": UNSIGNED, "address": UNSIGNED}, data=DATA),
        lambda note: note.get("object") or "address" in note,
    ),
    "operand": also(
        keyed(name=TEXT, argument=TEXT, dtype=maybe(TEXT), layout=lists(UNSIGNED), data=DATA),
        lambda note: note["layout"] and math.prod(note["layout"]) == _size_of(note["data"]),
    ),
    "done": keyed(command=UNSIGNED),
    "mapped": keyed(**_REGION),
    "times": keyed(queue=UNSIGNED, device=UNSIGNED, rows=also(BINARY, lambda b: len(b) % 32 == 0)),
    "context": keyed(devices=lists(UNSIGNED)),
    "kernel": keyed(object=UNSIGNED, name=TEXT),
    **dict.fromkeys(("log", "missing"), keyed(text=TEXT)),
    "includes": also(
        keyed(includes=_INCLUDES, files=lists(keyed(path=TEXT, text=TEXT, includes=_INCLUDES))),
        _names_its_files,
    ),
    "notified": keyed(event=UNSIGNED),
    "native": keyed(commands=lists(UNSIGNED)),
    "shared": keyed(type=COUNT, order=COUNT, channel_type=COUNT, size=rows(*[COUNT] * 3)),
    "images": keyed(
        layout=COUNT,
        targets=lists(TEXT),
        images=lists(DATA),
        entries=lists(rows(_INTEGER, maybe(TEXT), *[_INTEGER] * 5)),
    ),
    "placement": keyed(device=_INTEGER, host=_INTEGER),
    "lookup": keyed(item=COUNT, host=UNSIGNED),
    "maps": keyed(effects=lists(COUNT)),
    "mapper": keyed(item=COUNT, components=lists(rows(*[_INTEGER] * 4, maybe(TEXT), COUNT))),
    "strided": keyed(item=COUNT, size=UNSIGNED),
    "exposed": keyed(item=_INTEGER, host=UNSIGNED, address=UNSIGNED, size=UNSIGNED),
}
_FACTS = {
    "label": keyed(number=between(1, limits.LABELS + 1), text=TEXT),
    "hooked": keyed(library=TEXT, functions=TEXT),
    **dict.fromkeys(("device", "device seen"), _DEVICE),
    "fork": keyed(process=COUNT, parent=COUNT),
    "unknown function": keyed(name=TEXT),
    **dict.fromkeys(("gap", "warning"), keyed({"unless": TEXT}, text=TEXT)),
    "capsule": keyed(trace=TEXT, launches=lists(UNSIGNED), outputs=TEXT),
    "provides": keyed(key=TEXT),
}


def _are_plain(values: Sequence[Any]) -> bool:
    for _ in range(limits.NESTING):
        if _LEAVES.issuperset(map(type, values)):
            return True
        nested = [value for value in values if type(value) not in _LEAVES]
        if not of_type(list, dict)(nested):
            return False
        values = [*chain.from_iterable(v.values() if type(v) is dict else v for v in nested)]
    return False


def _named(key: str, other_key: str, known: Mapping[str, Check]) -> Check:
    has_name = keyed({other_key: of_type()}, **{key: TEXT})

    def check(notes: Sequence[Any]) -> bool:
        if not has_name(notes):
            return False
        by_name: dict[str, list[Any]] = {}
        for note in notes:
            by_name.setdefault(note[key], []).append(note)
        return all(known.get(name, _are_plain)(some) for name, some in by_name.items())

    return check


FACTS, _OTHER_NOTES = _named("fact", "note", _FACTS), _named("note", "fact", _NOTES)


def are_notes(notes: Sequence[dict[Any, Any]]) -> bool:
    facts = [note for note in notes if "fact" in note]
    return FACTS(facts) and _OTHER_NOTES([note for note in notes if "fact" not in note])
