"""Re-issues the routines that programs call themselves, and follows their declared effects."""

import numpy as np

from offtrace.replay.backends.omp import transfers
from offtrace.replay.backends.omp.blocks import DeviceBlock, Padding
from offtrace.replay.backends.omp.lowering import region_of, routine_arguments
from offtrace.replay.backends.omp.map_lists import words
from offtrace.replay.backends.omp.state import State
from offtrace.replay.engine.addresses import Span
from offtrace.replay.engine.kinds import OtherResult
from offtrace.replay.engine.region import Region
from offtrace.tracer.api import effects as does
from offtrace.tracer.api import notes
from offtrace.tracer.api.omp.notes import EXPOSED
from offtrace.tracer.model.declared import effects_of
from offtrace.tracer.model.omp.items import device_of
from offtrace.tracer.trace.call import Call

_POISON_BYTES = 1 << 24


def issue(s: State, call: Call) -> None:
    memory, args, device = s.memory, call.args, device_of(call) or 0
    live = routine_arguments(call, memory, s.device)
    for note in call.notes(notes.OUTPUT):
        s.run.host.locate(region_of(note))
    arrays = {key: words(value) for key, value in args.items() if isinstance(value, list)}
    margin = s.run.options.guard_bytes
    padded = _padded_arguments(s, call, margin) if margin else {}
    result = s.runtime.call(call.function, args | live | arrays | padded)
    if call.duration_ns is not None and bool(result) != bool(call.result):
        replayed, recorded = hex(result or 0), hex(call.result)
        other = OtherResult(function=call.function, replayed=replayed, recorded=recorded)
        s.run.findings.mismatch(call.id, other, taints=True)
    for effect in effects_of(call.function):
        match effect:
            case does.Allocate(size, number) if result:
                name = f"the allocation of call {call.id}"
                block = DeviceBlock(call.result, args[size], name, device, is_mapped=False)
                block.made_by = None if call.synthetic else call.id
                block.padding = Padding(result, margin) if margin else None
                _poison(s, result + margin, block.size, live[number])
                memory.expose(block, Span(block.start, block.size, result + margin))
                s.note_address(f"the program has had device addresses since call {call.id}")
            case does.Free(address):
                freed = memory.block_on_device(args[address])
                memory.drop(freed if freed and not freed.is_mapped else None)
            case does.Copy(does.Pointer(source) | does.Volume(source), (target, *_)):
                _follow_copy(s, call, args[source], args[target])
            case does.Associate(host=host, size=size) if not result:
                name = f"the memory that call {call.id} associated"
                memory.table.add(memory.space(device), args[host], args[size], name)
            case does.Disassociate(host) if not result:
                if mapping := memory.table.find(memory.space(device), args[host]):
                    memory.table.remove(memory.space(device), mapping)
            case does.Pin(address, ""):
                memory.locked.pop(args[address], None)
            case does.Pin(address, size):
                memory.locked[args[address]] = Region(live[address], args[size])
            case does.Expose() if result:
                _follow_look_up(s, call, result)


def _padded_arguments(s: State, call: Call, margin: int) -> dict[str, int]:
    """An allocation gets guard zones, and is freed with them."""
    match effects_of(call.function):
        case [does.Allocate(size)]:
            return {size: call.args[size] + 2 * margin}
        case [does.Free(address)] if block := s.memory.block_on_device(call.args[address]):
            return {address: block.padding.whole} if block.padding and not block.is_mapped else {}
    return {}


def _poison(s: State, live: int, size: int, live_device: int) -> None:
    poison, host = np.full(min(size, _POISON_BYTES), s.run.poison, np.uint8), s.runtime.device_count
    for start in range(0, size, _POISON_BYTES):
        length = min(size - start, len(poison))
        s.runtime["omp_target_memcpy"](
            live, poison.ctypes.data, length, start, 0, live_device, host
        )


def _follow_copy(s: State, call: Call, from_address: int, to_address: int) -> None:
    source, target = map(s.memory.block_on_device, (from_address, to_address))
    if source and target:
        target.last_write = s.memory.last_write(source) or target.last_write
        target.uses = target.uses or {**source.uses}
        target.provenance.launches |= source.provenance.launches
    for note in call.notes(notes.OUTPUT):
        transfers.check(s, call, note, source.name if source else "host memory", source)


def _follow_look_up(s: State, call: Call, live: int) -> None:
    asked, note = call.args["Ptr"], call.note(EXPOSED)
    if note and (block := s.memory.block_at(device_of(call) or 0, asked)):
        s.memory.expose(block, Span(note["address"], note["size"], live - (asked - note["host"])))
        s.note_exposure(call, call.function, block, note)
