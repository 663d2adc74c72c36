"""Reads and writes all of a memory object, for the replay itself."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from offtrace.replay.backends.opencl.driver import NO_EVENTS, RefusedError, check, words
from offtrace.replay.backends.opencl.objects import Memory
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.region import Bytes
from offtrace.tracer.api.opencl.constants import CL

_NOT_READ_DIRECTLY = CL["CL_MEM_HOST_WRITE_ONLY"] | CL["CL_MEM_HOST_NO_ACCESS"]


@contextlib.contextmanager
def _staging_buffer(s: State, memory: Memory, data: Bytes | None) -> Iterator[int]:
    """Copies go through one of these, since the host may be barred from the object itself."""
    flags, start = (0, None) if data is None else (CL["CL_MEM_COPY_HOST_PTR"], data.ctypes.data)
    buffer = s.cl.create("clCreateBuffer", memory.context.handle, flags, memory.size, start)
    try:
        yield buffer
    finally:
        s.cl.clReleaseMemObject(buffer)


def _is_open_to_host(memory: Memory) -> bool:
    flags = memory.maker.args.get("flags") if memory.maker else None
    return not (flags is None or flags & _NOT_READ_DIRECTLY or memory.parent)


def _plain(memory: Memory) -> Memory:
    """For an image that is one row of a buffer, the buffer: PoCL 3.1 crashes copying the image."""
    parent, pixels = memory.parent, memory.pixels
    return parent if parent and pixels and not parent.pixels and pixels.extent[1] == 1 else memory


def upload(s: State, memory: Memory, data: Bytes) -> None:
    queue = memory.context.own_queue
    cl, target = s.cl, _plain(memory)
    if len(data) != memory.size:
        raise RefusedError(CL["CL_INVALID_VALUE"], f"{memory.name} has another size here")
    if memory.is_svm:
        copy = getattr(cl, memory.copy_function)
        check(copy(queue, True, target.handle, data.ctypes.data, len(data), *NO_EVENTS))
        return
    with _staging_buffer(s, memory, data) as staging:
        ends = queue, staging, target.handle
        if target.pixels:
            for origin, region, offset in target.pixels.levels:
                box = words(origin), words(region)
                check(cl.clEnqueueCopyBufferToImage(*ends, offset, *box, *NO_EVENTS))
        else:
            check(cl.clEnqueueCopyBuffer(*ends, 0, 0, len(data), *NO_EVENTS))
    check(cl.clFinish(queue))


def download_part(s: State, memory: Memory, offset: int, size: int) -> Bytes:
    if memory.pixels:
        return download(s, memory)[offset : offset + size]
    return download(s, replace(memory, size=size), offset)


def download(s: State, memory: Memory, offset: int = 0) -> Bytes:
    """All of it, now, whatever the program's queues are doing."""
    cl, queue, data = s.cl, memory.context.own_queue, np.empty(memory.size, np.uint8)
    source, pixels, start = _plain(memory).handle, _plain(memory).pixels, data.ctypes.data
    if memory.is_svm:
        copy = getattr(cl, memory.copy_function)
        check(copy(queue, True, start, source + offset, len(data), *NO_EVENTS))
        return data
    if not memory.pixels and _is_open_to_host(memory):
        check(cl.clEnqueueReadBuffer(queue, source, True, offset, len(data), start, *NO_EVENTS))
        return data
    with _staging_buffer(s, memory, None) as staging:
        if pixels:
            for origin, region, at in pixels.levels:
                box = words(origin), words(region)
                check(cl.clEnqueueCopyImageToBuffer(queue, source, staging, *box, at, *NO_EVENTS))
        else:
            check(cl.clEnqueueCopyBuffer(queue, source, staging, offset, 0, len(data), *NO_EVENTS))
        check(cl.clEnqueueReadBuffer(queue, staging, True, 0, len(data), start, *NO_EVENTS))
    return data
