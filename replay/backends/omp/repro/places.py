"""The C that stands for the recording's devices, kernels and device addresses."""

from offtrace.replay.backends.omp.images import Library
from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.backends.shared.c_program import Program, pointed_to
from offtrace.replay.engine.addresses import AddressMap, Span
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.trace.call import Call, Note


class Places:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.kernels: dict[int, str] = {}  # variables, by the address of their entry
        self.functions: set[int] = set()  # the host addresses of indirect ones
        self._unlocated: list[int] = []  # those of them that data may point to, on the host plugin
        self._devices: dict[int, str] = {}
        self._windows: dict[Span, int] = {}  # the address that frees each
        self._placed: dict[Span, str] = {}  # device address, size and host address; and the device

    def device(self, call: Call, recorded: int | None = None) -> str:
        if not (note := call.note("placement")):
            raise UnreplayableError("the trace does not say where it ran")
        recorded = note["device"] if recorded is None else recorded
        if recorded == note["host"]:
            return "HOST"
        if recorded not in self._devices:
            name = self.program.declare("int", f"offload_device{len(self._devices)}")
            self.program.add(f"{name} = choose_offload_device({len(self._devices)})")
            self._devices[recorded] = name
        while self._unlocated:
            address, name = self._unlocated.pop(), self.program.new_name("char *", "function")
            found = f"omp_get_mapped_ptr((void *){address:#x}, {self._devices[recorded]})"
            self.program.add(f"{name} = {found}")
            self.learn(address, 0, name, address)
        return self._devices[recorded]

    def add_functions(self, library: Library) -> None:
        self.functions.update(library.functions)
        self._unlocated += library.functions if library.is_for_host_plugin else []

    def kernel(self, key: int) -> str:
        if key not in self.kernels:
            raise UnreplayableError("the image of its kernel is not in this process's trace")
        return self.kernels[key]

    def on_device(self, address: int) -> str:
        if not (pointer := self.program.in_window(address) if address else "NULL"):
            raise UnreplayableError(f"the device address {address:#x} comes from no recorded call")
        return pointer

    def value(self, value: int) -> str:
        """Nothing marks a device address that is passed by value."""
        return self.program.in_window(value) or f"(void *){c.number(value)}"

    def learn(self, address: int, size: int, pointer: str, owner: int) -> None:
        """`owner` is the host address of a mapped block, or else the allocation's own."""
        self._windows[self.program.open_window(address, size, pointer, stored=True)] = owner

    def place(self, note: Note, size: int, device: str) -> None:
        self._placed[Span(note["address"], size, note["host"])] = device

    def compare(self, call: Call, note: Note) -> None:
        """A kernel may hand the host the device address of a mapped block."""
        for span in pointed_to(AddressMap(self._placed), note["data"]):
            name = self.program.new_name("char *", "found_pointer")
            on_host = self.program.pointer(span.live, span.size)
            self.program.add(f"{name} = omp_get_mapped_ptr({on_host}, {self._placed.pop(span)})")
            self.learn(span.recorded, span.size, name, span.live)
        self.program.compare(call.id, note)

    def forget(self, start: int, size: int = 1) -> None:
        end = start + max(size, 1)
        self._placed = {
            span: device
            for span, device in self._placed.items()
            if not start - span.size < span.live < end
        }
        for span, owner in list(self._windows.items()):
            if owner < end and start < owner + max(span.size, 1):
                del self._windows[span]
                self.program.close_window(span)
