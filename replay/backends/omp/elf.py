"""What a device image's symbols say, and the images within a program."""

import io
import struct
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

_EMBEDDED = b"\x10\xff\x10\xad"
_WRITABLE = 1


class Symbol(NamedTuple):
    size: int
    is_constant: bool


def _opened(data: bytes) -> Any:
    from elftools.elf.elffile import ELFFile  # slow to import, and few replays need it

    return ELFFile(io.BytesIO(data))


def is_elf(data: bytes) -> bool:
    return data.startswith(b"\x7fELF")


@cache
def symbols_of(image: bytes) -> dict[str, Symbol]:
    """Those that it defines; none for bitcode or PTX."""
    if not is_elf(image):
        return {}
    elf = _opened(image)
    constant = [
        not section["sh_flags"] & _WRITABLE or section.name.startswith(".data.rel.ro")
        for section in elf.iter_sections()
    ]
    table = elf.get_section_by_name(".dynsym") or elf.get_section_by_name(".symtab")
    return {
        symbol.name: Symbol(symbol["st_size"], constant[symbol["st_shndx"]])
        for symbol in (table.iter_symbols() if table else ())
        if isinstance(symbol["st_shndx"], int) and symbol["st_info"]["bind"] != "STB_LOCAL"
    }


def code_of(image: bytes) -> bytes:
    section = _opened(image).get_section_by_name(".text")
    return bytes(section.data()) if section else image


def images_in(program: bytes) -> Iterator[bytes]:
    """A file that embeds none is taken for an image itself."""
    section = _opened(program).get_section_by_name(".llvm.offloading")
    if not section:
        yield program
        return
    data = section.data()
    start = data.find(_EMBEDDED)
    while start >= 0:
        size, entry = struct.unpack_from("QQ", data, start + 8)
        offset, length = struct.unpack_from("QQ", data, start + entry + 24)
        yield data[start + offset : start + offset + length]
        start = data.find(_EMBEDDED, start + max(size, 1))
