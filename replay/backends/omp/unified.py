"""The host memory that a kernel uses in place, under unified shared memory or zero-copy."""

import contextlib
from collections.abc import Iterator

import numpy as np

from offtrace.replay.backends.omp.blocks import DeviceBlock
from offtrace.replay.backends.omp.lowering import MapCall
from offtrace.replay.backends.omp.operands import Operand
from offtrace.replay.backends.omp.state import State
from offtrace.replay.engine.addresses import Span
from offtrace.replay.engine.host_memory import opposite
from offtrace.replay.engine.messages import Hazard
from offtrace.tracer.api.omp.notes import REFERENCE, UNIFIED, Unified
from offtrace.tracer.model.omp.items import device_of

_UNSEEN = (
    "under unified memory, the kernel may use host memory that the recorder did not find, or that "
    "another thread was changing"
)
_REFERENCE_SUFFIX = "_decl_tgt_ref_ptr"


def host_blocks(s: State, maps: MapCall | None) -> contextlib.AbstractContextManager[None]:
    """Meanwhile its ranges count as device allocations, so that pointers to them are translated."""
    if maps and maps.has_memory_notes and (note := maps.call.note(UNIFIED)):
        return _exposed(s, maps, note)
    return contextlib.nullcontext()


@contextlib.contextmanager
def _exposed(s: State, maps: MapCall, note: Unified) -> Iterator[None]:
    device, blocks = device_of(maps.call) or 0, []
    for address, size, item, is_guess in note["ranges"]:
        block = DeviceBlock(address, size, _name(s, maps, address, size, item), device, False)
        block.is_unified, block.is_guess = True, is_guess
        is_named = any(0 <= each.begin - address < size for each in maps.items)
        block.is_incidental = is_guess and not is_named
        s.memory.expose(block, Span(address, size, s.run.host.shadow(address, size)))
        blocks.append(block)
    try:
        yield
    finally:
        for block in blocks:
            s.memory.drop(block)


def _name(s: State, maps: MapCall, address: int, size: int, position: int) -> str:
    if 0 <= position < len(maps.items):
        item = maps.items[position]
        is_direct = 0 <= item.begin - address < size
        return maps.name_of(item) + f" (through a pointer, at {address:#x})" * (not is_direct)
    notes = (each for each in maps.call.notes(REFERENCE) if each["address"] == address)
    slots = (s.memory.block_at(device_of(maps.call) or 0, each["host"]) for each in notes)
    names = (slot.name.removesuffix(_REFERENCE_SUFFIX) for slot in slots if slot)
    return next(names, f"host memory at {address:#x}")


def prepare_launch(s: State, maps: MapCall, device: int, live_device: int) -> None:
    """The runtime gave the device its pointers to the host's globals before they were known."""
    if not (note := maps.call.note(UNIFIED)) or not note["ranges"]:
        return
    s.run.conditions.allow_for(_UNSEEN)
    if maps.call.kernel not in s.suspected:
        s.suspected.add(maps.call.kernel)
        s.run.send(Hazard(maps.call.kernel, _UNSEEN))
    for reference in maps.call.notes(REFERENCE):
        if (slot := s.memory.block_at(device, reference["host"])) and slot.size == 8:
            pointer = np.array([opposite(reference["address"])], np.uint64)
            Operand(s, slot, live_device).write(pointer.view(np.uint8))
