"""Finds the image of a CUDA module that was loaded before the attach. No call gives it back.

The program or the driver usually still has it in memory. Otherwise it may be in a mapped file.
"""

import contextlib
import mmap
import os
import re
import struct
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

from offtrace.tracer.api.cuda import images
from offtrace.tracer.api.cuda.images import DamagedImageError, Elf, Part
from offtrace.tracer.recorder import procfs

_SECONDS = 20  # for each of the two searches, while the program waits
_STEP_BYTES = 32 << 20
_LARGEST_IMAGE_BYTES = 1 << 29
_ELF_HEADER = struct.Struct("<18xH12xQQ6xHHHH2x")
_CUDA_MACHINE = 190
_REGISTER_COUNT = re.compile(rb"\x04\x2f\x08\0(.{4})(.{4})", re.DOTALL)


class Wanted(NamedTuple):
    """A kernel or a variable, and what the driver tells of it. Zero stands for not known."""

    name: str
    kernels: int  # in its module
    registers: int


class _Candidate(NamedTuple):
    part: Part
    kernels: int


_Index = dict[str, list[_Candidate]]


class CodeFinder:
    def __init__(self, pid: int, architecture: int) -> None:
        self._pid, self._architecture = pid, architecture

    def find(self, wanted: Wanted) -> bytes:
        """Empty if it is not found, or if several different kernels have its name."""
        found = self._in_memory.get(wanted.name) or self._in_files.get(wanted.name, [])
        found = [each for each in found if each.kernels == wanted.kernels] or found
        by_code: dict[bytes, bytes] = {}
        for part, _ in found:
            data = part.data()
            if part.is_ptx:
                by_code.setdefault(data, data + b"\0")
            elif (
                _registers(Elf(data), wanted.name) in (0, wanted.registers) or not wanted.registers
            ):
                by_code.setdefault(bytes(Elf(data).kernels().get(wanted.name, b"")), data)
        # A C++ template's instances are the same kernel, however each was compiled.
        is_clear = len(by_code) == 1 or re.match(r"_Z(?!L).*I.*E", wanted.name)
        return next(iter(by_code.values()), b"") if is_clear else b""

    @cached_property
    def _in_memory(self) -> _Index:
        return self._index(_images_in_memory(self._pid))

    @cached_property
    def _in_files(self) -> _Index:
        return self._index(_images_in_files(self._pid))

    def _index(self, found: Iterator[bytes | memoryview]) -> _Index:
        deadline = time.monotonic() + _SECONDS

        def names_in(part: Part) -> tuple[list[str], list[str]]:
            with contextlib.suppress(DamagedImageError):
                if time.monotonic() < deadline:
                    return part.names()
            return [], []

        parts: list[Part] = []
        with contextlib.suppress(OSError):
            for image in found:
                parts += images.parts_for(image, self._architecture)
        index: _Index = defaultdict(list)
        with ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0)))) as pool:
            for part, (kernels, variables) in zip(parts, pool.map(names_in, parts), strict=True):
                for name in (*kernels, *variables):
                    index[name].append(_Candidate(part, len(kernels)))
        return index


def _registers(cubin: Elf, kernel: str) -> int:
    for symbol, count in _REGISTER_COUNT.findall(cubin.section(".nv.info")):
        number = int.from_bytes(symbol, "little")
        if number < len(cubin.symbols) and cubin.symbols[number].name == kernel:
            return int.from_bytes(count, "little")
    return 0


def _size_of_image(header: bytes) -> int:
    """0 if these bytes begin neither a fatbin nor a cubin, whose tables come last."""
    if len(header) < _ELF_HEADER.size or not header.startswith(images.ELF_MAGIC):
        return images.fatbin_size(header)
    machine, segments, sections, *sizes = _ELF_HEADER.unpack_from(header)
    ends = segments + sizes[0] * sizes[1], sections + sizes[2] * sizes[3]
    return int(max(ends)) if machine == _CUDA_MACHINE else 0


def _positions(data: bytes, text: bytes) -> Iterator[int]:
    at = -1
    while (at := data.find(text, at + 1)) >= 0:
        yield at


def _images_in_memory(pid: int) -> Iterator[bytes]:
    deadline = time.monotonic() + _SECONDS / 2
    heaps = [
        m for m in procfs.mappings(pid) if m.permissions == "rw-p" and m.path in ("", "[heap]")
    ]
    # The largest mappings are likely to be the program's data.
    for addresses, *_ in sorted(heaps, key=lambda m: (not m.path, len(m.addresses))):
        for start in addresses[::_STEP_BYTES]:
            if time.monotonic() > deadline:
                return
            with contextlib.suppress(OSError):  # it may have been unmapped
                data = procfs.memory(
                    pid, range(start, min(start + _STEP_BYTES + 64, addresses.stop))
                )
                for magic in (images.ELF_MAGIC, images.FATBIN_MAGIC):
                    for at in _positions(data, magic):
                        if 0 < (size := _size_of_image(data[at : at + 64])) < _LARGEST_IMAGE_BYTES:
                            yield procfs.memory(pid, range(start + at, start + at + size))


def _images_in_files(pid: int) -> Iterator[memoryview]:
    paths = (m.path for m in procfs.mappings(pid) if "x" in m.permissions and m.path[:1] == "/")
    for path in dict.fromkeys(paths):
        try:
            with open(f"/proc/{pid}/root{path}", "rb") as file:
                library = Elf(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)))
        except (OSError, ValueError, DamagedImageError):
            continue
        rest = library.section(".nv_fatbin")
        while start := re.search(re.escape(images.FATBIN_MAGIC), rest):
            rest = rest[start.start() :]
            if size := images.fatbin_size(rest):
                yield rest[:size]
            rest = rest[size or 1 :]
