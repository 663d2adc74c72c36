"""What the parts of an OpenMP replay share."""

from offtrace.replay.backends.omp import runtime
from offtrace.replay.backends.omp.blocks import DeviceBlock
from offtrace.replay.backends.omp.devices import Numbers
from offtrace.replay.backends.omp.images import Images, Library
from offtrace.replay.backends.omp.memory import DeviceMemory
from offtrace.replay.backends.omp.threads import Threads
from offtrace.replay.engine.addresses import Span
from offtrace.replay.engine.run import Run, UnreplayableError
from offtrace.tracer.api import notes
from offtrace.tracer.api.omp.notes import PLACEMENT, Exposed
from offtrace.tracer.trace.call import Call

_UNRECORDED = "what GPU-aware MPI or a vendor library writes there is not recorded"
_DURING_KERNEL = "what MPI or a library writes there while a kernel runs is not recorded"


class State:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.threads = Threads(run)
        self.runtime = runtime.needed_by(run.trace)
        self.memory = DeviceMemory(run)
        self.images = Images(self.runtime, run.host)
        self.numbers = Numbers(run, self.runtime)
        self.started = False  # until then, any call crashes the runtime
        self.is_capsule = bool(run.trace.facts(notes.CAPSULE))
        self.exposure: str | None = None  # how something outside OpenMP could write to a device
        self._last_exposure = "the program has the device address of a mapping"
        self.overlapped: int | None = None  # the first call that ran alongside another
        self.lost: str | None = None  # how a call first lost a block that it had found
        self.suspected: set[str | None] = set()  # kernels that were given a stray pointer
        self.globals: dict[tuple[int, Library], list[DeviceBlock]] = {}  # by the recorded device
        self._libraries: dict[int, Library] = {}  # by their recorded descriptor

    def device(self, call: Call, recorded: int) -> int:
        """The live number of a device that the call names."""
        note = call.note(PLACEMENT)
        if not note or not self.started:
            raise UnreplayableError("the runtime was started before this process's trace begins")
        live = self.numbers.live(recorded, note["host"])
        for library in self._libraries.values() if 0 <= recorded < note["host"] else ():
            if (recorded, library) not in self.globals:
                self._load(library, recorded, live)
        return live

    def note_address(self, how: str) -> None:
        """The program has a device address from an allocation, or from a kernel's output."""
        if not (self.exposure or self.is_capsule):
            self.exposure = f"{how}, and {_UNRECORDED}"
            self.run.conditions.allow_for(self.exposure)

    def note_exposure(self, call: Call, how: str, block: DeviceBlock, note: Exposed) -> None:
        if call.synthetic:
            return
        self._last_exposure = (
            f"{how} gave the program the device address of {block.name} at call {call.id}"
        )
        if note.get("watched"):
            self.run.conditions.allow_for(f"{self._last_exposure}, and {_DURING_KERNEL}")
        else:
            self.note_unwatched()

    def note_unwatched(self) -> None:
        self.exposure = None
        self.note_address(self._last_exposure)

    def register(self, call: Call, library: Library) -> None:
        self.numbers.choose_images(library)
        self.images.register(library)
        self._libraries[call.args["Desc"]] = library
        self.memory.table.register(call, call.args["Desc"])
        self.started = True

    def unregister(self, call: Call) -> None:
        if not (library := self._libraries.pop(call.args["Desc"], None)):
            return
        self.images.unregister(library)
        self.memory.table.unregister(call, call.args["Desc"])
        self.globals = {key: each for key, each in self.globals.items() if key[1] is not library}
        for address in library.functions:
            if span := self.memory.functions.pop(address, None):
                self.run.host.pointers.remove(span)

    def _load(self, library: Library, device: int, live_device: int) -> None:
        memory = self.memory
        memory.table.load_globals(memory.space(device))
        blocks = (memory.block_at(device, e.address) for e in library.entries if e.is_global)
        self.globals[device, library] = [*filter(None, blocks)]
        for block in self.globals[device, library]:
            block.images = library.images
            memory.make_ambient(block)
        for address in set(library.functions) - memory.functions.keys():
            memory.functions[address] = None
            # Here a kernel that finds the address in memory calls the program's own code, so the
            # image's copy of the function takes its place.
            if library.is_for_host_plugin:
                span = Span(address, 0, self.runtime.look_up(live_device, address))
                memory.functions[address] = span
                self.run.host.pointers.add(span)
