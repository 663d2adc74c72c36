"""Makes buffers, images, pipes and samplers."""

import ctypes
import itertools
import re
from typing import Any

import numpy as np

from offtrace.replay.backends.opencl.contents import touch
from offtrace.replay.backends.opencl.objects import Context, Memory, Object, Pixels, Store
from offtrace.replay.backends.opencl.recorded import own_input
from offtrace.replay.backends.opencl.state import Handler, State
from offtrace.replay.engine.region import Bytes, Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.opencl.constants import CL, CONSTANTS
from offtrace.tracer.trace.call import Call

_PAGE = 4096
_SAMPLER_DEFAULTS = {
    CL["CL_SAMPLER_NORMALIZED_COORDS"]: CL["CL_TRUE"],
    CL["CL_SAMPLER_ADDRESSING_MODE"]: CL["CL_ADDRESS_CLAMP"],
    CL["CL_SAMPLER_FILTER_MODE"]: CL["CL_FILTER_NEAREST"],
}
_CHANNEL_DTYPES = {
    CL["CL_FLOAT"]: "float32",
    CL["CL_HALF_FLOAT"]: "float16",
    **{
        value: f"{'u' * (parts[1] == 'U')}int{parts[2]}"
        for name, value in CONSTANTS["cl_channel_type"].items()
        if (parts := re.fullmatch(r"CL_([SU])\w+_INT(8|16|32)", name))
    },
}

# Host memory that objects live in, until the driver says that it is done with it.
_lent: dict[int, Bytes] = {}
_loans = itertools.count(1)
_take_back = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)(
    lambda _memory, loan: _lent.__delitem__(loan)
)


def private_copy(s: State, recorded: Region, data: Any) -> tuple[Region, Bytes]:
    """The bytes in new memory, laid out and aligned as they were; and what owns that memory."""
    owner = np.zeros(recorded.padded_extent + _PAGE, np.uint8)
    start = owner.ctypes.data
    live = recorded.at(start + (recorded.address - start) % _PAGE)
    s.host.write(live, data)
    return live, owner


def svm_at(s: State, address: int) -> tuple[Memory, int] | None:
    """The allocation that holds a recorded address, and the offset within it."""
    span = s.host.pointers.find(address) if s.svm else None
    return (
        (s.svm[span.recorded], address - span.recorded) if span and span.recorded in s.svm else None
    )


def _create(s: State, call: Call) -> None:
    args, function = call.args, call.function
    if not args.get("properties") and not s.devices.same_device:
        function = function.removesuffix("WithProperties")
    host_ptr, note = args["host_ptr"], own_input(call)
    in_place, svm = args["flags"] & CL["CL_MEM_USE_HOST_PTR"], svm_at(s, host_ptr)
    live, owner = None, None
    if svm:
        touch(s, svm[0])
        live = svm[0].handle + svm[1]
        if note:
            s.host.write(Region.of(note).at(live), note["data"])
    elif note:
        region, owner = private_copy(s, Region.of(note), note["data"])
        live = region.address
    elif host_ptr:
        raise UnreplayableError("its contents are not in the trace")
    parent = s.objects[args["image_desc"][-1]] if args.get("image_desc", [0])[-1] else None
    if parent:
        touch(s, parent)
    handle = s.issue(call, function, host_ptr=live)
    memory = register(s, call, handle, s.objects[args["context"]], fresh=not host_ptr)
    if in_place:
        s.run.conditions.allow_for(f"the host wrote the memory behind {memory.name} without a map")
    if parent:
        memory.store, memory.start, memory.parent = parent.store, parent.start, parent
    elif in_place and svm:
        memory.store, memory.start = svm[0].store, svm[1]
    elif in_place and owner is not None:
        _lent[loan := next(_loans)] = owner
        s.cl.clSetMemObjectDestructorCallback(handle, _take_back, loan)


def register(s: State, call: Call, handle: int, context: Context, *, fresh: bool) -> Memory:
    table = s.run.trace.table
    pixels = _pixels(s, handle) if table.object_kind(call.result) == "image" else None
    size = pixels.size * int(np.prod(pixels.extent)) if pixels else call.args.get("size")
    s.objects[call.result] = memory = Memory(
        handle,
        table.object_name(call.result),
        context,
        Store(fresh),
        size or s.cl.number("clGetMemObjectInfo", handle, of="CL_MEM_SIZE"),
        pixels=pixels,
        read_only=bool(call.args["flags"] & CL["CL_MEM_READ_ONLY"]),
        key=call.result,
    )
    return memory


def _pixels(s: State, image: int) -> Pixels:
    width, height, depth, layers, size, format_ = (
        s.cl.number("clGetImageInfo", image, of=f"CL_IMAGE_{name}")
        for name in ("WIDTH", "HEIGHT", "DEPTH", "ARRAY_SIZE", "ELEMENT_SIZE", "FORMAT")
    )
    extents = {
        CL["CL_MEM_OBJECT_IMAGE1D_ARRAY"]: (width, layers, 1),
        CL["CL_MEM_OBJECT_IMAGE2D"]: (width, height, 1),
        CL["CL_MEM_OBJECT_IMAGE2D_ARRAY"]: (width, height, layers),
        CL["CL_MEM_OBJECT_IMAGE3D"]: (width, height, depth),
    }
    extent = extents.get(s.cl.number("clGetMemObjectInfo", image, of="CL_MEM_TYPE"), (width, 1, 1))
    return Pixels(extent, size, _CHANNEL_DTYPES.get(format_ >> 32))


def _create_sub_buffer(s: State, call: Call) -> None:
    parent = s.objects[call.args["buffer"]]
    touch(s, parent)
    part = register(s, call, s.issue(call), parent.context, fresh=False)
    part.start = parent.start + call.args["buffer_create_info"][0]
    part.store, part.parent, part.read_only = (
        parent.store,
        parent,
        part.read_only | parent.read_only,
    )


def _create_pipe(s: State, call: Call) -> None:
    register(s, call, s.issue(call), s.objects[call.args["context"]], fresh=False)


def _create_sampler(s: State, call: Call) -> None:
    """The older call says the same, unless an extension's properties are given."""
    pairs = call.args["sampler_properties"] or []
    settings = _SAMPLER_DEFAULTS | dict(zip(pairs[::2], pairs[1::2], strict=True))
    if s.devices.same_driver or len(settings) > len(_SAMPLER_DEFAULTS):
        handle = s.issue(call)
    else:
        context = s.objects[call.args["context"]].handle
        handle = s.cl.create("clCreateSampler", context, *settings.values())
    s.objects[call.result] = Object(handle)


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(("clCreateBuffer", "clCreateBufferWithProperties"), _create),
    **dict.fromkeys((f"clCreateImage{end}" for end in ("", "WithProperties", "2D", "3D")), _create),
    "clCreateSubBuffer": _create_sub_buffer,
    "clCreatePipe": _create_pipe,
    "clCreateSamplerWithProperties": _create_sampler,
}
