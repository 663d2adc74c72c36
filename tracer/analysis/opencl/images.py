"""The sizes and layouts of images."""

import math
from typing import Any, NamedTuple

from offtrace.tracer.analysis.naming import Names
from offtrace.tracer.analysis.work import Layout
from offtrace.tracer.trace.call import Call

_DTYPES = {
    "SNORM_INT8": "int8", "SNORM_INT16": "int16", "UNORM_INT8": "uint8", "UNORM_INT16": "uint16",
    "SIGNED_INT8": "int8", "SIGNED_INT16": "int16", "SIGNED_INT32": "int32",
    "UNSIGNED_INT8": "uint8", "UNSIGNED_INT16": "uint16", "UNSIGNED_INT32": "uint32",
    "HALF_FLOAT": "float16", "FLOAT": "float32",
}  # fmt: skip
_ONE_CHANNEL = ("INTENSITY", "LUMINANCE", "DEPTH", "DEPTH_STENCIL")


class Image(NamedTuple):
    layout: Layout
    pixel_bytes: int
    extent: tuple[int, int, int]

    @property
    def size(self) -> int:
        return self.pixel_bytes * math.prod(self.extent)


def image_made_by(call: Call, names: Names) -> Image:
    args: dict[str, Any] = call.args
    if shared := call.note("shared"):
        order, type_, extent = shared["order"], shared["channel_type"], tuple(shared["size"])
    elif "image_desc" in args:
        order, type_ = args["image_format"]
        kind, width, height, depth, layers, *_ = args["image_desc"]
        shape = names.enum("cl_mem_object_type", kind).removeprefix("CL_MEM_OBJECT_IMAGE")
        extent = {
            "1D_ARRAY": (width, layers, 1),
            "2D": (width, height, 1),
            "2D_ARRAY": (width, height, layers),
            "3D": (width, height, depth),
        }.get(shape, (width, 1, 1))
    else:
        order, type_ = args.get("image_format", (0, 0))
        extent = tuple(args.get(f"image_{side}", 1) for side in ("width", "height", "depth"))
    channels = names.enum("cl_channel_order", order).removeprefix("CL_").removeprefix("s")
    channels = "R" if channels in _ONE_CHANNEL or not channels.isalpha() else channels
    type_name = names.enum("cl_channel_type", type_).removeprefix("CL_")
    if type_name not in _DTYPES:  # all channels are packed into one number
        channels = "R"
    dtype = _DTYPES.get(type_name, "uint16" if "SHORT" in type_name else "uint32")
    bits = int(dtype.lstrip("uintfloa"))
    return Image(Layout(dtype, extent[0], channels), bits // 8 * len(channels), extent)
