"""The C that stands for the recording's devices, kernels and addresses."""

from collections import defaultdict

import numpy as np

from offtrace.replay.backends.omp.images import Library
from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.backends.shared.c_program import Program
from offtrace.replay.engine.addresses import Span, words_in
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api import notes
from offtrace.tracer.api.omp.notes import PLACEMENT
from offtrace.tracer.model.memory import Memory
from offtrace.tracer.model.omp.table import MapTable, Space
from offtrace.tracer.model.ranges import Range, RangeMap
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import chunks_of

Owner = Memory | int  # a mapping, or an allocation's address


class CAddresses:
    """Gives C expressions as `lowering.Addresses`."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.table = MapTable(on_remove=self.forget)
        self.kernels: dict[int, str] = {}  # variables, by the address of their entry
        self._functions: set[int] = set()  # the host addresses of indirect ones
        self._unlocated: list[int] = []  # those of them that data may point to, on the host plugin
        self._devices: dict[int, str] = {}
        self._windows: dict[Owner, list[Span]] = defaultdict(list)
        # Mappings that the reproducer has no device pointer to yet, by their recorded one.
        self._placed = RangeMap[tuple[Memory, str]]()
        self._places: dict[Owner, Range[tuple[Memory, str]]] = {}

    def device(self, call: Call, recorded: int) -> str:
        if not (note := call.note(PLACEMENT)):
            raise UnreplayableError("the trace does not say where it ran")
        if recorded == note["host"]:
            return "HOST"
        if recorded not in self._devices:
            name = self.program.declare("int", f"offload_device{len(self._devices)}")
            self.program.add(f"{name} = choose_offload_device({len(self._devices)})")
            self._devices[recorded] = name
        self.table.load_globals(Space(call.process, recorded))
        while self._unlocated:
            address = self._unlocated.pop()
            self._look_up(address, address, 0, self.on_host(address), self._devices[recorded])
        return self._devices[recorded]

    def add_functions(self, library: Library) -> None:
        self._functions.update(library.functions)
        self._unlocated += library.functions if library.is_for_host_plugin else []

    def kernel(self, key: int) -> str:
        if key not in self.kernels:
            raise UnreplayableError("the image of its kernel is not in this process's trace")
        return self.kernels[key]

    def on_host(self, address: int, size: int = 0, *, is_touched: bool = True) -> str:
        if address in self._functions:  # the runtime knows those by this address
            return f"(void *){address:#x}"
        return self.program.pointer(address, size)

    def on_device(self, address: int) -> str:
        if not (pointer := self.known(address) if address else "NULL"):
            raise UnreplayableError(f"the device address {address:#x} comes from no recorded call")
        return pointer

    def known(self, address: int) -> str | None:
        return self.program.in_window(address)

    def value(self, value: int) -> str:
        return self.known(value) or f"(void *){c.number(value)}"

    def plus(self, pointer: str, offset: int) -> str:
        return c.plus(pointer, offset)

    def learn(self, owner: Owner, address: int, size: int, pointer: str) -> None:
        """These device addresses of the recording are at `pointer`, until their owner ends."""
        self._windows[owner].append(self.program.open_window(address, size, pointer, stored=True))

    def place(self, mapping: Memory, address: int, device: str) -> None:
        if mapping not in self._places:
            self._places[mapping] = self._placed.add(address, mapping.size, (mapping, device))

    def compare(self, call: Call, note: notes.HostBytes) -> None:
        """A kernel may give the host the device address of a mapping."""
        for chunk in chunks_of(note["data"]) if self._placed else ():
            found = self._placed.pointers_in(words_in(np.frombuffer(chunk, np.uint8)))
            for address, size, (mapping, device) in found.ranges:
                self._placed.remove(self._places.pop(mapping))
                self._look_up(mapping, address, size, self.on_host(mapping.address, size), device)
        self.program.compare(call.id, note)

    def _look_up(self, owner: Owner, address: int, size: int, on_host: str, device: str) -> None:
        name = self.program.new_name("char *", "found_pointer")
        self.program.add(f"{name} = omp_get_mapped_ptr({on_host}, {device})")
        self.learn(owner, address, size, name)

    def forget(self, owner: Owner) -> None:
        if place := self._places.pop(owner, None):
            self._placed.remove(place)
        for span in self._windows.pop(owner, ()):
            self.program.close_window(span)
