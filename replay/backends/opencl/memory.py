"""Makes buffers, images, samplers and SVM. All of the program's device memory is made here."""

import ctypes
import itertools
import math
import re

from offtrace.replay.backends.opencl import padding
from offtrace.replay.backends.opencl.contents import touch
from offtrace.replay.backends.opencl.objects import (
    Context,
    Level,
    LivePlace,
    Memory,
    Object,
    Pixels,
    Store,
)
from offtrace.replay.backends.opencl.recorded import is_host_visible, rewritten
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.opencl.constants import CL, CONSTANTS
from offtrace.tracer.model.opencl.images import mip_levels
from offtrace.tracer.trace.call import Call

MIPMAPS = "cl_khr_mipmap_image"

# Without properties these say the same, and older drivers have only the second.
_OLDER = {
    "clCreateBufferWithProperties": "clCreateBuffer",
    "clCreateImageWithProperties": "clCreateImage",
}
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
_lent: dict[int, LivePlace] = {}
_loans = itertools.count(1)
_take_back = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)(
    lambda _memory, loan: _lent.__delitem__(loan)
)


def create(s: State, call: Call, host: LivePlace | None) -> None:
    args = call.args
    if mip_levels(call) > 1 and not (s.devices.same_driver or MIPMAPS in s.cl.extensions):
        raise UnreplayableError("this device lacks mipmapped images")  # PoCL would abort
    if call.function in _OLDER and not (args["properties"] or s.devices.same_device):
        call = rewritten(call, _OLDER[call.function])
    parent = s.objects[args["image_desc"][-1]] if args.get("image_desc", [0])[-1] else None
    if parent:
        touch(s, parent)
    contents = host.pointer() if host else None
    padded = padding.create_buffer(s, call, contents) if s.run.options.guard_bytes else None
    handle, margins = padded or (s.issue(call, host_ptr=contents), None)
    memory = _register(s, call, handle, s.objects[args["context"]], fresh=not host)
    memory.padding = margins
    if parent:
        memory.store, memory.start, memory.parent = parent.store, parent.start, parent
        parent.store.has_views = True
    if not (host and args["flags"] & CL["CL_MEM_USE_HOST_PTR"]):
        return
    svm = s.svm_at(args["host_ptr"])
    if not (svm and svm[0].maker) or is_host_visible(svm[0].maker):
        s.run.conditions.allow_for(f"the host wrote the memory behind {memory.name} without a map")
    if svm:
        memory.store, memory.start = svm[0].store, svm[1]
    elif not padded:
        _lent[loan := next(_loans)] = host
        s.cl.clSetMemObjectDestructorCallback(handle, _take_back, loan)


def _register(s: State, call: Call, handle: int, context: Context, *, fresh: bool) -> Memory:
    table = s.run.trace.table
    pixels = _pixels(s, handle, call) if table.object_kind(call.result) == "image" else None
    size = pixels.all_bytes if pixels else call.args.get("size")
    memory = Memory(
        handle,
        table.object_name(call.result),
        context,
        Store(fresh),
        size or s.cl.number("clGetMemObjectInfo", handle, of="CL_MEM_SIZE"),
        pixels=pixels,
        read_only=bool(call.args["flags"] & CL["CL_MEM_READ_ONLY"]),
        key=call.result,
    )
    s.objects.add(call, memory)
    return memory


def _pixels(s: State, image: int, maker: Call) -> Pixels:
    width, height, depth, layers, size, format_ = (
        s.cl.number("clGetImageInfo", image, of=f"CL_IMAGE_{name}")
        for name in ("WIDTH", "HEIGHT", "DEPTH", "ARRAY_SIZE", "ELEMENT_SIZE", "FORMAT")
    )
    # Each type's extent, the sides that a level halves, and the coordinates of an origin.
    shapes = {
        CL["CL_MEM_OBJECT_IMAGE1D_ARRAY"]: ((width, layers, 1), 1, 2),
        CL["CL_MEM_OBJECT_IMAGE2D"]: ((width, height, 1), 2, 2),
        CL["CL_MEM_OBJECT_IMAGE2D_ARRAY"]: ((width, height, layers), 2, 3),
        CL["CL_MEM_OBJECT_IMAGE3D"]: ((width, height, depth), 3, 3),
    }
    type_ = s.cl.number("clGetMemObjectInfo", image, of="CL_MEM_TYPE")
    extent, halved, coordinates = shapes.get(type_, ((width, 1, 1), 1, 1))
    count, levels, offset = mip_levels(maker), [], 0
    for number in range(count):
        origin = [*[0] * coordinates, number, 0][: max(3, coordinates + (count > 1))]
        region = [max(side >> number, 1) if i < halved else side for i, side in enumerate(extent)]
        levels.append(Level(origin, region, offset))
        offset += size * math.prod(region)
    return Pixels(extent, size, _CHANNEL_DTYPES.get(format_ >> 32), levels)


def create_sub_buffer(s: State, call: Call) -> None:
    parent = s.objects[call.args["buffer"]]
    touch(s, parent)
    whole = parent.padding
    handle = padding.create_sub_buffer(s, call, parent, whole) if whole else s.issue(call)
    part = _register(s, call, handle, parent.context, fresh=False)
    part.store, part.parent, parent.store.has_views = parent.store, parent, True
    part.start = parent.start + call.args["buffer_create_info"][0]
    part.read_only |= parent.read_only


def create_sampler(s: State, call: Call) -> None:
    """The older call says the same, unless an extension's properties are given."""
    pairs = call.args["sampler_properties"] or []
    settings = _SAMPLER_DEFAULTS | dict(zip(pairs[::2], pairs[1::2], strict=True))
    if s.devices.same_driver or len(settings) > len(_SAMPLER_DEFAULTS):
        handle = s.issue(call)
    else:
        context = s.objects[call.args["context"]].handle
        handle = s.cl.create("clCreateSampler", context, *settings.values())
    s.objects.add(call, Object(handle))
