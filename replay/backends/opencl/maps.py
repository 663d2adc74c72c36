"""Maps and unmaps of buffers, images and shared virtual memory."""

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

from offtrace.replay.backends.opencl import commands, contents
from offtrace.replay.backends.opencl.completions import expect
from offtrace.replay.backends.opencl.objects import Memory
from offtrace.replay.backends.opencl.recorded import captured, own_input
from offtrace.replay.backends.opencl.references import count_reference
from offtrace.replay.backends.opencl.state import Handler, OwnEvent, Pending, State
from offtrace.replay.backends.opencl.svm import allocation_of
from offtrace.replay.backends.opencl.transfers import linear_span, place_in
from offtrace.replay.engine.addresses import Span
from offtrace.replay.engine.read_backs import Source
from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.call import Call


class _Mapping(NamedTuple):
    memory: Memory
    span: contents.Span | None
    live: Region
    event: OwnEvent
    window: Span | None  # through which other transfers reach it


def _map(s: State, call: Call) -> Sequence[OwnEvent]:
    args, recorded = call.args, Region.of(captured(call.note("mapped")))
    owner = args.get("buffer") or args["image"]
    memory, span = s.objects[owner], linear_span(s.objects[owner], args)
    source = contents.source_of(s, memory, span, place_in(memory, args), s.queue_of(call))
    row_pitch, slice_pitch = ctypes.c_size_t(), ctypes.c_size_t()
    address, event = commands.followed(
        s, call, blocking_map=False,
        image_row_pitch=ctypes.byref(row_pitch), image_slice_pitch=ctypes.byref(slice_pitch),
    )  # fmt: skip
    live = recorded.at(address)
    if memory.pixels:
        type_ = s.cl.number("clGetMemObjectInfo", memory.handle, of="CL_MEM_TYPE")
        # The layers of a 1-D array are its rows.
        rows = slice_pitch if type_ == CL["CL_MEM_OBJECT_IMAGE1D_ARRAY"] else row_pitch
        live = live._replace(row_pitch=rows.value or row_pitch.value, slice_pitch=slice_pitch.value)
    window = (
        Span(recorded.address, live.extent, address) if live.extent == recorded.extent else None
    )
    if window:
        s.host.mapped.add(window)
        memory.windows.append(window)
    return _opened(
        s, call, (owner, call.result), _Mapping(memory, span, live, event, window), source
    )


def _map_svm(s: State, call: Call) -> Sequence[OwnEvent]:
    address, size = call.args["svm_ptr"], call.args["size"]
    memory, offset = allocation_of(s, address)
    span = offset, offset + size
    source = contents.source_of(s, memory, span, lambda position: f"offset {offset + position}")
    _, event = commands.followed(s, call, blocking_map=False)
    mapping = _Mapping(memory, span, Region(memory.handle + offset, size), event, None)
    return _opened(s, call, (0, address), mapping, source)


def _opened(
    s: State, call: Call, key: tuple[int, int], mapping: _Mapping, source: Source
) -> Sequence[OwnEvent]:
    s.mappings.setdefault(key, []).append(mapping)
    if call.note("pending") or call.args["blocking_map"]:
        expect(s, call, call.note("pending"), mapping.event, mapping.live, source)
    return [mapping.event] if call.args["blocking_map"] else []


def _unmap(s: State, call: Call) -> None:
    args = call.args
    key = args.get("memobj", 0), args.get("mapped_ptr") or args["svm_ptr"]
    if key not in s.mappings:
        if "svm_ptr" not in args:
            raise UnreplayableError("its mapping does not exist here")
        commands.enqueue(s, call)
        return
    mapping: _Mapping = s.mappings[key].pop()
    if not s.mappings[key]:
        del s.mappings[key]
    if mapping.window and mapping.window in mapping.memory.windows:
        mapping.memory.windows.remove(mapping.window)
        s.host.mapped.remove(mapping.window)
    if note := own_input(call):
        filling = s.filling.overlapping(mapping.live)
        if not filling:
            contents.written(s, mapping.memory, mapping.span)
        s.host.write(mapping.live, note["data"], filling)
    _, event = commands.followed(s, call, mapped_ptr=mapping.live.address)
    if held := call.note("held"):
        s.held[held["command"]] = Pending(event, call.id, mapping.live)


def _release(s: State, call: Call) -> None:
    """A mapping that is left open goes with its object, and the program may reuse the addresses."""
    memory = s.objects.get(call.args["memobj"])
    count_reference("memobj", False, s, call)
    while isinstance(memory, Memory) and not memory.references and memory.windows:
        s.host.mapped.remove(memory.windows.pop())


HANDLERS: dict[str, Handler] = {
    "clReleaseMemObject": _release,
    "clEnqueueMapBuffer": _map,
    "clEnqueueMapImage": _map,
    "clEnqueueSVMMap": _map_svm,
    "clEnqueueUnmapMemObject": _unmap,
    "clEnqueueSVMUnmap": _unmap,
}
