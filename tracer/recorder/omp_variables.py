"""Names and types a launch's maps from the host's debug information.

Flang names no implicit map, and an optimised GPU image has no types. The host has a copy of each
target region, whose parameters are the kernel's, though an optimiser may drop some.
"""

import contextlib
import posixpath
import threading
import time
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from offtrace.tracer.api.omp import notes
from offtrace.tracer.api.omp.constants import MapType
from offtrace.tracer.model.omp import dwarf
from offtrace.tracer.model.omp.items import Item
from offtrace.tracer.model.omp.names import file_of, variable_of
from offtrace.tracer.trace import packing

if TYPE_CHECKING:
    from elftools.dwarf.die import DIE

_UNIT_SECONDS, _FILE_SECONDS = 2, 6  # the program waits meanwhile
_DESCRIPTOR_HEAD = _DIMENSION_BYTES = 24
_OP_ADDR, _OP_ADDRX = 0x03, 0xA1
_lock = threading.Lock()


class _Unit(NamedTuple):
    kernels: "dict[str, list[DIE]]"  # their parameters
    statics: "dict[int, DIE]"  # by their address in the file


class _Program:
    def __init__(self, path: str) -> None:
        from elftools.elf.elffile import ELFFile

        with open(path, "rb") as file:
            self._info = ELFFile(file).get_dwarf_info(False, follow_links=False)
        self._units = {_name_of(unit.get_top_DIE()): unit for unit in self._info.iter_CUs()}
        self._read: dict[str, _Unit] = {}
        self._seconds_left = float(_FILE_SECONDS)

    def unit(self, source: str) -> _Unit:
        if source not in self._read:
            self._read[source] = unit = _Unit({}, {})
            start, limit = time.thread_time(), min(self._seconds_left, _UNIT_SECONDS)
            for entry in self._units[source].iter_DIEs() if source in self._units else ():
                if time.thread_time() - start > limit:
                    break
                self._add(unit, entry)
            self._seconds_left -= time.thread_time() - start
        return self._read[source]

    def _add(self, unit: _Unit, entry: "DIE") -> None:
        if entry.tag == "DW_TAG_subprogram" and (name := _name_of(entry)).startswith("__omp_off"):
            listed = dwarf.named_children(entry, "DW_TAG_formal_parameter")
            unit.kernels[name] = [each for its, each in listed if its != "dyn_ptr"]
        elif entry.tag == "DW_TAG_variable" and "DW_AT_location" in entry.attributes:
            place = entry.attributes["DW_AT_location"].value
            if isinstance(place, list) and len(place) == 9 and place[0] == _OP_ADDR:
                unit.statics[int.from_bytes(bytes(place[1:]), "little")] = entry
            elif isinstance(place, list) and len(place) in (2, 3) and place[0] == _OP_ADDRX:
                index = sum((byte & 0x7F) << 7 * n for n, byte in enumerate(place[1:]))
                unit.statics[self._info.get_addr(entry.cu, index)] = entry


_program = lru_cache(maxsize=4)(_Program)


def _name_of(entry: "DIE") -> str:
    name = entry.attributes.get("DW_AT_name")
    return posixpath.basename(name.value.decode(errors="replace")) if name else ""


def _number(entry: "DIE | None", attribute: str) -> int | None:
    """None if it is absent, or is worked out at run time."""
    found = entry and entry.attributes.get(f"DW_AT_{attribute}")
    is_constant = found and found.form.startswith(
        ("DW_FORM_data", "DW_FORM_sdata", "DW_FORM_udata")
    )
    return int(found.value) if found and is_constant else None


def _array_type(entry: "DIE") -> "DIE | None":
    return next((each for each in dwarf.layers(entry) if each.tag == "DW_TAG_array_type"), None)


def _bounds(entry: "DIE") -> list[tuple[int, int]]:
    """Of a Fortran array whose shape is constant."""
    array, bounds = _array_type(entry), []
    for side in array.iter_children() if array else ():
        low = _number(side, "lower_bound") if "DW_AT_lower_bound" in side.attributes else 1
        if low is None or (count := _number(side, "count")) is None:
            return []
        bounds.append((low - (1 << 64) * (low >= 1 << 63), count))
    return bounds


def _fits(entry: "DIE", item: Item, *, has_members: bool) -> bool:
    """Whether a Fortran variable can be passed as this item."""
    if name := variable_of(item):
        return dwarf.path_of(name)[0].lower() == _name_of(entry)
    array, size = _array_type(entry), _number(dwarf.innermost(entry), "byte_size") or 0
    if array and "DW_AT_data_location" in array.attributes:
        rank = sum(1 for _ in array.iter_children())
        return has_members and item.size - _DESCRIPTOR_HEAD - rank * _DIMENSION_BYTES in (0, 16)
    if any(layer.tag in dwarf.POINTERS for layer in dwarf.layers(entry)):
        return has_members
    if array:
        for _, count in _bounds(entry):
            size *= count
        is_sized = not _bounds(entry) or item.size == size
        return is_sized and not (has_members or item.is_value)
    return item.size == size or (not size and not item.is_value)


def _paired(
    declared: "Sequence[DIE]", passed: Sequence[int], items: Sequence[Item]
) -> "dict[int, DIE]":
    """Those whose item is the same whether the list is matched from its start or from its end."""
    parents = {item.parent for item in items}

    def places(entries: "Sequence[DIE]", positions: Iterator[int]) -> list[int | None]:
        return [
            next(
                (at for at in positions if _fits(each, items[at], has_members=at in parents)), None
            )
            for each in entries
        ]

    first, last = places(declared, iter(passed)), places(declared[::-1], reversed(passed))[::-1]
    if None in first:
        return {}
    rows = zip(first, last, declared, strict=True)
    return {one: entry for one, other, entry in rows if one is not None and one == other}


def _variables(question: dict[str, Any]) -> Iterator[notes.Variable]:
    rows = (line.split(" ", 3) for line in question["items"].splitlines())
    items = [Item(int(base), 0, int(size), int(type_), name) for base, size, type_, name in rows]
    program, symbol = _program(question["path"]), question["symbol"]
    sources = dict.fromkeys(posixpath.basename(file_of(item) or "") for item in items)
    units = (program.unit(source) for source in sources)
    names = f"{symbol}_debug__", symbol  # Clang keeps the declared types in a second function
    if not (unit := next((each for each in units if each.kernels.keys() & names), None)):
        return
    declared = next(unit.kernels[name] for name in names if name in unit.kernels)
    passed = [at for at, item in enumerate(items) if item.type & MapType.TARGET_PARAM]
    is_fortran = question["language"] == "fortran"
    paired = _paired(declared, passed, items) if is_fortran else {}
    by_name = {_name_of(entry): entry for entry in declared}
    for at, item in enumerate(items):
        root, *members = dwarf.path_of(variable_of(item) or "")
        entry, address = paired.get(at) or by_name.get(root), 0
        if not entry and is_fortran and at in passed and not item.is_value:
            entry, address = unit.statics.get(item.base - int(question["bias"])), item.base
        if entry and (variable := dwarf.member_of(entry, members)):
            element = dwarf.innermost(variable)
            is_pointer = any(layer.tag in dwarf.POINTERS for layer in dwarf.layers(variable))
            is_descriptor = is_fortran and any(other.parent == at for other in items)
            is_data = not (is_descriptor or (is_fortran and item.parent is not None))
            is_data &= not (item.type & MapType.ATTACH or (item.is_value and is_pointer))
            dtype = dwarf.scalar(element) if is_data else None
            bounds = _bounds(variable) if is_fortran and is_data and not members else []
            size = _number(element, "byte_size") or 0
            yield at, address, _name_of(entry) * (not root), dtype, size, bounds, 0


def describe_variables(question: dict[str, Any]) -> bytes:
    """A note, or nothing. The file is the program's, and may be damaged in any way."""
    with _lock, contextlib.suppress(Exception):
        if variables := list(_variables(question)):
            return packing.pack(notes.VARIABLES.new({"variables": variables}))
    return b""
