"""OpenCL's launches with changes. Those to code or arguments go to a kernel of their own."""

import contextlib
import ctypes
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from offtrace.replay.backends.opencl import kernels
from offtrace.replay.backends.opencl.driver import RefusedError, check
from offtrace.replay.backends.opencl.held_launches import HeldLaunch
from offtrace.replay.backends.opencl.objects import Kernel, OwnEvent
from offtrace.replay.backends.opencl.operands import OpenclLaunch
from offtrace.replay.backends.opencl.rebuilding import Rebuilder, spare_ids, text_of
from offtrace.replay.backends.shared.changes import Changes, SourceFile, UnfitError, sizes_text
from offtrace.replay.backends.shared.values import value_bytes
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.model.opencl.signatures import signature_in

_USUAL_GROUP, _USUAL_WIDTH = 256, 32


def defines(source: SourceFile, kernel: str) -> bool:
    return bool(signature_in(text_of(source), kernel).line)


@dataclass
class Variant:
    launch: OpenclLaunch
    changes: Changes
    args: dict[str, Any]
    timed_queue: Any  # gives it when asked
    grown: dict[int, int]  # the new sizes of local memory, by argument

    def run(self) -> int:
        s, handle = self.launch.s, ctypes.c_uint64()
        alone = {"num_events_in_wait_list": 0, "event_wait_list": None}
        call = replace(self.launch.call, args=self.args)
        try:
            s.issue(call, command_queue=self.timed_queue(), event=ctypes.byref(handle), **alone)
            event = OwnEvent(s.cl, handle.value)
            check(event.wait())
        except RefusedError as refusal:
            raise UnfitError(f"{call.kernel}, {self.changes.text}, ends in {refusal}") from None
        start, end = (
            s.cl.number("clGetEventProfilingInfo", event.handle, of=f"CL_PROFILING_COMMAND_{point}")
            for point in ("START", "END")
        )
        return end - start

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        self.launch.args = self.args
        yield

    def settings(self) -> dict[str, Any]:
        return {"local": list(self.args.get("local_work_size") or ()) or None}

    def advice(self) -> list[str]:
        call, steps = self.launch.call, []
        old, new = (
            f"{{{', '.join(map(str, sizes))}}}"
            if (sizes := args.get("local_work_size"))
            else "NULL"
            for args in (call.args, self.args)
        )
        if old != new:
            steps.append(f"launch {call.kernel} with local_work_size {new} instead of {old}")
        steps += [
            f"give argument {i} {size} bytes of local memory" for i, size in self.grown.items()
        ]
        if self.changes.build_options:
            steps.append(f"build it with {self.changes.build_options}")
        return steps


class VariantBuilder:
    def __init__(self, launch: OpenclLaunch) -> None:
        self._s, self._rebuilder = launch.s, Rebuilder(launch.s)
        self._modified: dict[tuple[object, ...], int] = {}
        self._timed_queue = cache(self._new_timed_queue)

    def _new_timed_queue(self, context: int, device: int) -> int:
        flags = CL["CL_QUEUE_PROFILING_ENABLE"]
        return self._s.cl.create("clCreateCommandQueue", context, device, flags)

    def _device(self, launch: OpenclLaunch) -> int:
        queue = self._s.objects[launch.call.args["command_queue"]].handle
        return self._s.cl.number("clGetCommandQueueInfo", queue, of="CL_QUEUE_DEVICE")

    def _group_info(self, launch: OpenclLaunch, kernel: Kernel, name: str) -> list[int]:
        subject = kernel.handle, self._device(launch)
        answer = self._s.cl.answer("clGetKernelWorkGroupInfo", *subject, of=f"CL_KERNEL_{name}")
        return [size for size in np.frombuffer(answer, np.uint64).tolist() if size]

    def variant(self, launch: OpenclLaunch, changes: Changes) -> Variant:
        call, grown = launch.call, dict[int, int]()
        changes.refuse(("--teams", "--threads"), "OpenCL has --global and --local instead")
        if launch.kernel.program.is_edited and not changes:
            raise UnreplayableError(f"the unchanged {call.kernel} does not build here")
        args = dict(call.args)
        if isinstance(launch, HeldLaunch) and not changes:  # its kernel has other arguments now
            args["kernel"] = self._modified_kernel(launch, changes)
            self._set_arguments(launch, self._s.objects[args["kernel"]], changes, grown)
        elif changes:
            args["kernel"] = self._modified_kernel(launch, changes)
            modified = self._s.objects[args["kernel"]]
            if "work_dim" in args:
                args |= self._sizes(launch, modified, changes)
            else:
                changes.refuse(("--global", "--local"), "clEnqueueTask runs one work-item")
            grown = _grown(launch, args.get("local_work_size"))
            self._set_arguments(launch, modified, changes, grown)
        context, device = launch.kernel.program.context.handle, self._device(launch)
        return Variant(launch, changes, args, lambda: self._timed_queue(context, device), grown)

    def _modified_kernel(self, launch: OpenclLaunch, changes: Changes) -> int:
        program = launch.kernel.program
        name = self._s.run.trace.symbol_of(launch.call.kernel or "")
        if changes.source or changes.build_options:
            program = self._rebuilder.program(launch.call, changes)
        if (key := (program, name, changes)) not in self._modified:
            try:
                modified = kernels.named(self._s, program, name, {})
            except RefusedError as refusal:
                raise UnfitError(
                    f"built with {changes.text}, the program has no kernel {name} ({refusal}); "
                    "keep its name"
                ) from None
            if len(modified.parameters) != len(launch.kernel.parameters):
                raise UnfitError(
                    f"the changed {name} has {len(modified.parameters)} parameters, and the trace "
                    f"has arguments for {len(launch.kernel.parameters)}; keep its parameters"
                )
            self._modified[key] = next(spare_ids)
            self._s.objects[self._modified[key]] = modified
        return self._modified[key]

    def _sizes(self, launch: OpenclLaunch, kernel: Kernel, changes: Changes) -> dict[str, Any]:
        args, name = launch.call.args, launch.call.kernel
        whole = changes.global_size or args["global_work_size"]
        required = self._group_info(launch, kernel, "COMPILE_WORK_GROUP_SIZE")[: len(whole)]
        usual = required or args["local_work_size"] or ()
        local = usual if changes.local_size is None else changes.local_size
        if local and len(local) != len(whole):
            raise UnfitError(
                f"{name} has the global size {sizes_text(whole)} and the local size "
                f"{sizes_text(local)}; give --local as many dimensions, or say auto"
            )
        if required and [*local] != required:
            raise UnfitError(f"the source of {name} requires work-groups of {sizes_text(required)}")
        for most in self._group_info(launch, kernel, "WORK_GROUP_SIZE"):
            if math.prod(local) > most:
                raise UnfitError(f"{name} allows {most} work-items in a group here; use fewer")
        options = kernel.program.types.options if kernel.program.types else ""
        is_uneven = any(size % part for size, part in zip(whole, local, strict=False))
        if is_uneven and not any(f"-cl-std=CL{version}" in options for version in "23"):
            raise UnfitError(
                f"the local size {sizes_text(local)} does not divide the global size "
                f"{sizes_text(whole)} of launch {launch.call.launch}; choose one that does"
            )
        offset = args["global_work_offset"]
        return {
            "work_dim": len(whole),
            "global_work_offset": offset and [*offset, 0, 0][: len(whole)],
            "global_work_size": whole,
            "local_work_size": local or None,
        }

    def _set_arguments(
        self, launch: OpenclLaunch, modified: Kernel, changes: Changes, grown: dict[int, int]
    ) -> None:
        changed: dict[int, dict[str, Any]] = {i: {"size": size} for i, size in grown.items()}
        changed |= dict(_new_argument(launch, modified, *each) for each in changes.args)
        for index, argument in launch.kernel.arguments.items():
            try:
                kernels.bind(self._s, modified, index, replace(argument, **changed.get(index, {})))
            except RefusedError as refusal:
                raise UnfitError(
                    f"the changed {launch.call.kernel} does not take argument {index} ({refusal}); "
                    "keep its parameters' types"
                ) from None

    def shapes(self, launch: OpenclLaunch) -> list[Changes]:
        whole = launch.call.args.get("global_work_size")
        if not whole or self._group_info(launch, launch.kernel, "COMPILE_WORK_GROUP_SIZE"):
            return [Changes()]
        (most,) = self._group_info(launch, launch.kernel, "WORK_GROUP_SIZE")
        query = "clGetDeviceInfo", self._device(launch)
        limits = np.frombuffer(self._s.cl.answer(*query, of="CL_DEVICE_MAX_WORK_ITEM_SIZES"), "u8")
        divisors = [
            [n for n in range(1, min(size, most, limit) + 1) if size % n == 0]
            for size, limit in zip(whole, limits.tolist(), strict=False)
        ]
        sizes = [each for each in itertools.product(*divisors) if math.prod(each) <= most]
        sizes.sort(key=_oddness)
        # Without a size, nothing bounds what a group needs of the local memory that it is given.
        by_driver = [] if _local_memory(launch) else [()]
        recorded = tuple(launch.call.args["local_work_size"] or ())
        others = [each for each in (*sizes[:1], *by_driver, *sizes[1:]) if each != recorded]
        return [Changes(), *(Changes(local_size=each) for each in others)]


def _oddness(local: tuple[int, ...]) -> float:
    size = math.prod(local)
    narrowness = max(0, math.log2(_USUAL_WIDTH / local[0]))
    return abs(math.log2(size / _USUAL_GROUP)) + narrowness + bool(size % _USUAL_WIDTH)


def _local_memory(launch: OpenclLaunch) -> dict[int, int]:
    """The sizes of the arguments that are that."""
    return {
        index: argument.size
        for index, argument in launch.kernel.arguments.items()
        if argument.size and argument.value is None
        if argument.size != 8 or launch.kernel.parameters[index].is_local
    }


def _grown(launch: OpenclLaunch, local: Any) -> dict[int, int]:
    """Local memory grows with the group: a kernel that overruns it may still seem right."""
    recorded = launch.call.args.get("local_work_size")
    if not (local and recorded) or math.prod(local) <= math.prod(recorded):
        return {}
    new, old = math.prod(local), math.prod(recorded)
    return {index: -(-size * new // old) for index, size in _local_memory(launch).items()}


def _new_argument(
    launch: OpenclLaunch, modified: Kernel, which: str, text: str
) -> tuple[int, dict[str, Any]]:
    names = {parameter.name: index for index, parameter in modified.parameters.items()}
    index = int(which) if which.isdecimal() else names.get(which, len(names) + 1)
    if not (argument := launch.kernel.arguments.get(index)):
        listed = ", ".join(f"{i} {each.name}".strip() for i, each in modified.parameters.items())
        raise UnfitError(f"{launch.call.kernel} has no argument {which}; it has {listed or 'none'}")
    parameter, value = modified.parameters[index], argument.value
    if index in _local_memory(launch):
        if not text.isdecimal() or not 0 < int(text) < 1 << 32:
            raise UnfitError(f"argument {which} is local memory; give its size in bytes")
        return index, {"size": int(text)}
    if isinstance(value, list | int | None):
        raise UnfitError(f"argument {which} is an object or a pointer; --arg changes only values")
    return index, {"value": value_bytes(which, text, bytes(value), parameter.dtype())}
