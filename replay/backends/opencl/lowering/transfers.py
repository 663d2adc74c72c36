"""Calls that take host memory or hand it out, lowered by the effects in their table rows."""

from collections import Counter
from typing import Any, NamedTuple

from offtrace.replay.backends.opencl.lowering.completions import Completions
from offtrace.replay.backends.opencl.lowering.executor import Executor, Place
from offtrace.replay.backends.opencl.recorded import (
    ENQUEUES,
    MARKER,
    captured,
    input_of,
    own_note,
    rewritten,
)
from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api import effects, notes
from offtrace.tracer.api.effects import Host, Pointer
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.model.declared import as_list
from offtrace.tracer.model.mappings import Mappings
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace


class _Mapping(NamedTuple):
    place: Place
    window: Any  # through which other transfers reach it


class Transfers:
    def __init__(self, trace: Trace, out: Executor, completions: Completions) -> None:
        self._trace, self._out, self._completions = trace, out, completions
        self._mappings = Mappings[_Mapping]()
        self._windows: dict[int, list[Any]] = {}  # the open ones, by memory object
        self._retained: Counter[int] = Counter()

    def create(self, call: Call) -> None:
        address, note, host = call.args["host_ptr"], own_note(call, notes.INPUT), None
        if self._out.is_svm(address):
            host = self._out.locate(Region(address, 1))
            if note:
                self._completions.load(note)
        elif address:
            in_place = bool(call.args["flags"] & CL["CL_MEM_USE_HOST_PTR"])
            host = self._out.copy(captured(note), writable=in_place)
        self._out.create_memory(call, host)

    def copy(self, effect: effects.Copy, call: Call) -> None:
        source, pointers = None, {}
        if isinstance(effect.source, Host | Pointer):
            if call.synthetic:  # what ordered it behind earlier commands need not be in the trace
                self._out.finish_queues()
            source, start = self._source(call, effect.source)
            name = effect.source.address
            pointers[name] = source.pointer(call.args[name] - start)
        if isinstance(effect.target, Host | Pointer):
            region, name = _target(call, effect.target), effect.target.address
            pointers[name] = self._out.locate(region).pointer(call.args[name] - region.address)
        fills = isinstance(effect.target, Host | Pointer)
        self._completions.submit(call, source, fills=fills, **pointers)

    def _source(self, call: Call, where: Host | Pointer) -> tuple[Place, int]:
        """The place, and the recorded address of its start."""
        out, address = self._out, call.args[where.address]
        if isinstance(where, Pointer) and out.is_svm(address) and not own_note(call, notes.INPUT):
            return out.locate(Region(address, call.args[where.size])), address
        note = input_of(self._trace, call)
        region = Region.of(note)
        if out.is_svm(region.address) or self._completions.busy(region) is not None:
            self._completions.load(note)
            return out.locate(region), region.address
        return out.copy(note, writable=bool(call.note(notes.HELD))), region.address

    def map(self, effect: effects.Map, call: Call) -> None:
        if isinstance(effect.memory, Pointer):
            self._mappings.open(call, _Mapping(self._completions.submit(call), None))
            return
        memory, region = call.args[effect.memory.memory], captured(call.note(notes.MAPPED))
        place = self._completions.submit(call)
        self._mappings.open(call, self._with_window(memory, Region.of(region), place))

    def adopt_mapping(self, process: int, memory: int, recorded: Region, place: Place) -> None:
        """One that a native run has left open."""
        mapping = self._with_window(memory, recorded, place)
        self._mappings.add(process, memory, recorded.address, mapping)

    def _with_window(self, memory: int, recorded: Region, place: Place) -> _Mapping:
        if window := self._out.open_window(recorded, place):
            self._windows.setdefault(memory, []).append(window)
        return _Mapping(place, window)

    def unmap(self, effect: effects.Unmap, call: Call) -> None:
        mapping = self._mappings.close(call)
        if not mapping and effect.memory:
            raise UnreplayableError("its mapping does not exist here")
        place, window = mapping or (self._out.locate(Region(call.args[effect.address], 1)), None)
        if note := own_note(call, notes.INPUT):
            self._completions.load(note, place if mapping else None)
        if window in (windows := self._windows.get(call.args.get(effect.memory, 0), [])):
            windows.remove(window)
            self._out.close_window(window)
        self._completions.submit(call, place, **{effect.address: place.pointer()})

    def count(self, effect: effects.Retain | effects.Release, call: Call) -> None:
        self._out.handlers[call.function](call)
        self.count_reference(call.args[effect.handle], 1 if type(effect) is effects.Retain else -1)

    def count_reference(self, memory: int, change: int) -> None:
        """A mapping that is left open goes with its object, and its addresses may be reused."""
        self._retained[memory] += change
        if self._retained[memory] < 0:
            del self._retained[memory]
            for window in self._windows.pop(memory, ()):
                self._out.close_window(window)

    def free(self, effect: effects.Free, call: Call) -> None:
        known = [self._out.is_svm(each) for each in as_list(call.args[effect.addresses]) if each]
        if call.function not in ENQUEUES:
            if not any(known):
                return
            self._out.finish_queues()  # the program may have known in other ways that they ended
        elif call.args.get(effect.callback):  # the program's function frees them
            call = rewritten(call, MARKER)
        elif not all(known):
            raise UnreplayableError("it frees shared memory that does not exist here")
        self._out.handlers[call.function](call)

    def launch(self, call: Call) -> None:
        """The host can use fine-grained SVM with no call, so a launch carries its contents."""
        for note in call.entry_notes:
            if notes.INPUT.matches(note):
                self._completions.load(note)
        if call.return_notes:
            self._completions.submit(call)
        else:
            self._out.handlers[call.function](call)


def _target(call: Call, where: Host | Pointer) -> Region:
    if isinstance(where, Pointer):
        return Region(call.args[where.address], call.args[where.size])
    if call.duration_ns is None and "size" in call.args:  # it has no notes yet
        return Region(call.args[where.address], call.args["size"])
    note = captured(call.note(notes.PENDING) or own_note(call, notes.OUTPUT))
    return Region.of(note)
