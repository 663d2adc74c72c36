"""What the parts of an OpenMP replay share."""

from offtrace.replay.backends.omp import runtime
from offtrace.replay.backends.omp.blocks import Block
from offtrace.replay.backends.omp.devices import Numbers
from offtrace.replay.backends.omp.images import Images, Library
from offtrace.replay.backends.omp.memory import Memory
from offtrace.replay.backends.omp.threads import Threads
from offtrace.replay.engine.addresses import Span
from offtrace.replay.engine.run import Run, UnreplayableError
from offtrace.tracer.trace.call import Call


class State:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.threads = Threads(run)
        self.runtime = runtime.needed_by(run.trace)
        self.memory = Memory(run)
        self.images = Images(self.runtime, run.host)
        self.numbers = Numbers(run, self.runtime)
        self.started = False  # until then, any call crashes the runtime
        self.is_capsule = bool(run.trace.facts("capsule"))
        self.unified_memory = False
        self.exposure: str | None = None  # how the program last got a device address
        self.overlapped: int | None = None  # the first call that ran alongside another
        self.lost: str | None = None  # how a call first lost a block that it had found
        self.suspected: set[str | None] = set()  # kernels that were given a stray pointer
        self.globals: dict[tuple[int, Library], list[Block]] = {}  # by the recorded device

    def device(self, call: Call, recorded: int | None = None) -> int:
        """The live number of the call's device, or of another that it names."""
        note = call.note("placement")
        if not note or not self.started:
            raise UnreplayableError("the runtime was started before this process's trace begins")
        recorded = note["device"] if recorded is None else recorded
        live = self.numbers.live(recorded, note["host"])
        if recorded != note["host"]:
            self._map_globals(recorded, live)
        return live

    def _map_globals(self, device: int, live_device: int) -> None:
        for library in self.images.libraries.values():
            if (device, library) not in self.globals:
                entries = (entry for entry in library.entries if entry.is_global)
                blocks = [Block(e.address, e.size, e.name, device) for e in entries]
                self.globals[device, library] = blocks
                self.unified_memory |= library.uses_host_memory
                for block in blocks:
                    self.memory.map(block)
                for address in set(library.functions) - self.memory.functions.keys():
                    self._add_function(library, address, live_device)

    def _add_function(self, library: Library, address: int, live_device: int) -> None:
        """On the host plugin, a kernel that finds its address in memory calls the program's code.

        The image's copy of the function takes its place.
        """
        self.memory.functions[address] = None
        if library.is_for_host_plugin:
            span = Span(address, 0, self.runtime.look_up(live_device, address))
            self.memory.functions[address] = span
            self.run.host.pointers.add(span)

    def forget_globals(self, library: Library) -> None:
        for address in library.functions:
            if span := self.memory.functions.pop(address, None):
                self.run.host.pointers.remove(span)
        for device, owner in list(self.globals):
            for block in self.globals.pop((device, owner)) if owner is library else ():
                if self.memory.block_at(device, block.start) is block:
                    self.memory.drop(block)
