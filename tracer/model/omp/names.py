"""The variables and the source line of a directive, from the strings that compilers encode."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePosixPath

from offtrace.tracer.api.omp.constants import MapType
from offtrace.tracer.model.omp.items import Item
from offtrace.tracer.trace.call import Call

_MOTION = MapType.TO | MapType.FROM
_FORTRAN_FILE = re.compile(r"\.f(or|tn|pp|\d\d)?$", re.IGNORECASE)
_REMEMBERED_NAMES = 1 << 12


def place_of(call: Call, items: list[Item]) -> str:
    """Such as "saxpy.c:17 in main"; empty if the program has no debug information."""
    return place_text(*location_of(call, items))


def variable_of(item: Item) -> str | None:
    return _variable_and_file(item)[0]


def file_of(item: Item) -> str | None:
    return _variable_and_file(item)[1]


@lru_cache(_REMEMBERED_NAMES)
def place_text(path: str | None, function: str | None, number: int | None) -> str:
    file = PurePosixPath(path or "").name
    line = f"{file}:{number}" if file else f"line {number}" if number else ""
    return f"{line} in {function}" if function else line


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
    variable, file = (second, first) if first and _is_flangs(first, second) else (first, second)
    return variable or item.declared_name or None, file


def _is_flangs(first: str, second: str | None) -> bool:
    """Flang writes the file first, and Clang the variable."""
    return bool(_FORTRAN_FILE.search(first)) and not re.search("[./]", second or "")


def location_of(call: Call, items: list[Item]) -> tuple[str | None, str | None, int | None]:
    file, function, line = _fields((call.args.get("Loc") or [None])[-1] or None)
    # Flang names no file, and gives its launches no location. The maps and the kernel tell.
    if file in (None, "FIRModule"):
        file = next(filter(None, (_variable_and_file(item)[1] for item in items)), None)
    if not line and (named := re.fullmatch(r"(.+):(\d+)(_\d+)?", call.kernel or "")):
        function, line = named[1], int(named[2])
    return file, function and function.partition(".DIR.OMP.")[0], line  # as Intel outlines it


def groups_in(items: list[Item]) -> Iterator[list[Item]]:
    """The items of each variable: a struct or a descriptor comes in several."""
    group: list[Item] = []
    for item in items:
        is_capture = item.type & MapType.LITERAL and not item.is_value
        if item.type & MapType.ATTACH or is_capture or item.is_hidden:
            continue
        names = {_variable_and_file(each)[0] for each in (*group, item)} - {None}
        only_holds = len(group) == 1 and group[0].parent is None and not group[0].type & _MOTION
        is_fortran = _is_flangs(*(name or "" for name in _fields(item.name)[:2]))
        is_whole = bool(group and group[-1].type & MapType.PTR_AND_OBJ)  # an array's data is last
        joins = only_holds or (is_fortran and len(names) < 2 and not is_whole)
        if group and (item.parent is None or not joins):
            yield group
            group = []
        group.append(item)
    if group:
        yield group


def variable_names(items: list[Item]) -> list[str]:
    """For each item, the variable that it is a part of."""
    groups = list(groups_in(items))
    names = {id(item): name_of_group(group) for group in groups for item in group}
    for parent in {group[0].parent for group in groups}:
        if parent is not None and parent < len(items):  # a struct that holds several variables
            names[id(items[parent])] = _struct_name(items, parent)
    return [names.get(id(item)) or name_of_group([item]) for item in items]


def _struct_name(items: list[Item], position: int) -> str:
    """Compilers may give it the name of one of its members."""
    members = filter(None, (variable_of(item) for item in items if item.parent == position))
    name = variable_of(items[position]) or next(members, f"<{items[position].begin:#x}>")
    return re.sub(r"(%|\.|->)\w+(\[.*\])?$", "", name)


def name_of_group(group: list[Item]) -> str:
    named = (_variable_and_file(item)[0] for item in reversed(group))
    return next(filter(None, named), f"<{'value ' * group[-1].is_value}{group[-1].begin:#x}>")
