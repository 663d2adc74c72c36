"""Registers a trace's device images, with their entries rebuilt."""

import ctypes
import struct
from dataclasses import dataclass, field
from typing import Self

from offtrace.replay.backends.omp.runtime import Runtime, unknown_layout
from offtrace.replay.engine.host_memory import HostMemory
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.omp.constants import USES_HOST_MEMORY, EntryFlag
from offtrace.tracer.api.omp.notes import IMAGES
from offtrace.tracer.model.omp.entries import Entry, entries_of
from offtrace.tracer.trace.call import Call

_OLD_LAYOUT = 32  # the size of an entry up to LLVM 19


def is_host_plugin(target: str) -> bool:
    return "host plugin" in target


@dataclass(eq=False)
class Library:
    entries: list[Entry]
    images: list[bytes]
    targets: list[str]
    call: int  # that registers it
    has_old_layout: bool
    descriptor: int = 0
    _kept: list[object] = field(default_factory=list)

    @classmethod
    def of(cls, call: Call) -> Self:
        if not (note := call.note(IMAGES)):
            raise unknown_layout(call, "offload entries")
        images = [*map(bytes, note["images"])]
        return cls(
            entries_of(call), images, note["targets"], call.id, note["layout"] == _OLD_LAYOUT
        )

    @property
    def uses_host_memory(self) -> bool:
        required = (each.data for each in self.entries if each.flags & EntryFlag.REQUIRES)
        return any(bits & USES_HOST_MEMORY for bits in required)

    @property
    def functions(self) -> list[int]:
        """The host addresses of its `declare target indirect` functions."""
        return [each.address for each in self.entries if each.flags & EntryFlag.INDIRECT]

    @property
    def is_for_host_plugin(self) -> bool:
        return all(map(is_host_plugin, self.targets))

    def keep(self, data: bytes) -> int:
        """The address of a copy, ended by a NUL, that lasts as long as the library."""
        self._kept.append(copy := ctypes.create_string_buffer(data))
        return ctypes.addressof(copy)

    def span(self, data: bytes) -> tuple[int, int]:
        start = self.keep(data)
        return start, start + len(data)


class Images:
    def __init__(self, runtime: Runtime, host: HostMemory) -> None:
        self._runtime, self._host = runtime, host
        self._libraries: list[Library] = []  # older runtimes read them even once unregistered
        self._kernels: dict[int, tuple[Entry, Library]] = {}

    def register(self, library: Library) -> None:
        packed = b"".join(self._packed(entry, library) for entry in library.entries)
        table = library.span(packed)
        images = b"".join(struct.pack("4Q", *library.span(i), *table) for i in library.images)
        descriptor = struct.pack("i3Q", len(library.images), library.keep(images), *table)
        library.descriptor = library.keep(descriptor)
        self._runtime["__tgt_register_lib"](library.descriptor)
        self._libraries.append(library)
        self._kernels |= {e.address: (e, library) for e in library.entries if not e.size}

    def _packed(self, entry: Entry, library: Library) -> bytes:
        address = self._host.shadow(entry.address, entry.size) if entry.is_global else entry.address
        name = library.keep(entry.name.encode(errors="surrogateescape"))
        if library.has_old_layout:
            return struct.pack("3Q2I", address, name, entry.size, entry.flags, entry.data)
        head = struct.pack("Q2HI", 0, 1, entry.kind, entry.flags)
        return head + struct.pack("5Q", address, name, entry.size, entry.data, entry.auxiliary)

    def unregister(self, library: Library) -> None:
        self._runtime["__tgt_unregister_lib"](library.descriptor)
        self._kernels = {key: at for key, at in self._kernels.items() if at[1] is not library}

    def kernel(self, key: int) -> tuple[Entry, Library]:
        if key not in self._kernels:
            raise UnreplayableError("the image of its kernel is not in this process's trace")
        return self._kernels[key]
