"""Applies the effects that the tables declare. Each API adds code for its odd calls."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from offtrace.tracer.api import effects as declared
from offtrace.tracer.api import notes
from offtrace.tracer.model.ambient import Ambient
from offtrace.tracer.model.declared import as_list, functions_with
from offtrace.tracer.model.effects import (
    FROM_DEVICE,
    ON_DEVICE,
    TO_DEVICE,
    Allocated,
    Effect,
    Freed,
    Runs,
    Transfer,
)
from offtrace.tracer.model.memory import Blocks, Device, Memory, Objects, Section
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Data, Omitted
from offtrace.tracer.trace.reader import Trace

# It takes a call and one of its declarations, and changes the state as its result is iterated.
Handler = Callable[[Call, Any], Iterable[Effect]]

_ENQUEUES = functions_with(declared.Enqueue)
_MAY_BE_HOST = declared.Host, declared.Pointer, declared.Volume


class ApiModel:
    """The state of one API. By itself it follows memory that calls name by address."""

    noun = "block"  # for the names of those allocations
    # If so, ask `ambient` what else a launch can reach. Otherwise a launch lists that too, but may
    # leave out memory that only launches have used.
    with_repeats = True
    frees_at_exit = False  # if so, programs rightly leave their objects to the driver

    def __init__(self, trace: Trace, *, with_launches: bool) -> None:
        self.trace, self.with_launches = trace, with_launches
        self.objects, self.ambient = Objects(), Ambient()
        self.blocks = Blocks(self.noun, self.ambient.remove)

    def handler(self, effect: declared.Effect) -> Handler | None:
        """None if the effect changes nothing that this model follows."""
        handlers: dict[type, Handler] = {
            declared.Allocate: self.allocate,
            declared.Free: self.free,
            declared.Copy: self.copy,
            declared.Fill: self.copy,
        }
        return handlers.get(type(effect))

    def space(self, call: Call, device: str) -> Hashable:
        """The address space of the device that this parameter names; None for the host's."""
        return call.process

    def device(self, call: Call, parameter: str) -> Device:
        return Device("device", "device")

    def allocate(self, call: Call, effect: declared.Allocate) -> Iterator[Allocated]:
        if call.result and (space := self.space(call, effect.device)) is not None:
            device = self.device(call, effect.device or effect.context)
            memory = self.blocks.add(space, call.result, call.args[effect.size], device)
            memory.hidden_uses = effect.shared
            yield Allocated(call, memory)

    def free(self, call: Call, effect: declared.Free) -> Iterator[Freed]:
        space = self.space(call, effect.device)
        for address in (
            [] if call.args.get(effect.callback) else as_list(call.args[effect.addresses])
        ):
            if memory := self.blocks.find(space, address):
                self.blocks.remove(space, memory)
                yield Freed(call, memory)

    def section(self, call: Call, where: declared.Location) -> Section | None:
        """None for the host's memory, and for an object that no recorded call made."""
        args = call.args
        if isinstance(where, declared.Span):
            memory = self.objects.get(args[where.memory])
            size = args.get(where.size, 0)
            return Section.span(memory, args[where.offset], size) if memory else None
        if isinstance(where, declared.Pointer):
            size, frame = args[where.size], None
        elif isinstance(where, declared.Volume):
            # Where its rows lie is not worked out, so it gets a frame of its own.
            size, frame = args[where.element_size] * math.prod(args[where.extents] or ()), call.id
        else:
            return None
        address, space = _address(call, where), self.space(call, where.device)
        if space is None or not address:
            return None
        memory = self.blocks.find(space, address)
        if not memory and where.device:
            device = self.device(call, where.device)
            memory = Memory(0, hex(address), size, device, address=address, hidden_uses=True)
        return Section.span(memory, address - memory.address, size, frame) if memory else None

    def copy(self, call: Call, effect: declared.Copy | declared.Fill) -> Iterable[Transfer]:
        origin = effect.source if isinstance(effect, declared.Copy) else None
        source = (
            self.section(call, origin) if origin and type(origin) is not declared.Host else None
        )
        target = None if type(effect.target) is declared.Host else self.section(call, effect.target)
        if source and target and source.size != target.size:  # one has no size of its own
            size = max(source.size, target.size)
            source, target = (_sized(each, size) for each in (source, target))
        enqueue = _ENQUEUES.get(call.function)
        waited = call.duration_ns if not enqueue or call.args.get(enqueue.blocking) else None
        if target and origin and not source and isinstance(origin, _MAY_BE_HOST):
            address = _address(call, origin)
            # A held write reads its source only once a user event is set.
            data = None if call.note(notes.HELD) else data_at(call, notes.INPUT)
            return [Transfer(call, TO_DEVICE, target, None, address, data, waited)]
        if target:
            return [Transfer(call, ON_DEVICE, target, source, waited_ns=waited)]
        if source and isinstance(effect.target, _MAY_BE_HOST):
            address = _address(call, effect.target)
            data = data_at(call, notes.OUTPUT)
            return [Transfer(call, FROM_DEVICE, source, None, address, data, waited)]
        return ()

    def follow_loop(self, rows: list[list[int]]) -> Iterator[Effect]:
        """The quick way through settings of arguments and launches. See `loops.kernel_rows`."""
        yield from ()

    def runs(self, batch: Batch) -> Iterator[Runs]:
        """The device times that this batch brings, once it is scanned. Some are earlier calls'."""
        yield from ()

    def is_probe(self, failed: Call) -> bool:
        """Whether this call only found out that something optional is not there."""
        return False


def data_at(call: Call, kind: notes.Kind[notes.HostBytes]) -> Data | None:
    """The bytes of a transfer, if the call itself has them and they were not left out."""
    for note in call.notes(kind):
        if "command" not in note:
            return None if isinstance(note["data"], Omitted) else note["data"]
    return None


def _sized(section: Section, size: int) -> Section:
    if section.size:
        return section
    start = section.box.ranges[0][0] - section.memory.offset
    return Section.span(section.memory, start, size)


def _address(call: Call, where: Any) -> int:
    offset = call.args.get(where.offset, 0) if isinstance(where, declared.Pointer) else 0
    return int(call.args[where.address] + offset)
