"""A call as the directive that it was compiled from."""

from dataclasses import asdict, dataclass
from typing import Any

from offtrace.tracer.analysis.scalars import scalar_text
from offtrace.tracer.analysis.text import size_text
from offtrace.tracer.api.effects import DirectiveKind
from offtrace.tracer.api.notes import INPUT
from offtrace.tracer.api.omp.constants import Effect, MapType
from offtrace.tracer.model.omp.items import KINDS, Item, device_of, is_known, items_of
from offtrace.tracer.model.omp.names import groups_in, location_of, name_of_group, place_text
from offtrace.tracer.model.omp.names import place_of as place_of
from offtrace.tracer.model.omp.names import variable_names as variable_names
from offtrace.tracer.model.omp.names import variable_of as variable_of
from offtrace.tracer.trace.call import Call

_MOTION = MapType.TO | MapType.FROM
_MODIFIERS = {
    MapType.ALWAYS: "always",
    MapType.CLOSE: "close",
    MapType.PRESENT: "present",
    MapType.OMPX_HOLD: "ompx_hold",
}
_NO_TEAMS = -1


@dataclass
class Map:
    """One variable of a clause. Bytes moved include its descriptor's and its mapper's."""

    clause: str  # such as "map(tofrom: y[0:n])"
    variable: str  # without debug information, its address or value in angle brackets
    direction: str  # to, from, tofrom, alloc, release, delete, firstprivate, use_device_ptr
    implicit: bool
    address: int
    size: int
    # These five are None if the trace does not say what the runtime did.
    sent: int | None  # to the device, by this call
    received: int | None
    allocated: int | None
    freed: bool | None
    found: bool | None  # it was mapped before the call
    finished: bool  # otherwise the call never returned, and what it did is not known
    value: str | None  # of a scalar that the call passes or sends
    dtype: str | None  # where a descriptor or the host's debug information tells
    declaration: str | None  # a Fortran array's type and bounds, such as "real(8) (16,0:7)"

    @property
    def text(self) -> str:
        if self.direction == "use_device_ptr" or not (self.size or self.sent or self.received):
            return f"{self.clause} = {self.value}" if self.value else self.clause
        moves = [("sent", self.sent), ("received", self.received)]
        done = [verb if n == self.size else f"{verb} {size_text(n)}" for verb, n in moves if n]
        if not done and self.finished and self.direction in ("to", "from", "tofrom"):
            done = ["transfers unknown" if self.sent is None else "not moved"]
        is_special = self.value and self.value.startswith(("nan", "inf", "-inf"))
        is_scalar = self.direction == "firstprivate" or (self.dtype and not self.declaration)
        if is_special or (self.value and is_scalar):
            done.append(f"value {self.value}")
        facts = filter(None, (self.declaration, size_text(self.size), *done))
        return f"{self.clause} {', '.join(facts)}"


@dataclass
class Construct:
    """The fields are the keys of `construct` in `dump --json`."""

    name: str  # such as "target enter data"
    file: str | None
    line: int | None
    function: str | None
    device: int | None  # None if it ran on the host, or if that is unknown
    maps: list[Map]
    unknown: bool  # the trace does not say where it ran, or what it moved

    @property
    def place(self) -> str:
        """Such as "saxpy.c:17 in main"; empty if the program has no debug information."""
        return place_text(self.file, self.function, self.line)

    @property
    def text(self) -> str:
        nowhere = "device(unknown)" if self.unknown else "on the host"
        where = nowhere if self.device is None else f"device({self.device})"
        head = f"{self.name} {where}{f' at {self.place}' if self.place else ''}"
        return "; ".join([head, *(each.text for each in self.maps)])

    def to_plain(self) -> dict[str, Any]:
        return asdict(self)


def construct_of(call: Call) -> Construct | None:
    """None for routines, and for the calls that one entry point makes to another."""
    if call.inner or call.function not in KINDS:
        return None
    kind, items = KINDS[call.function], items_of(call)
    file, function, line = location_of(call, items)
    # A call that never returned has no notes on its maps, whatever the runtime.
    known = is_known(call, items if call.duration_ns is not None else [])
    maps = [_map_of(kind, group, call, known=known) for group in groups_in(items)]
    device = None if call.status else device_of(call)
    return Construct(_name(kind, call, items), file, line, function, device, maps, not known)


def _name(kind: DirectiveKind, call: Call, items: list[Item]) -> str:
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


def _direction(kind: DirectiveKind, item: Item) -> str:
    if item.type & (MapType.LITERAL | MapType.PRIVATE):
        return "firstprivate"
    if item.type & MapType.RETURN_PARAM and not item.type & _MOTION:
        return "use_device_ptr"
    if item.type & MapType.DELETE:
        return "delete"
    return ("release" if kind == "end" else "alloc", "to", "from", "tofrom")[item.type & _MOTION]


def _map_of(kind: DirectiveKind, group: list[Item], call: Call, *, known: bool) -> Map:
    # The others hold it, or are the empty members that Flang adds.
    data = next((item for item in reversed(group[1:]) if item.size), group[-1])
    variable, direction = name_of_group(group), _direction(kind, data)
    modifiers = [word for bit, word in _MODIFIERS.items() if data.type & bit]
    implicit = bool(data.type & MapType.IMPLICIT)
    if direction in ("firstprivate", "use_device_ptr"):
        clause = f"{direction}({variable})"
    elif kind == "update":
        clause = f"{direction}({': '.join([*modifiers, variable])})"
    else:
        words = ["implicit"] * implicit + modifiers + [direction]
        clause = f"map({', '.join(words)}: {variable})"

    def total(effect: int) -> int | None:
        return sum(item.bytes_with(effect) for item in group) if known else None

    return Map(
        clause,
        variable,
        direction,
        implicit,
        address=data.base if data.type & MapType.NON_CONTIG else data.begin,
        size=0 if data.is_value else data.moved_size,
        sent=total(Effect.SENT),
        received=total(Effect.RECEIVED),
        allocated=total(Effect.ALLOCATED),
        freed=any(item.freed for item in group) if known else None,
        found=bool(data.effects & Effect.FOUND) if known else None,
        finished=call.duration_ns is not None,
        value=_value_of(data, call),
        dtype=data.array and data.array.dtype,
        declaration=(data.array and data.array.text) or None,
    )


def _value_of(item: Item, call: Call) -> str | None:
    dtype = (item.array and item.array.dtype) or ""
    if item.is_value:  # beyond its size, the slot may hold anything
        return scalar_text(item.begin.to_bytes(8, "little")[: max(item.size, 0) or 8], dtype)
    for note in call.notes(INPUT) if item.size in (4, 8) and item.effects & Effect.SENT else ():
        if note["address"] == item.begin and isinstance(note["data"], bytes):
            return scalar_text(note["data"], dtype)
    return None
