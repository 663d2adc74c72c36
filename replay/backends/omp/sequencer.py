"""Decides when each OpenMP call is issued, in a replay and in a reproducer alike.

All run on one thread, in their blocking form. A call gets its inputs where it was entered and is
issued where it returned, so calls that shared a mapping while they overlapped still share its data.
"""

from abc import ABC, abstractmethod

from offtrace.replay.backends.omp.images import Library
from offtrace.replay.backends.omp.lowering import MapCall
from offtrace.replay.backends.omp.runtime import unknown_layout
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api import notes
from offtrace.tracer.api.effects import Allocate, Copy, Expose, Free, Register
from offtrace.tracer.api.omp import directives, routines
from offtrace.tracer.api.omp.constants import USES_HOST_MEMORY
from offtrace.tracer.api.omp.notes import PLACEMENT, UNIFIED
from offtrace.tracer.model.declared import functions_with
from offtrace.tracer.model.omp.items import KINDS, device_of
from offtrace.tracer.trace.call import ENTERS, RETURNS, Annotation, Call

_ROUTINES = {f.name for f in routines.FUNCTIONS if f.does or f.role not in ("query", "layer")}
_LIFE_CYCLE = {f.name for f in directives.FUNCTIONS if not f.params}
_REGISTERS, _COPIES, _FREES = functions_with(Register), functions_with(Copy), functions_with(Free)
_GIVE_ADDRESSES = functions_with(Allocate).keys() | functions_with(Expose).keys()


class Sequencer(ABC):
    has_host_memory = False  # whether it can give a kernel the host memory that it uses in place

    def __init__(self) -> None:
        self.due: dict[Call, MapCall | None] = {}  # the calls that have been entered
        self._by_thread: dict[int, MapCall] = {}
        self._uses_host_memory = False

    @abstractmethod
    def skip(self, call: Call, why: str, *, taints: bool) -> None: ...

    @abstractmethod
    def prepare(self, call: Call, maps: MapCall | None) -> None:
        """The call is entered, and not yet in `due`."""

    @abstractmethod
    def load(self, note: notes.HostBytes) -> None: ...

    @abstractmethod
    def issue_maps(self, maps: MapCall) -> None: ...

    @abstractmethod
    def issue_routine(self, call: Call) -> None: ...

    @abstractmethod
    def issue_life_cycle(self, call: Call) -> None:
        """One that starts or stops the runtime, or tells it the program's requirements."""

    @abstractmethod
    def register(self, call: Call, library: Library) -> None: ...

    @abstractmethod
    def unregister(self, call: Call) -> None: ...

    def step(self, step: int, call: Call) -> None:
        if call.inner:  # the maps that a mapper pushes have their inputs here
            if step & ENTERS and call.entry_notes and call.tid in self._by_thread:
                self.load_inputs(call, self._by_thread[call.tid])
            return
        if step & ENTERS:
            self._enter(call)
        if step & RETURNS and call in self.due:
            self._issue(call)

    def annotation(self, annotation: Annotation) -> None:  # noqa: B027 (OpenMP has none)
        pass

    def finish(self) -> None:
        """Issues the calls that never returned in the recording."""
        for call in [call for call in self.due if call.duration_ns is None]:
            try:
                self._issue(call)
            except UnreplayableError as error:
                self.skip(call, str(error), taints=True)

    def _enter(self, call: Call) -> None:
        name = call.function
        if call.entry_notes and (missing := call.note(notes.MISSING)):
            self.skip(call, missing["text"], taints=False)
        elif name in KINDS:
            self._enter_directive(call)
        elif name in _ROUTINES and _does_something(call):
            self._make_due(call, None)
            if name in _FREES:  # another thread may be given the address before this returns
                self._issue(call)
        elif name in _REGISTERS and _REGISTERS[name].adds:
            self._uses_host_memory |= (library := Library.of(call)).uses_host_memory
            self.register(call, library)
        elif name in _REGISTERS:
            self.finish()
            self.unregister(call)
        elif name in _LIFE_CYCLE or name == directives.REQUIRES:
            self._uses_host_memory |= bool(call.args.get("Flags", 0) & USES_HOST_MEMORY)
            self.issue_life_cycle(call)

    def _enter_directive(self, call: Call) -> None:
        if not call.note(PLACEMENT):
            raise unknown_layout(call, "launch arguments")
        is_launch = KINDS[call.function] == "launch"
        if call.status or device_of(call) is None:
            if is_launch:
                self.skip(call, f"kernel {call.kernel} fell back to the host", taints=False)
        elif is_launch and self._uses_host_memory and not call.note(UNIFIED):
            raise UnreplayableError("its kernel may use any host memory, which the trace lacks")
        elif not self.has_host_memory and any(note["ranges"] for note in call.notes(UNIFIED)):
            raise UnreplayableError("its kernel uses host memory in place; `extract` it first")
        else:
            self._make_due(call, MapCall(call))

    def _make_due(self, call: Call, maps: MapCall | None) -> None:
        self.prepare(call, maps)
        self.load_inputs(call, maps)
        self.due[call] = maps
        if maps:
            self._by_thread[call.tid] = maps

    def load_inputs(self, call: Call, owner: MapCall | None) -> None:
        for note in call.notes(notes.INPUT):
            self.load(note)
            if owner:
                owner.inputs[note["address"]] = note["data"]

    def _issue(self, call: Call) -> None:
        if maps := self.due.pop(call):
            self._by_thread.pop(call.tid, None)
            self.issue_maps(maps)
        else:
            self.issue_routine(call)


def _does_something(routine: Call) -> bool:
    """With the host's device number, a routine works on the program's own memory."""
    if routine.function not in _COPIES:
        gave_nothing = routine.function in _GIVE_ADDRESSES and not routine.result
        return not gave_nothing and (device_of(routine) is not None or not routine.note(PLACEMENT))
    placement = routine.note(PLACEMENT)
    if routine.note(notes.OUTPUT) or not placement:
        return True
    is_to_host = routine.args["DstDevice"] == placement["host"]
    if is_to_host and routine.duration_ns is None:
        raise UnreplayableError("it never returned, so what it would write is not known")
    return bool(routine.args["Dst"]) and not is_to_host
