"""Finds what a block holds, from the debug information of the kernels that were given it."""

import io
import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from offtrace.replay.backends.omp.blocks import DeviceBlock, Use
from offtrace.replay.backends.omp.state import State
from offtrace.replay.engine.pixels import Subscripts
from offtrace.tracer.api.omp.constants import MapType
from offtrace.tracer.model.omp.dwarf import (
    POINTERS,
    children,
    innermost,
    layers,
    member_of,
    named_children,
    path_of,
    scalar,
)
from offtrace.tracer.model.omp.items import Item
from offtrace.tracer.model.omp.names import variable_of

if TYPE_CHECKING:
    from elftools.dwarf.die import DIE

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
    if block.array and block.array.dtype and block.array.bounds:
        return block.array.dtype
    uses = [block.uses[address]] if address in block.uses else [*block.uses.values()][:_MOST_USES]
    found = set(map(_dtype_in, uses))
    if not found - {None} and block.array and len(block.uses) <= 1:
        return block.array.dtype
    return found.pop() if len(found) == 1 else None


def subscripts_of(block: DeviceBlock | None, address: int) -> Subscripts | None:
    """For its bytes from this address on, if it holds a Fortran array."""
    if not (block and block.array and block.array.bounds):
        return None
    return Subscripts(re.sub(r"\([^()]*\)$", "", block.name), block.array, address)


def _dtype_in(use: Use) -> str | None:
    if use.item.array and use.item.array.dtype and not use.item.is_value:
        return use.item.array.dtype
    return _declared_dtype(tuple(use.images), use.kernel, variable_of(use.item) or "", use.position)


@cache
def _declared_dtype(images: Sequence[bytes], kernel: str, variable: str, at: int) -> str | None:
    params = _declared(images, kernel) or []
    root, *members = path_of(variable)
    fitting = [entry for name, entry in params if name == root]
    fitting += [entry for position, (_, entry) in enumerate(params) if position == at]
    return scalar(innermost(member_of(next(iter(fitting), None), members)))


def parameters_of(files: Sequence[bytes], kernel: str) -> list[Parameter] | None:
    """From the first of these ELF files that declares them."""
    declared = _declared(files, kernel)
    return None if declared is None else [Parameter(name, _type_of(e)) for name, e in declared]


def _type_of(entry: "DIE") -> tuple[object, ...]:
    """What decides how a parameter's bytes are read. Typedefs and qualifiers do not."""
    pointers = sum(layer.tag in POINTERS for layer in layers(entry))
    attributes = inner.attributes if (inner := innermost(entry)) else {}
    size = attributes["DW_AT_byte_size"].value if "DW_AT_byte_size" in attributes else None
    return pointers, size, "float" in (scalar(inner) or "")


def _declared(files: Sequence[bytes], kernel: str) -> "list[tuple[str, DIE]] | None":
    for kernels in map(_kernels_in, files):
        # Clang keeps the declared types in a second function.
        found = kernels.get(f"{kernel}_debug__") or kernels.get(kernel)
        if params := [*named_children(found, "DW_TAG_formal_parameter")]:
            return [(name, entry) for name, entry in params if name != "dyn_ptr"]
    return None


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
            for name, entry in children(unit.get_top_DIE(), "DW_TAG_subprogram").items()
        }
    except (DWARFError, ELFError):  # bitcode, or a vendor's own kind of debug information
        return {}
