"""The sizes and layouts of images."""

import math
from typing import Any, NamedTuple

from offtrace.tracer.api.opencl.constants import CONSTANTS
from offtrace.tracer.api.opencl.notes import SHARED
from offtrace.tracer.trace.call import Call

_DTYPES = {
    "SNORM_INT8": "int8", "SNORM_INT16": "int16", "UNORM_INT8": "uint8", "UNORM_INT16": "uint16",
    "SIGNED_INT8": "int8", "SIGNED_INT16": "int16", "SIGNED_INT32": "int32",
    "UNSIGNED_INT8": "uint8", "UNSIGNED_INT16": "uint16", "UNSIGNED_INT32": "uint32",
    "HALF_FLOAT": "float16", "FLOAT": "float32",
}  # fmt: skip
_ONE_CHANNEL = ("INTENSITY", "LUMINANCE", "DEPTH", "DEPTH_STENCIL")


class Image(NamedTuple):
    dtype: str  # of a channel, as NumPy names it
    channels: str
    pixel_bytes: int
    extent: tuple[int, ...]  # three sides

    @property
    def size(self) -> int:
        return self.pixel_bytes * math.prod(self.extent)


def image_made_by(call: Call) -> Image:
    args: dict[str, Any] = call.args
    if shared := call.note(SHARED):
        order, type_ = shared["order"], shared["channel_type"]
        extent: tuple[int, ...] = tuple(shared["size"])
    elif "image_desc" in args:
        order, type_ = args["image_format"]
        kind, width, height, depth, layers, *_ = args["image_desc"]
        shape = _name_of("cl_mem_object_type", kind).removeprefix("CL_MEM_OBJECT_IMAGE")
        extent = {
            "1D_ARRAY": (width, layers, 1),
            "2D": (width, height, 1),
            "2D_ARRAY": (width, height, layers),
            "3D": (width, height, depth),
        }.get(shape, (width, 1, 1))
    else:
        order, type_ = args.get("image_format", (0, 0))
        extent = tuple(args.get(f"image_{side}", 1) for side in ("width", "height", "depth"))
    channels = _name_of("cl_channel_order", order).removeprefix("CL_").removeprefix("s")
    channels = "R" if channels in _ONE_CHANNEL or not channels.isalpha() else channels
    type_name = _name_of("cl_channel_type", type_).removeprefix("CL_")
    if type_name not in _DTYPES:  # all channels are packed into one number
        channels = "R"
    dtype = _DTYPES.get(type_name, "uint16" if "SHORT" in type_name else "uint32")
    bits = int(dtype.lstrip("uintfloa"))
    return Image(dtype, channels, bits // 8 * len(channels), extent)


def mip_levels(maker: Call) -> int:
    *_, levels, _, _ = maker.args.get("image_desc") or (0, 0, 0)
    return int(levels or 1)


def _name_of(group: str, value: int) -> str:
    return next((name for name, each in CONSTANTS[group].items() if each == value), "")
