"""Reads CUDA's images: fatbins, cubins and PTX."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

ELF_MAGIC, FATBIN_MAGIC = b"\x7fELF", b"\x50\xed\x55\xba"
_FATBIN_HEADER = struct.Struct("<4sHHQ")
_PART_HEADER = struct.Struct("<H2xIQI8xI8xQ8xQ")
_SECTION_HEADER = struct.Struct("<IIQ8xQQII16x")
_SYMBOL = struct.Struct("<IBxHQQ")
_PTX, _CUBIN = 1, 2
_LZ4, _ZSTD = 0x2000, 0x8000
_SYMTAB, _RELA, _NOBITS, _REL = 2, 4, 8, 9
_OBJECT, _FUNCTION, _CUDA_OBJECT = 1, 2, 13
_VARIABLE_SECTIONS = (".nv.global", ".nv.global.init", ".nv.constant3")
# Constants without any state, of which NVIDIA's headers put dozens in each module.
_EMPTY_OBJECT = re.compile(r"_ZN\d+_INTERNAL_\w+(4cuda3std|6thrust|4cute|3cub)")
_PTX_VARIABLE = re.compile(
    rb"(?m)^(?:\.visible |\.weak )?\.(?:global|const) [^;=\n]*?\s(\w+)(?:\[\d*\])?\s*[;=]"
)
_PTX_KERNEL = re.compile(rb"\.entry\s+([\w$]+)")


class DamagedImageError(Exception):
    pass


class Section(NamedTuple):
    name: str
    type: int
    data: memoryview
    link: int
    info: int


class Symbol(NamedTuple):
    name: str
    type: int
    section: int
    offset: int
    size: int


def _text_at(table: bytes, offset: int) -> str:
    return table[offset : table.find(0, offset)].decode(errors="replace")


class Elf:
    """A cubin, or a host's library. pyelftools would take seconds for a framework's cubins."""

    def __init__(self, data: bytes | memoryview) -> None:
        view = memoryview(data)
        try:
            start, count, names = struct.unpack_from("<40xQ12xHH", view)
            table = view[start : start + count * _SECTION_HEADER.size]
            headers = list(_SECTION_HEADER.iter_unpack(table))
            strings = bytes(view[headers[names][3] :][: headers[names][4]])
        except (struct.error, IndexError):
            raise DamagedImageError from None
        self.sections = [
            Section(_text_at(strings, name), type_, view[at:][: size * (type_ != _NOBITS)], *links)
            for name, type_, _, at, size, *links in headers
        ]

    def section(self, name: str) -> memoryview:
        return next((each.data for each in self.sections if each.name == name), memoryview(b""))

    @cached_property
    def symbols(self) -> list[Symbol]:
        if not (table := next((each for each in self.sections if each.type == _SYMTAB), None)):
            return []
        try:
            names = bytes(self.sections[table.link].data)
            rows = list(_SYMBOL.iter_unpack(table.data))
        except (struct.error, IndexError):
            raise DamagedImageError from None
        return [Symbol(_text_at(names, name), info & 15, *rest) for name, info, *rest in rows]

    def _defined(self, *types: int) -> Iterator[Symbol]:
        is_defined = range(1, len(self.sections))
        return (each for each in self.symbols if each.type in types and each.section in is_defined)

    def kernels(self) -> dict[str, memoryview]:
        """Each one's instructions, with those of the functions that it calls."""
        found = (each for each in self._defined(_FUNCTION) if not each.name.startswith("$"))
        return {each.name: self.sections[each.section].data for each in found}

    def _relocations(self) -> Iterator[tuple[int, int, int]]:
        """The section and the offset that each one changes, and the number of its symbol."""
        for section in self.sections:
            if section.type in (_REL, _RELA) and "debug" not in section.name:
                form = "<Q4xI" + "8x" * (section.type == _RELA)
                for offset, symbol in struct.iter_unpack(form, section.data):
                    yield section.info, offset, symbol

    def variables(self) -> Iterator[str]:
        """Those that code can use. One that starts out as a pointer is the loader's to fill in."""
        try:
            relocations = list(self._relocations())
        except struct.error:
            raise DamagedImageError from None
        used = {self.symbols[symbol] for *_, symbol in relocations if symbol < len(self.symbols)}
        for each in self._defined(_OBJECT, _CUDA_OBJECT):
            section = self.sections[each.section].name
            if section not in _VARIABLE_SECTIONS or each.name.startswith(("$", "__unnamed_")):
                continue
            if each.size == 1 and _EMPTY_OBJECT.match(each.name):
                continue
            is_pointer = any(
                changed == each.section and 0 <= offset - each.offset < each.size
                for changed, offset, _ in relocations
            )
            if (each in used or "constant" in section) and not is_pointer:
                yield each.name


@dataclass(frozen=True)
class Part:
    """The code for one kind of GPU."""

    is_ptx: bool
    architecture: int  # 90 for sm_90; 0 outside a fatbin
    packed: memoryview
    flags: int = 0
    size: int = 0

    def data(self) -> bytes:
        import zstandard

        try:
            if self.flags & _ZSTD:
                return zstandard.decompress(self.packed, self.size)
            if self.flags & _LZ4:
                import lz4.block  # type: ignore[import-untyped]

                try:
                    return bytes(lz4.block.decompress(self.packed, self.size))
                except lz4.block.LZ4BlockError:
                    raise DamagedImageError from None
        except zstandard.ZstdError:
            raise DamagedImageError from None
        return bytes(self.packed)

    def names(self) -> tuple[list[str], list[str]]:
        """Those of its kernels, and of its variables."""
        data = self.data()
        if not self.is_ptx:
            return list((cubin := Elf(data)).kernels()), list(cubin.variables())
        kernels, variables = (each.findall(data) for each in (_PTX_KERNEL, _PTX_VARIABLE))
        return [name.decode() for name in kernels], [name.decode() for name in variables]


def fatbin_size(header: bytes | memoryview) -> int:
    """0 if these bytes begin no fatbin."""
    if len(header) < _FATBIN_HEADER.size:
        return 0
    magic, *form, size = _FATBIN_HEADER.unpack_from(header)
    return int(_FATBIN_HEADER.size + size) if (magic, form) == (FATBIN_MAGIC, [1, 16]) else 0


def parts_of(image: bytes | memoryview) -> Iterator[Part]:
    view = memoryview(image)
    if not (end := min(fatbin_size(view), len(view))):
        yield Part(view[:4] != ELF_MAGIC, 0, view)
    at = _FATBIN_HEADER.size
    while at + _PART_HEADER.size <= end:
        kind, header, room, packed, architecture, flags, size = _PART_HEADER.unpack_from(view, at)
        if header < _PART_HEADER.size:
            return
        if kind in (_PTX, _CUBIN):
            yield Part(
                kind == _PTX, architecture, view[at + header :][: packed or room], flags, size
            )
        at += header + room


def parts_for(image: bytes | memoryview, architecture: int) -> list[Part]:
    """Those that the driver would choose from for this GPU: the nearest cubins, or else PTX."""

    def fits(part: Part) -> bool:
        is_family = part.is_ptx or part.architecture // 10 in (0, architecture // 10)
        return is_family and part.architecture <= architecture

    def rank(part: Part) -> tuple[bool, int]:
        return not part.is_ptx, part.architecture

    usable = list(filter(fits, parts_of(image)))
    best = max(map(rank, usable), default=None)
    return [part for part in usable if rank(part) == best]


def variables_in(image: bytes | memoryview, architecture: int) -> list[str]:
    """The `__device__`, `__managed__` and `__constant__` variables that its kernels can use."""
    names = (name for part in parts_for(image, architecture) for name in part.names()[1])
    return list(dict.fromkeys(names))
