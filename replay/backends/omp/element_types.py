"""Finds what a block holds, from the debug information of the kernels that were given it."""

import io
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from offtrace.replay.backends.omp.blocks import DeviceBlock, Use
from offtrace.replay.backends.omp.state import State
from offtrace.replay.engine.settings import DTYPES
from offtrace.tracer.api.omp.constants import MapType
from offtrace.tracer.model.omp.items import Item
from offtrace.tracer.model.omp.names import variable_of

if TYPE_CHECKING:
    from elftools.dwarf.die import DIE

_STEMS = {0x3: "complex", 0x4: "float", 0x5: "int", 0x6: "int", 0x7: "uint", 0x8: "uint"}
_RECORDS = ("DW_TAG_structure_type", "DW_TAG_class_type")
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type")
_MOST_USES = 16


class Parameter(NamedTuple):
    name: str
    type: tuple[object, ...] | None  # only to be compared


def note_uses(s: State, key: int, items: Sequence[Item], device: int) -> None:
    """Costs little: the debug information is read only if a type is asked for."""
    entry, library = s.images.kernel(key)
    params = [index for index, item in enumerate(items) if item.type & MapType.TARGET_PARAM]
    for index, item in enumerate(items):
        if item.type & (MapType.ATTACH | MapType.PRIVATE) or item.has_mapper:
            continue
        mapped = None if item.is_value else s.memory.block_at(device, item.begin, item.size)
        if block := mapped or s.memory.block_on_device(item.begin):
            root = index if item.parent is None else item.parent
            position = params.index(root) if root in params else -1
            start = item.begin if mapped and item.size else block.start
            block.uses[start] = Use(library.images, entry.name, item, position)


def dtype_of(block: DeviceBlock | None, address: int | None = None) -> str | None:
    """Of the map that began at `address`, or else of the whole block."""
    if not block or block.attached:
        return None
    uses = [block.uses[address]] if address in block.uses else [*block.uses.values()][:_MOST_USES]
    found = set(map(_dtype_in, uses))
    return found.pop() if len(found) == 1 else None


def _dtype_in(use: Use) -> str | None:
    params = _declared(use.images, use.kernel) or []
    root, *members = path_of(variable_of(use.item) or "")
    fitting = [entry for name, entry in params if name == root]
    fitting += [entry for position, (_, entry) in enumerate(params) if position == use.position]
    found = next(iter(fitting), None)
    for member in members:
        found = _children(_innermost(found), "DW_TAG_member").get(member)
    return _scalar(_innermost(found))


def parameters_of(files: Sequence[bytes], kernel: str) -> list[Parameter] | None:
    """From the first of these ELF files that declares them."""
    declared = _declared(files, kernel)
    return None if declared is None else [Parameter(name, _type_of(e)) for name, e in declared]


def _type_of(entry: "DIE") -> tuple[object, ...]:
    """What decides how a parameter's bytes are read. Typedefs and qualifiers do not."""
    pointers = sum(layer.tag in _POINTERS for layer in _layers(entry))
    attributes = inner.attributes if (inner := _innermost(entry)) else {}
    size = attributes["DW_AT_byte_size"].value if "DW_AT_byte_size" in attributes else None
    return pointers, size, "float" in (_scalar(inner) or "")


def _declared(files: Sequence[bytes], kernel: str) -> "list[tuple[str, DIE]] | None":
    for kernels in map(_kernels_in, files):
        # Clang keeps the declared types in a second function.
        found = kernels.get(f"{kernel}_debug__") or kernels.get(kernel)
        if params := [*_named_children(found, "DW_TAG_formal_parameter")]:
            return [(name, entry) for name, entry in params if name != "dyn_ptr"]
    return None


def path_of(expression: str) -> list[str]:
    """The names in `s->rows[i].data[0:n]` or `f%values(1:n)`."""
    while (shorter := re.sub(r"\[[^\[\]]*\]|(?<=\w)\([^()]*\)", "", expression)) != expression:
        expression = shorter
    return re.findall(r"\w+", expression) or [""]


@cache
def _kernels_in(image: bytes) -> "dict[str, DIE]":
    from elftools.common.exceptions import DWARFError, ELFError
    from elftools.elf.elffile import ELFFile

    try:
        info = ELFFile(io.BytesIO(image)).get_dwarf_info(False, follow_links=False)
        units = info.iter_CUs()
        return {
            name: entry
            for unit in units
            for name, entry in _children(unit.get_top_DIE(), "DW_TAG_subprogram").items()
        }
    except (DWARFError, ELFError):  # bitcode, or a vendor's own kind of debug information
        return {}


def _children(parent: "DIE | None", tag: str) -> "dict[str, DIE]":
    return dict(_named_children(parent, tag))


def _named_children(parent: "DIE | None", tag: str) -> "Iterator[tuple[str, DIE]]":
    for child in parent.iter_children() if parent else ():
        if child.tag == tag and "DW_AT_name" in child.attributes:
            yield child.attributes["DW_AT_name"].value.decode(errors="replace"), child


def _layers(entry: "DIE | None") -> "Iterator[DIE]":
    """Its type, then what that is an array of, points to, renames or qualifies, and so on."""
    while entry and "DW_AT_type" in entry.attributes:
        yield (entry := entry.get_DIE_from_attribute("DW_AT_type"))


def _innermost(entry: "DIE | None") -> "DIE | None":
    return [None, *_layers(entry)][-1]


def _scalar(type_: "DIE | None") -> str | None:
    """A complex number, or a struct of one type, counts as its parts."""
    if type_ and type_.tag in _RECORDS:
        members = _children(type_, "DW_TAG_member").values()
        if any(layer.tag in _POINTERS for member in members for layer in _layers(member)):
            return None
        found = {_scalar(_innermost(member)) for member in members if _is_stored(member)}
        return found.pop() if len(found) == 1 else None
    if not type_ or type_.tag != "DW_TAG_base_type":
        return None
    stem = _STEMS.get(type_.attributes["DW_AT_encoding"].value)
    bits = 8 * type_.attributes["DW_AT_byte_size"].value
    dtype = f"float{bits // 2}" if stem == "complex" else f"{stem}{bits}"
    return dtype if dtype in DTYPES else None


def _is_stored(member: "DIE") -> bool:
    """Not a static one."""
    return "DW_AT_declaration" not in member.attributes
