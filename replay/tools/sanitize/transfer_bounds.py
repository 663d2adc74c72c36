"""OpenCL transfers that leave their buffer, image or shared allocation. This needs no replay.

A driver refuses the first two kinds, which programs often ignore. It may carry out the third.
"""

import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from offtrace.replay.tools.sanitize.report import Finding, Severity
from offtrace.replay.tools.sanitize.session import Session
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.api import effects
from offtrace.tracer.api.opencl import OPENCL
from offtrace.tracer.model.declared import as_list, effects_of
from offtrace.tracer.model.opencl.images import image_made_by, mip_levels
from offtrace.tracer.model.ranges import RangeMap
from offtrace.tracer.trace.call import Call

_IMAGE_MAKERS = [each.name for each in OPENCL.functions if "image_format" in each.params]
_MAKERS = [
    function.name
    for function in OPENCL.functions
    if function.result.names == "buffer" and function.params.keys() & {"size", "buffer_create_info"}
]


class _Memory(NamedTuple):
    name: str
    size: int
    maker: int
    extent: tuple[int, ...] = ()  # of an image


def _places(function: str) -> Iterator[tuple[str, effects.Location]]:
    for effect in effects_of(function):
        if isinstance(effect, effects.Copy):
            yield "read", effect.source
        if isinstance(effect, effects.Copy | effects.Fill):
            yield "write", effect.target
        if isinstance(effect, effects.Map):
            yield "map", effect.memory


def check_transfers(session: Session) -> None:
    trace, opencl = session.trace, [function.name for function in OPENCL.functions]

    def numbers(names: list[str]) -> list[int]:
        return [i for i, function in enumerate(trace.table.functions) if function.name in names]

    transfers = numbers([name for name in opencl if any(_places(name))])
    always = numbers([name for name in opencl if _concerns_svm(name)])
    has_failures = any(
        (np.isin(c.function, transfers) & (c.status != 0)).any() for c in trace.columns()
    )
    wanted = always + (transfers + numbers([*_MAKERS, *_IMAGE_MAKERS])) * has_failures
    bounds = _Bounds(session)
    for call in trace.calls(where=lambda calls: np.isin(calls.function, wanted)):
        bounds.apply(call)
    for finding in bounds.findings():
        session.add(finding)


def _concerns_svm(function: str) -> bool:
    return any(
        isinstance(each, effects.Allocate | effects.Free) for each in effects_of(function)
    ) or any(isinstance(where, effects.Pointer) for _, where in _places(function))


class _Bounds:
    def __init__(self, session: Session) -> None:
        self._trace = session.trace
        self._buffers: dict[int, _Memory] = {}
        self._shared: dict[int, RangeMap[_Memory]] = {}  # by process
        self._overruns: list[tuple[Call, str, _Memory, str]] = []
        self._last_success: dict[tuple[str, _Memory], int] = {}

    def apply(self, call: Call) -> None:
        args, shared = call.args, self._shared.setdefault(call.process, RangeMap())
        if call.function in _MAKERS and call.result:
            size = args["size"] if "size" in args else args["buffer_create_info"][1]
            self._buffers[call.result] = _Memory(
                self._trace.object_name(call.result), size, call.id
            )
        if call.function in _IMAGE_MAKERS and call.result and mip_levels(call) == 1:
            image, name = image_made_by(call), self._trace.object_name(call.result)
            self._buffers[call.result] = _Memory(name, image.size, call.id, image.extent)
        for effect in effects_of(call.function):
            if isinstance(effect, effects.Allocate) and call.result:
                size = args[effect.size]
                shared.add(call.result, size, _Memory(f"SVM at {call.result:#x}", size, call.id))
            elif isinstance(effect, effects.Free) and not call.status:
                for address in as_list(args[effect.addresses]):
                    if freed := shared.find(address, 1):
                        shared.remove(freed)
        for verb, where in _places(call.function):
            if not (found := self._excess(call, where, shared)):
                continue
            memory, excess = found
            if excess:
                self._overruns.append((call, verb, memory, excess))
            elif not call.status:
                self._last_success[call.function, memory] = call.id

    def _excess(
        self, call: Call, where: effects.Location, shared: RangeMap[_Memory]
    ) -> tuple[_Memory, str] | None:
        """The memory in which a transfer starts, and how far it goes beyond that, if it does."""
        if isinstance(where, effects.Pixels):
            origin, region = call.args[where.origin], call.args[where.region]
            image = self._buffers.get(call.args[where.memory])
            if not (image and image.extent and origin and region):
                return None
            ends = [start + size for start, size in zip(origin, region, strict=True)]
            is_outside = bool(call.status) and any(map(operator.gt, ends, image.extent))
            shape, size = ("x".join(map(str, each)) for each in (ends, image.extent))
            return image, f"up to {shape}, outside of {image.name} of {size} pixels" * is_outside
        if not (found := self._reach(call, where, shared)):
            return None
        memory, end = found
        text = f"{counted(end - memory.size, 'byte')} past the end of {memory.name}"
        return memory, f"{text} of {memory.size:,} bytes" * (end > memory.size)

    def _reach(
        self, call: Call, where: effects.Location, shared: RangeMap[_Memory]
    ) -> tuple[_Memory, int] | None:
        """The memory in which a transfer starts, and the offset at which it ends."""
        args = call.args
        if isinstance(where, effects.Pointer):
            found = shared.find(args[where.address], 1)
            return found and (found.value, args[where.address] - found.start + args[where.size])
        if not isinstance(where, effects.Span | effects.Rectangle):
            return None
        if not (memory := self._buffers.get(args[where.memory])):
            return None
        if isinstance(where, effects.Span):
            return memory, args[where.offset] + args.get(where.size, 0)
        if not (args[where.origin] and args[where.region]):
            return None
        (x, y, z), (width, rows, slices) = args[where.origin], args[where.region]
        row_pitch = args[where.row_pitch] or width
        slice_pitch = args[where.slice_pitch] or rows * row_pitch
        return memory, x + width + (y + rows - 1) * row_pitch + (z + slices - 1) * slice_pitch

    def findings(self) -> Iterator[Finding]:
        for call, verb, memory, excess in self._overruns:
            deed = f"tried to {verb}" if call.status else f"{verb}s"
            outcome = ", and so moved nothing" * bool(call.status)
            message = f"{call.function} {deed} {excess}{outcome}"
            # The program may have seen the refusal, and tried again.
            is_mended = call.status and self._last_success.get((call.function, memory), 0) > call.id
            severity: Severity = "warning" if is_mended else "error"
            unit = "pixels" if memory.extent else "bytes"
            advice = f"Compare its offset and size, in {unit}, with the size that was allocated."
            yield Finding(
                "out-of-bounds", severity, call.id, message, advice, None, memory.name, memory.maker
            )
