"""The name, type and shape that some memory has for a kernel, and the places in it."""

import itertools
import math
import re
from typing import NamedTuple

import numpy as np

from offtrace.replay.tools.history.flow import Flow, Part, stem_of
from offtrace.tracer.analysis.details import Argument, Launch, Layout
from offtrace.tracer.api.opencl.types import ELEMENT_DTYPES
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.model.opencl.images import Image
from offtrace.tracer.model.pausing import Steps

_CHANNELS = ("", "R", "RG", "RGB", "RGBA")
_C_TYPE = re.compile(rf"(?<![\w<])(?:__)?({'|'.join(ELEMENT_DTYPES)})(\d*)\b(?![^<]*>)")


class Shape(NamedTuple):
    argument: str  # empty if the kernel's name for it is not known
    layout: Layout  # with no type or no width, if those are not known


def shape_of(
    flow: Flow, part: Part, call: int, dtype: str | None = None, sides: tuple[int, ...] = ()
) -> Steps[Shape]:
    """As at the nearest launch that was given it. The last two are what a replay found."""
    name, launch, argument, near = "", Launch(), None, flow.nearest_launch(part, call)
    if near is not None:
        recorded = flow.trace.call(near)
        launch = yield from flow.details(recorded).launch(recorded)
        argument = next((each for each in launch.arguments if _is_for(each, part)), None)
        variable = flow.details(recorded).variables(recorded).get(part.memory.address, "")
        name = stem_of(variable or (argument.name if argument else "")) * (near == call)
    name *= name != stem_of(part.name)
    if image := flow.images.get(part.memory.key):
        return Shape(name, image_layout(image))
    declared, lanes = _pointee(argument.remark) if argument else ("", 1)
    if not (dtype := dtype or declared):
        return Shape(name, Layout())
    count = part.size // np.dtype(dtype).itemsize
    lengths = [int(each) for each in re.findall(r"\[\d*:(\d+)\]", part.memory.variable)]
    return Shape(name, _fitted(dtype, count, lanes, launch, sides or tuple(reversed(lengths))))


def image_layout(image: Image) -> Layout:
    width, rows, slices = image.extent
    return Layout(image.dtype, width, image.channels, rows * (slices > 1))


def _is_for(argument: Argument, part: Part) -> bool:
    if argument.address:
        return argument.address == part.memory.address + part.start
    return part.name in (argument.object_name, argument.name)


def _pointee(c_type: str) -> tuple[str, int]:
    """Its element type, and the length of its vectors."""
    if c_type.count("*") > 1:
        return "uint64", 1
    found = _C_TYPE.search(re.sub(r"\bunsigned\s+", "u", c_type)) if "*" in c_type else None
    return (ELEMENT_DTYPES[found[1]], int(found[2] or 1)) if found else ("", 1)


def _fitted(dtype: str, count: int, lanes: int, launch: Launch, sides: tuple[int, ...]) -> Layout:
    """A buffer has rows if it is declared so, or if a launch with rows just covers it."""
    options = [sides] * (len(sides) > 1)
    if math.prod(launch.grid[1:]) > 1:
        numbers = [int(each.value) for each in launch.arguments if each.value.isdecimal()]
        options.append(launch.grid)
        # A launch is often rounded up to whole groups, and gets the real sides as arguments.
        pairs = (*itertools.permutations(numbers[:16], 2), *zip(numbers, numbers, strict=True))
        options += [(x, y) for x, y in pairs if 1 < x <= launch.grid[0] and 1 < y <= launch.grid[1]]
    for width, rows, *slices in options:
        channels, rest = divmod(count, max(width * rows * math.prod(slices), 1))
        if not rest and 0 < channels <= 4 and lanes in (1, channels):
            return Layout(dtype, width, _CHANNELS[channels], rows * (math.prod(slices) > 1))
    return Layout(dtype)


def place_of(layout: Layout, element: int) -> tuple[int, ...]:
    """The x and y of an element's pixel, and z if there are slices. Without rows, its index."""
    if not layout.width:
        return (element,)
    y, x = divmod(element // len(layout.channels), layout.width)
    return (x, y % layout.rows, y // layout.rows) if layout.rows else (x, y)


def place_text(layout: Layout, element: int) -> str:
    place = place_of(layout, element)
    return str(place) if layout.width else f"[{element}]"


def parsed_place(text: str) -> tuple[int, ...]:
    numbers = re.split(r"\s*,\s*|\s+", text.strip().strip("()[]").strip())
    if len(numbers) > 3 or not all(re.fullmatch("[0-9]{1,18}", each) for each in numbers):
        raise OfftraceError(f"{text!r} is no element; write its index, or a pixel as 5,3")
    return tuple(map(int, numbers))


def element_at(layout: Layout, place: tuple[int, ...], count: int, name: str) -> int:
    """The index of an element, or of a pixel's first one. There are `count` elements in all."""
    if len(place) == 1:
        if not 0 <= place[0] < count:
            raise OfftraceError(f"{name} has {count:,} elements of {layout.dtype}, counted from 0")
        return place[0]
    if not layout.width:
        raise OfftraceError(f"the width of {name} is not known; give the element's index")
    all_rows = count // (layout.width * len(layout.channels))
    rows = layout.rows or all_rows
    (x, y, z), sides = (*place, 0)[:3], (layout.width, rows, all_rows // max(rows, 1))
    if not all(0 <= at < side for at, side in zip((x, y, z), sides, strict=True)):
        size = "×".join(map(str, sides[: 3 if layout.rows else 2]))  # noqa: RUF001
        raise OfftraceError(f"{name} has {size} pixels, counted from 0")
    return ((z * rows + y) * layout.width + x) * len(layout.channels)
