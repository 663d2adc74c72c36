"""Keeps track of who wrote a memory object, and moves its whole contents for the replay itself."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from offtrace.replay.backends.opencl.driver import NO_EVENTS, RefusedError, check, words
from offtrace.replay.backends.opencl.objects import NO_GATES, Memory, Queue, Writer
from offtrace.replay.backends.opencl.state import OwnEvent, State
from offtrace.replay.engine.read_backs import Source
from offtrace.replay.engine.region import Bytes
from offtrace.tracer.api.opencl.constants import CL

ORIGIN = words([0, 0, 0])

Span = tuple[int, int]  # start and end within a memory object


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
        s.cl.clWaitForEvents(1, words([store.poisoning[1].handle]))
        store.poisoning = None


def _poison(s: State, memory: Memory, queue: Queue | None) -> None:
    """On the command's own queue, where that keeps the order, nothing need wait for it."""
    cl, own_queue = s.cl, memory.context.own_queue
    if memory.pixels:
        upload(s, own_queue, memory, np.full(memory.size, s.run.poison, np.uint8))
        cl.clFinish(own_queue)
        return
    shared = queue if queue and queue.ordered and not s.unset else None
    poison, event = bytes([s.run.poison]) * (4 if memory.size % 4 == 0 else 1), ctypes.c_uint64()
    where = (memory.size,) if memory.is_svm else (0, memory.size)
    fill = cl.clEnqueueSVMMemFill if memory.is_svm else cl.clEnqueueFillBuffer
    what = memory.handle, poison, len(poison), *where
    check(fill(shared.handle if shared else own_queue, *what, 0, None, ctypes.byref(event)))
    memory.store.poisoning = shared or memory.context, OwnEvent(cl, event.value, NO_GATES)


def written(
    s: State,
    memory: Memory,
    span: Span | None,
    writer: Writer | None = None,
    queue: Queue | None = None,
) -> None:
    """Call it before the command. No span means some bytes, not known to be all of any range."""
    store = memory.store
    if span == (0, memory.size):
        store.fresh = False
        if not memory.parent:
            store.provenance.launches = 0
    touch(s, memory, queue)
    start, end = _in_store(memory, span)
    if span and store.writers:
        store.writers = {k: w for k, w in store.writers.items() if k[0] < start or k[1] > end}
    if writer:
        store.writers.pop((start, end), None)
        store.writers[start, end] = writer


def _in_store(memory: Memory, span: Span | None) -> Span:
    start, end = span or (0, memory.size)
    return memory.start + start, memory.start + end


def copied(s: State, source: Memory, read: Span | None, target: Memory, span: Span | None) -> None:
    touch(s, source)
    depends_on = source.store.provenance.launches
    written(s, target, span, last_writer(source, read))
    target.store.provenance.launches |= depends_on
    target.store.poisoned |= source.store.poisoned


def last_writer(memory: Memory, span: Span | None) -> Writer | None:
    start, end = _in_store(memory, span)
    writers = reversed(memory.store.writers.items())
    return next((writer for key, writer in writers if key[0] < end and start < key[1]), None)


def source_of(
    s: State,
    memory: Memory,
    span: Span | None,
    place: Callable[[int], str],
    queue: Queue | None = None,
) -> Source:
    """Describes a read-back. Call it before the command."""
    touch(s, memory, queue)
    writer, pixels, first_byte = last_writer(memory, span), memory.pixels, span[0] if span else 0

    def dtype() -> str | None:
        if pixels:
            return pixels.dtype
        found = writer.parameter.dtype() if writer and writer.parameter else None
        return found if found and first_byte % np.dtype(found).itemsize == 0 else None

    text = writer and f"kernel {writer.kernel} (launch {writer.launch}, call {writer.call})"
    provenance, extent = memory.store.provenance, (memory.parent or memory).size
    all_written = not (writer or memory.store.poisoned)
    return Source(
        memory.name, text, dtype, place, all_written, None, provenance, provenance.launches, extent
    )


@contextlib.contextmanager
def _staging_buffer(s: State, memory: Memory, data: Bytes | None) -> Iterator[int]:
    """Copies go through one of these, since the host may be barred from the object itself."""
    flags, start = (0, None) if data is None else (CL["CL_MEM_COPY_HOST_PTR"], data.ctypes.data)
    buffer = s.cl.create("clCreateBuffer", memory.context.handle, flags, memory.size, start)
    try:
        yield buffer
    finally:
        s.cl.clReleaseMemObject(buffer)


def _plain(memory: Memory) -> Memory:
    """For an image that is one row of a buffer, the buffer: PoCL 3.1 crashes copying the image."""
    parent, pixels = memory.parent, memory.pixels
    return parent if parent and pixels and not parent.pixels and pixels.extent[1] == 1 else memory


def upload(
    s: State, queue: int, memory: Memory, data: Bytes, events: Sequence[object] = NO_EVENTS
) -> None:
    """Enqueues a write of all of it. `events` are the command's last three arguments."""
    cl, target = s.cl, _plain(memory)
    if len(data) != memory.size:
        raise RefusedError(CL["CL_INVALID_VALUE"], f"{memory.name} has another size here")
    if memory.is_svm:
        check(
            cl.clEnqueueSVMMemcpy(queue, True, target.handle, data.ctypes.data, len(data), *events)
        )
        return
    with _staging_buffer(s, memory, data) as staging:
        ends = queue, staging, target.handle
        if target.pixels:
            region = words(target.pixels.extent)
            check(cl.clEnqueueCopyBufferToImage(*ends, 0, ORIGIN, region, *events))
        else:
            check(cl.clEnqueueCopyBuffer(*ends, 0, 0, len(data), *events))


def download(s: State, memory: Memory) -> Bytes:
    """All of it, now, whatever the program's queues are doing."""
    touch(s, memory)
    cl, queue, data = s.cl, memory.context.own_queue, np.empty(memory.size, np.uint8)
    source, pixels, start = _plain(memory).handle, _plain(memory).pixels, data.ctypes.data
    if memory.is_svm:
        check(cl.clEnqueueSVMMemcpy(queue, True, start, source, len(data), *NO_EVENTS))
        return data
    with _staging_buffer(s, memory, None) as staging:
        if pixels:
            box = ORIGIN, words(pixels.extent)
            check(cl.clEnqueueCopyImageToBuffer(queue, source, staging, *box, 0, *NO_EVENTS))
        else:
            check(cl.clEnqueueCopyBuffer(queue, source, staging, 0, 0, len(data), *NO_EVENTS))
        check(cl.clEnqueueReadBuffer(queue, staging, True, 0, len(data), start, *NO_EVENTS))
    return data
