"""Registers a trace's device images, with their entries rebuilt."""

import ctypes
import struct
from dataclasses import dataclass, field
from typing import NamedTuple

from offtrace.replay.backends.omp.runtime import Runtime
from offtrace.replay.engine.host_memory import HostMemory
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.omp.constants import EntryFlag
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call

OLD_LAYOUT = 32


class Entry(NamedTuple):
    address: int
    name: str
    size: int
    flags: int
    data: int
    kind: int
    auxiliary: int

    @property
    def is_global(self) -> bool:
        """Otherwise its address is never followed, and is kept: kernels may compare it."""
        return bool(self.size) and not self.flags & (EntryFlag.INDIRECT | EntryFlag.REQUIRES)


@dataclass(eq=False)
class Library:
    entries: list[Entry]
    images: list[bytes]
    targets: list[str]
    call: int  # that registers it
    descriptor: int = 0
    _kept: list[object] = field(default_factory=list)

    @property
    def is_for_host_plugin(self) -> bool:
        return all("host plugin" in target for target in self.targets)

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
        self.libraries: dict[int, Library] = {}  # by their recorded descriptor
        self._unregistered: list[Library] = []  # older runtimes go on reading them
        self._kernels: dict[int, tuple[Entry, Library]] = {}

    def register(self, call: Call) -> Library:
        note = call.note("images")
        if not note:
            raise OfftraceError(
                f"call {call.id} registers offload entries of a layout that offtrace does not "
                "know, so nothing can be replayed; it knows those of LLVM 16 to 22"
            )
        entries = [Entry(*row) for row in note["entries"]]
        library = Library(entries, [*map(bytes, note["images"])], note["targets"], call.id)
        packed = b"".join(self._packed(entry, library, note["layout"]) for entry in library.entries)
        table = library.span(packed)
        images = b"".join(struct.pack("4Q", *library.span(i), *table) for i in library.images)
        descriptor = struct.pack("i3Q", len(library.images), library.keep(images), *table)
        library.descriptor = library.keep(descriptor)
        self._runtime["__tgt_register_lib"](library.descriptor)
        self.libraries[call.args["Desc"]] = library
        self._kernels |= {e.address: (e, library) for e in library.entries if not e.size}
        return library

    def _packed(self, entry: Entry, library: Library, layout: int) -> bytes:
        address = self._host.shadow(entry.address, entry.size) if entry.is_global else entry.address
        name = library.keep(entry.name.encode(errors="surrogateescape"))
        if layout == OLD_LAYOUT:
            return struct.pack("3Q2I", address, name, entry.size, entry.flags, entry.data)
        head = struct.pack("Q2HI", 0, 1, entry.kind, entry.flags)
        return head + struct.pack("5Q", address, name, entry.size, entry.data, entry.auxiliary)

    def unregister(self, call: Call) -> Library | None:
        if library := self.libraries.pop(call.args["Desc"], None):
            self._runtime["__tgt_unregister_lib"](library.descriptor)
            self._unregistered.append(library)
            self._kernels = {key: at for key, at in self._kernels.items() if at[1] is not library}
        return library

    def kernel(self, key: int) -> tuple[Entry, Library]:
        if key not in self._kernels:
            raise UnreplayableError("the image of its kernel is not in this process's trace")
        return self._kernels[key]
