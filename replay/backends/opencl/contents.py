"""Follows which commands wrote each memory object, and fills unwritten memory with poison."""

import contextlib
import ctypes
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from offtrace.replay.backends.opencl.driver import RefusedError, check
from offtrace.replay.backends.opencl.objects import (
    ByteRange,
    KernelWrite,
    Memory,
    OwnEvent,
    Part,
    Queue,
)
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.backends.opencl.whole_copies import upload
from offtrace.replay.engine.pixels import Grid, position_namer
from offtrace.replay.engine.provenance import NO_LAUNCHES
from offtrace.replay.engine.read_backs import Source
from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api import effects
from offtrace.tracer.model.declared import functions_with
from offtrace.tracer.trace.call import Call

_COPIES = functions_with(effects.Copy)
# Where each command reads, and where it writes.
_READS = {name: copy.source for name, copy in _COPIES.items()}
_READS |= {name: each.memory for name, each in functions_with(effects.Map).items()}
_WRITES = {name: copy.target for name, copy in _COPIES.items()}
_WRITES |= {name: fill.target for name, fill in functions_with(effects.Fill).items()}


def part_of(s: State, call: Call, where: effects.Location | None) -> Part | None:
    """None for the host's memory."""
    args = call.args
    if isinstance(where, effects.Span):
        start, size = args[where.offset], args.get(where.size)
        return Part(s.objects[args[where.memory]], None if size is None else (start, start + size))
    if isinstance(where, effects.Pixels | effects.Rectangle):
        memory = s.objects[args[where.memory]]
        pixels = memory.pixels
        is_whole = pixels and [each.region for each in pixels.levels] == [args[where.region]]
        return Part(memory, (0, memory.size) if is_whole else None)
    if not isinstance(where, effects.Pointer):
        return None
    part = _svm_part(s, args[where.address], args[where.size])
    if not part and call.function not in _COPIES:
        raise UnreplayableError(f"{args[where.address]:#x} is in no shared allocation here")
    return part


def _svm_part(s: State, address: int, size: int) -> Part | None:
    found = s.svm_at(address)
    return found and Part(found[0], (found[1], found[1] + size))


def track(s: State, call: Call, *, is_passed_on: bool = False) -> None:
    """Call it before a command. `is_passed_on`: its source holds what another command left."""
    source = part_of(s, call, _READS.get(call.function))
    target = part_of(s, call, _WRITES.get(call.function))
    if source:
        touch(s, source.memory, s.queue_of(call))
    if not target:
        return
    depends_on = source.memory.store.provenance.launches if source else NO_LAUNCHES
    written(s, *target, source and last_writer(*source), s.queue_of(call))
    target.memory.store.provenance.launches |= depends_on
    target.memory.store.poisoned |= source.memory.store.poisoned if source else is_passed_on


def touch(s: State, memory: Memory, queue: Queue | None = None) -> None:
    """Before its first use, memory that nobody wrote is filled with the run's poison.

    `queue` is that of the command which is about to use it.
    """
    store = memory.store
    if store.fresh:
        store.fresh, store.poisoned = False, True
        # If there is no room for this, the program's own command will say so.
        with contextlib.suppress(RefusedError):
            _poison(s, memory, queue)
    if store.poisoning and store.poisoning[0] is not queue:
        store.poisoning[1].wait()
        store.poisoning = None


def _poison(s: State, memory: Memory, queue: Queue | None) -> None:
    """On the command's own queue, where that keeps the order, nothing need wait for it."""
    cl, own_queue = s.cl, memory.context.own_queue
    if memory.pixels:
        upload(s, memory, np.full(memory.size, s.run.poison, np.uint8))
        return
    shared = queue if queue and queue.in_order and not s.user_events.unset else None
    poison, event = bytes([s.run.poison]) * (4 if memory.size % 4 == 0 else 1), ctypes.c_uint64()
    where = (memory.size,) if memory.is_svm else (0, memory.size)
    fill = getattr(cl, memory.fill_function) if memory.is_svm else cl.clEnqueueFillBuffer
    what = memory.handle, poison, len(poison), *where
    check(fill(shared.handle if shared else own_queue, *what, 0, None, ctypes.byref(event)))
    memory.store.poisoning = shared or memory.context, OwnEvent(cl, event.value)


def follow_poison(s: State, memory: Memory, queue: Queue) -> None:
    """Its poison was put on this queue with no event, so a marker stands for that."""
    event = ctypes.c_uint64()
    if not s.cl.clEnqueueMarkerWithWaitList(queue.handle, 0, None, ctypes.byref(event)):
        memory.store.poisoning = queue, OwnEvent(s.cl, event.value)


def written(
    s: State,
    memory: Memory,
    span: ByteRange | None,
    writer: KernelWrite | None = None,
    queue: Queue | None = None,
) -> None:
    """Call it before the command. No span means some bytes, not known to be all of any range."""
    store = memory.store
    if span == (0, memory.size):
        store.fresh = False
        if not memory.parent:
            store.provenance.launches = NO_LAUNCHES
    touch(s, memory, queue)
    start, end = _in_store(memory, span)
    if span and store.writers:
        store.writers = {k: w for k, w in store.writers.items() if k[0] < start or k[1] > end}
    if writer:
        add_writer(memory, span, writer)


def add_writer(memory: Memory, span: ByteRange | None, writer: KernelWrite) -> None:
    writers, key = memory.store.writers, _in_store(memory, span)
    writers.pop(key, None)
    writers[key] = writer


def _in_store(memory: Memory, span: ByteRange | None) -> ByteRange:
    start, end = span or (0, memory.size)
    return memory.start + start, memory.start + end


def last_writer(memory: Memory, span: ByteRange | None) -> KernelWrite | None:
    start, end = _in_store(memory, span)
    writers = reversed(memory.store.writers.items())
    return next((writer for key, writer in writers if key[0] < end and start < key[1]), None)


def _grid(args: Mapping[str, Any], where: object, part: Part) -> Grid | None:
    if isinstance(where, effects.Pixels) and part.memory.pixels:
        return Grid(part.memory.pixels.size, args[where.region], args[where.origin][:3])
    return None


def _position_namer(args: Mapping[str, Any], where: object, part: Part) -> Callable[[int], str]:
    """Names a position among the bytes that a command reads."""
    if grid := _grid(args, where, part):
        return position_namer(grid)
    if not isinstance(where, effects.Rectangle):
        return lambda position: f"offset {position + (part.span[0] if part.span else 0)}"
    (x, y, z), (width, rows, slices) = args[where.origin], args[where.region]
    row_pitch = args[where.row_pitch] or width
    slice_pitch = args[where.slice_pitch] or rows * row_pitch
    box = Region(x + y * row_pitch + z * slice_pitch, width, rows, row_pitch, slices, slice_pitch)
    return lambda position: f"offset {box.address + box.offset_of(position)}"


def origin(s: State, call: Call, region: Region) -> Source:
    """Describes a read-back. A launch or a fill gives one in the shared memory that it wrote."""
    where = _READS.get(call.function)
    part = part_of(s, call, where) if where else _svm_part(s, region.address, region.size)
    if not part:
        return Source("host memory")
    (memory, span), place = part, _position_namer(call.args, where, part)
    writer, pixels, first_byte = last_writer(memory, span), memory.pixels, span[0] if span else 0

    def dtype() -> str | None:
        if pixels:
            return pixels.dtype
        found = writer.parameter.dtype() if writer else None
        return found if found and first_byte % np.dtype(found).itemsize == 0 else None

    text = writer and str(writer)
    provenance, extent = memory.store.provenance, (memory.parent or memory).size
    all_written = not (writer or memory.store.poisoned)
    return Source(
        memory.name, text, dtype, place, all_written, None, provenance, provenance.launches, extent,
        grid=_grid(call.args, where, part),
    )  # fmt: skip
