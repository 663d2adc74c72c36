"""A call as the directive that it was compiled from."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any

from offtrace.tracer.analysis.omp.items import KINDS, Item, Kind, device_of, items_of
from offtrace.tracer.analysis.text import size_text
from offtrace.tracer.api.omp.constants import Effect, MapType
from offtrace.tracer.trace.call import Call

_MOTION = MapType.TO | MapType.FROM
_MODIFIERS = {
    MapType.ALWAYS: "always",
    MapType.CLOSE: "close",
    MapType.PRESENT: "present",
    MapType.OMPX_HOLD: "ompx_hold",
}
_FORTRAN_FILE = re.compile(r"\.f(or|tn|pp|\d\d)?$", re.IGNORECASE)
_NO_TEAMS = -1
_REMEMBERED_NAMES = 1 << 12


@dataclass
class Map:
    """One variable of a clause. Bytes moved include its descriptor's and its mapper's."""

    clause: str  # such as "map(tofrom: y[0:n])"
    variable: str  # without debug information, its address or value in angle brackets
    direction: str  # to, from, tofrom, alloc, release, delete, firstprivate, use_device_ptr
    implicit: bool
    address: int
    size: int
    sent: int  # to the device, by this call
    received: int
    allocated: int
    freed: bool
    found: bool  # it was mapped before the call
    finished: bool  # otherwise the call never returned, and what it did is not known

    @property
    def text(self) -> str:
        if self.direction == "use_device_ptr" or not (self.size or self.sent or self.received):
            return self.clause
        moves = [("sent", self.sent), ("received", self.received)]
        done = [verb if n == self.size else f"{verb} {size_text(n)}" for verb, n in moves if n]
        if not done and self.finished and self.direction in ("to", "from", "tofrom"):
            done = ["not moved"]
        return f"{self.clause} {', '.join([size_text(self.size), *done])}"


@dataclass
class Construct:
    """The fields are the keys of `construct` in `dump --json`."""

    name: str  # such as "target enter data"
    file: str | None
    line: int | None
    function: str | None
    device: int | None  # None if it ran on the host
    maps: list[Map]

    @property
    def place(self) -> str:
        """Such as "saxpy.c:17 in main"; empty if the program has no debug information."""
        return _place_text(self.file, self.function, self.line)

    @property
    def text(self) -> str:
        where = "on the host" if self.device is None else f"device({self.device})"
        head = f"{self.name} {where}{f' at {self.place}' if self.place else ''}"
        return "; ".join([head, *(each.text for each in self.maps)])

    def to_plain(self) -> dict[str, Any]:
        return asdict(self)


def construct_of(call: Call) -> Construct | None:
    """None for routines, and for the calls that one entry point makes to another."""
    if call.inner or call.function not in KINDS:
        return None
    kind, items = KINDS[call.function], items_of(call)
    file, function, line = _location(call, items)
    maps = [_map_of(kind, group, call.duration_ns is not None) for group in _groups(items)]
    device = None if call.status else device_of(call)
    return Construct(_name(kind, call, items), file, line, function, device, maps)


def place_of(call: Call, items: list[Item]) -> str:
    """`Construct.place`, at a fraction of the cost."""
    return _place_text(*_location(call, items))


def variable_of(item: Item) -> str | None:
    return _variable_and_file(item)[0]


@lru_cache(_REMEMBERED_NAMES)
def _place_text(path: str | None, function: str | None, number: int | None) -> str:
    file = PurePosixPath(path or "").name
    line = f"{file}:{number}" if file else f"line {number}" if number else ""
    return f"{line} in {function}" if function else line


def _name(kind: Kind, call: Call, items: list[Item]) -> str:
    """A `target data` region whose maps all go one way makes the calls of enter and exit data."""

    def is_region(opposite: int) -> bool:
        marks = opposite | MapType.RETURN_PARAM | MapType.OMPX_HOLD
        return any(item.type & marks and not item.type & MapType.ALWAYS for item in items)

    match kind:
        case "begin":
            return "target data" if is_region(MapType.FROM) else "target enter data"
        case "end":
            return "end target data" if is_region(MapType.TO) else "target exit data"
        case "update":
            return "target update"
    if "gridDim" in call.args:
        return "kernel launch"
    return "target" if call.args.get("NumTeams", _NO_TEAMS) == _NO_TEAMS else "target teams"


@lru_cache(_REMEMBERED_NAMES)
def _fields(encoded: str | None) -> tuple[str | None, str | None, int | None]:
    """The two names and the line of ";first;second;line;column;;"."""
    found = re.fullmatch(r";(.*);(.*);(\d+);\d+;;", encoded or "", re.DOTALL)
    if not found:
        return None, None, None
    first, second = (None if text in ("", "unknown") else text for text in found.group(1, 2))
    return first, second, int(found[3]) or None


def _variable_and_file(item: Item) -> tuple[str | None, str | None]:
    first, second, _ = _fields(item.name)
    return (second, first) if first and _is_flangs(first, second) else (first, second)


def _is_flangs(first: str, second: str | None) -> bool:
    """Flang writes the file first, and Clang the variable."""
    return bool(_FORTRAN_FILE.search(first)) and not re.search("[./]", second or "")


def _location(call: Call, items: list[Item]) -> tuple[str | None, str | None, int | None]:
    file, function, line = _fields((call.args.get("Loc") or [None])[-1] or None)
    # Flang names no file, and gives its launches no location. The maps and the kernel tell.
    if file in (None, "FIRModule"):
        file = next(filter(None, (_variable_and_file(item)[1] for item in items)), None)
    if not line and (named := re.fullmatch(r"(.+):(\d+)(_\d+)?", call.kernel or "")):
        function, line = named[1], int(named[2])
    return file, function, line


def _groups(items: list[Item]) -> Iterator[list[Item]]:
    """The items of each variable: a struct or a descriptor comes in several."""
    group: list[Item] = []
    for item in items:
        if item.type & MapType.ATTACH or (item.type & MapType.LITERAL and not item.is_value):
            continue
        names = {_variable_and_file(each)[0] for each in (*group[-1:], item)} - {None}
        only_holds = len(group) == 1 and group[0].parent is None and not group[0].type & _MOTION
        is_fortran = _is_flangs(*(name or "" for name in _fields(item.name)[:2]))
        joins = only_holds or (is_fortran and len(names) < 2)
        if group and (item.parent is None or not joins):
            yield group
            group = []
        group.append(item)
    if group:
        yield group


def variable_names(items: list[Item]) -> list[str]:
    """For each item, the variable that it is a part of."""
    names = {id(item): _variable(group) for group in _groups(items) for item in group}
    return [names.get(id(item)) or _variable([item]) for item in items]


def _variable(group: list[Item]) -> str:
    named = (_variable_and_file(item)[0] for item in reversed(group))
    return next(filter(None, named), f"<{'value ' * group[-1].is_value}{group[-1].begin:#x}>")


def _direction(kind: Kind, item: Item) -> str:
    if item.type & (MapType.LITERAL | MapType.PRIVATE):
        return "firstprivate"
    if item.type & MapType.RETURN_PARAM and not item.type & _MOTION:
        return "use_device_ptr"
    if item.type & MapType.DELETE:
        return "delete"
    return ("release" if kind == "end" else "alloc", "to", "from", "tofrom")[item.type & _MOTION]


def _map_of(kind: Kind, group: list[Item], finished: bool) -> Map:
    data = group[-1]  # the others are what holds it
    variable, direction = _variable(group), _direction(kind, data)
    modifiers = [word for bit, word in _MODIFIERS.items() if data.type & bit]
    implicit = bool(data.type & MapType.IMPLICIT)
    if direction in ("firstprivate", "use_device_ptr"):
        clause = f"{direction}({variable})"
    elif kind == "update":
        clause = f"{direction}({': '.join([*modifiers, variable])})"
    else:
        words = ["implicit"] * implicit + modifiers + [direction]
        clause = f"map({', '.join(words)}: {variable})"

    def total(effect: int) -> int:
        return sum(item.bytes_with(effect) for item in group)

    return Map(
        clause,
        variable,
        direction,
        implicit,
        address=data.base if data.type & MapType.NON_CONTIG else data.begin,
        size=0 if data.is_value else data.size if data.strided_size is None else data.strided_size,
        sent=total(Effect.SENT),
        received=total(Effect.RECEIVED),
        allocated=total(Effect.ALLOCATED),
        freed=any(item.freed for item in group),
        found=bool(data.effects & Effect.FOUND),
        finished=finished,
    )
