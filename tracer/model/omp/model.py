"""OpenMP's directives and device allocations."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from offtrace.tracer.api import effects as declared
from offtrace.tracer.api import notes
from offtrace.tracer.api.omp.constants import Effect as Did
from offtrace.tracer.api.omp.constants import MapType
from offtrace.tracer.api.omp.notes import EXPOSED, PLACEMENT
from offtrace.tracer.model.api_model import ApiModel, Handler
from offtrace.tracer.model.effects import (
    FROM_DEVICE,
    NO_ARGUMENT,
    TO_DEVICE,
    Access,
    Allocated,
    Effect,
    Freed,
    Launched,
    Located,
    Operand,
    Runs,
    Transfer,
    Unknown,
    Used,
)
from offtrace.tracer.model.memory import Device, Memory, Section
from offtrace.tracer.model.omp.items import Item, device_of, is_known, items_of, with_components
from offtrace.tracer.model.omp.names import place_of, variable_of
from offtrace.tracer.model.omp.table import MapTable, Space, UnusedSections
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Omitted
from offtrace.tracer.trace.reader import Trace

_DESCRIPTOR_BITS = MapType.ALWAYS | MapType.PTR_AND_OBJ
_UNKNOWN_DEVICE = Device("unknown device", "unknown device")


class OmpModel(ApiModel):
    def __init__(self, trace: Trace, *, with_launches: bool) -> None:
        super().__init__(trace, with_launches=with_launches)
        self.table = MapTable(self.ambient.remove)
        # By process and device: the ambient blocks that calls have named since its last launch.
        self._touched: dict[tuple[int, Device], dict[Memory, None]] = defaultdict(dict)
        self._unused = UnusedSections(self.table)
        self._launches: dict[Device, list[int]] = defaultdict(list)  # that `runs` has yet to give
        # Only the totals ask for `runs`.
        self._timing = bool(trace.meta.get("timing")) and not with_launches

    def handler(self, effect: declared.Effect) -> Handler | None:
        handlers: dict[type, Handler] = {
            declared.Directive: self._directive,
            declared.Register: self._register,
            declared.Expose: self._expose,
            declared.Associate: self._associate,
        }
        return handlers.get(type(effect)) or super().handler(effect)

    def space(self, call: Call, device: str) -> Hashable:
        note = call.note(PLACEMENT)
        number = call.args[device]
        return Space(call.process, number) if note and number != note["host"] else None

    def device(self, call: Call, parameter: str) -> Device:
        return Space(call.process, call.args[parameter]).device

    def allocate(self, call: Call, effect: declared.Allocate) -> Iterator[Allocated]:
        for each in super().allocate(call, effect):
            self.ambient.add(self.space(call, effect.device), each.memory)
            self._touch(call, each.memory)
            yield each

    def copy(self, call: Call, effect: declared.Copy | declared.Fill) -> Iterator[Transfer]:
        for each in super().copy(call, effect):
            for section in filter(None, (each.section, each.source)):
                self._touch(call, section.memory)
            yield each

    def _touch(self, call: Call, memory: Memory) -> None:
        if self.with_launches and not self.with_repeats and memory in self.ambient:
            self._touched[call.process, memory.device][memory] = None

    def _touch_attached(self, call: Call, space: Space, parts: Sequence[Item]) -> None:
        attached = self.table.attached[space]
        for part in parts if attached else ():
            if (block := self.table.find(space, _start_of(part))) and block in attached:
                self.ambient.add(space, block)
                self._touch(call, block)

    def _register(self, call: Call, effect: declared.Register) -> Iterable[Effect]:
        change = self.table.register if effect.adds else self.table.unregister
        change(call, call.args[effect.descriptor])
        return ()

    def _directive(self, call: Call, effect: declared.Directive) -> Iterator[Effect]:
        number, items = device_of(call), items_of(call)
        known = is_known(call, items)
        if number is None and known:
            return
        space = Space(call.process, number or 0)
        if self._timing and call.launch is not None:
            self._launches[_UNKNOWN_DEVICE if number is None else space.device].append(call.id)
        yield Located(call, place_of(call, items) or call.function)
        if not known:
            yield Unknown(call)
            return
        for block in self.table.enter(call, space, items):
            yield Allocated(call, block)
        parts = [part for _, part in with_components(items)]
        is_launch, moves = effect.kind == "launch", Did.SENT | Did.RECEIVED
        # A data directive's time is shared among its bytes.
        moved = 0 if is_launch else sum(part.moved_size for part in parts if part.effects & moves)
        pace = (call.duration_ns or 0) / moved if moved else None
        yield from self._transfers(call, space, parts, Did.SENT, pace)
        if self.with_launches:
            self._touch_attached(call, space, parts)
            yield from self._launch(call, space, parts) if is_launch else self._expose(call, effect)
        yield from self._transfers(call, space, parts, Did.RECEIVED, pace)
        for block in self.table.leave(call, space, items):
            self._unused.given.discard(block)
            yield Freed(call, block)

    def _transfers(
        self, call: Call, space: Space, parts: Sequence[Item], did: int, pace: float | None
    ) -> Iterator[Transfer]:
        if not (parts := [part for part in parts if part.effects & did]):
            return
        direction, kind = (
            (TO_DEVICE, notes.INPUT) if did == Did.SENT else (FROM_DEVICE, notes.OUTPUT)
        )
        contents = {
            (note["address"], len(note["data"])): note["data"]
            for note in (call.notes(kind) if self.with_launches else ())
            if not isinstance(note["data"], Omitted)
        }
        for part in parts:
            address = _start_of(part)
            memory = self.table.find(space, address) or _untracked(space, part, address)
            if part.type & _DESCRIPTOR_BITS == MapType.ALWAYS and part.parent is not None:
                # Flang sends an array's descriptor by itself, and the program cannot prevent that.
                memory.hidden_uses, memory.kind = True, None
            if self.with_launches and did == Did.SENT and not memory.hidden_uses:
                self._unused.add(space, memory, part.base)
            size = part.moved_size
            frame = None if part.strided_size is None else call.id  # its pieces are not known
            section = Section.span(memory, address - memory.address, size, frame)
            data = contents.get((part.begin, size))
            waited = None if pace is None else round(pace * size)
            yield Transfer(call, direction, section, None, part.begin, data, waited)

    def _expose(self, call: Call, _: object) -> Iterator[Used]:
        """With its device address, the program can do anything to a block."""
        for note in call.notes(EXPOSED):
            space = Space(call.process, device_of(call) or call.args.get("DeviceNum", 0))
            if memory := self.table.find(space, note["host"]):
                yield Used(call.id, memory, Access.WRITES)
                memory.hidden_uses = True

    def _associate(self, call: Call, effect: declared.Associate) -> Iterator[Used]:
        """From now on, directives use the allocation under a host address."""
        if memory := self.blocks.find(self.space(call, effect.device), call.args[effect.address]):
            yield Used(call.id, memory, Access.WRITES)
            memory.hidden_uses = True

    def _launch(self, call: Call, space: Space, parts: Sequence[Item]) -> Iterator[Effect]:
        # Any pointer that is stored on the device may lead to these.
        touched = self._touched.pop((call.process, space.device), {})
        reachable = (*self.table.globals_on(space), *filter(self.ambient.__contains__, touched))
        if self.with_repeats:
            self.ambient.add_launch(space, call.id)
        operands = {each: Operand(each, Access.MAY_WRITE) for each in reachable if not each.freed}
        parameters = 0
        for part in parts:
            argument = parameters if part.type & MapType.TARGET_PARAM else NO_ARGUMENT
            parameters += argument != NO_ARGUMENT
            table = self.blocks if part.is_value else self.table
            if not (block := table.find(space, part.begin)):
                continue
            for other in self._unused.take_near(space, block, part):
                yield Used(call.id, other, Access.READS)
            is_own = part.effects & (Did.SENT | Did.ALLOCATED)
            motion = part.type & (MapType.TO | MapType.FROM) if is_own else 0
            if known := operands.get(block):  # as for the members of a struct
                argument = max(argument, known.argument)
            read_only = motion == MapType.TO if motion or not known else known.read_only
            operands[block] = Operand(block, Access.MAY_WRITE, argument, read_only)
        for block in self._unused.take_given(space):
            if block not in operands and block not in self.ambient:
                yield Used(call.id, block, Access.READS)
        self._unused.given.update(operands)
        self._touch_attached(call, space, parts)  # for the next launch, which may not name them
        yield Launched(call.id, list(operands.values()))

    def runs(self, batch: Batch) -> Iterator[Runs]:
        """libomptarget offers no device clock, so these are the host's times."""
        calls, launches, self._launches = batch.columns, self._launches, defaultdict(list)
        for device, ids in launches.items():
            at = np.array(ids) - calls.id[0]
            columns = calls.id, calls.function, calls.label, calls.start_ns, calls.duration_ns
            yield Runs(device.label, device, "region", *(column[at] for column in columns))


def _start_of(part: Item) -> int:
    return part.base if part.type & MapType.NON_CONTIG else part.begin


def _untracked(space: Space, part: Item, address: int) -> Memory:
    """A private copy, or a block that is older than the trace."""
    name = variable_of(part) or f"<{address:#x}>"
    return Memory(0, name, part.size, space.device, None, name, address, hidden_uses=True)
