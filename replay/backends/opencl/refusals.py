"""Says which rule a refused launch broke, and what the limit is on the replay's device."""

import math
from collections.abc import Iterator

import numpy as np

from offtrace.replay.backends.opencl.objects import Kernel
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.backends.shared.changes import sizes_text
from offtrace.replay.engine.messages import Refusal
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.call import Call

Broken = Iterator[tuple[str, str]]  # a rule with its limit, and what to do

_SMALLER = "Use a smaller local size, or pass NULL to let the driver choose."
_SIZE_FAULTS = (CL["CL_INVALID_WORK_GROUP_SIZE"], CL["CL_INVALID_WORK_ITEM_SIZE"])


def explain(s: State, call: Call) -> Refusal | None:
    kernel, queue = (s.objects.get(call.args[name]) for name in ("kernel", "command_queue"))
    if not (isinstance(kernel, Kernel) and queue and queue.handle):
        return None
    limits = _Limits(
        s, kernel, s.cl.number("clGetCommandQueueInfo", queue.handle, of="CL_QUEUE_DEVICE")
    )
    if call.status == CL["CL_INVALID_KERNEL_ARGS"]:
        broken = _unset_arguments(kernel)
    elif call.status in _SIZE_FAULTS:
        broken = limits.local_size(call)
    elif call.status == CL["CL_OUT_OF_RESOURCES"]:
        broken = limits.resources(call)
    else:
        broken = _range(call)
    return next((Refusal(call.id, *each) for each in broken), None)


def _unset_arguments(kernel: Kernel) -> Broken:
    for index in range(len(kernel.parameters)):
        if index not in kernel.arguments:
            name = kernel.parameters[index].name
            advice = "Set it before the launch, and check what clSetKernelArg returns."
            yield f"argument {index}{f' ({name})' * bool(name)} was never set", advice


def _range(call: Call) -> Broken:
    dimensions, whole = call.args.get("work_dim", 1), call.args.get("global_work_size", [1])
    if call.status == CL["CL_INVALID_WORK_DIMENSION"]:
        yield f"work_dim is {dimensions}, and must be 1, 2 or 3", "Pass the number of dimensions."
    if call.status == CL["CL_INVALID_GLOBAL_WORK_SIZE"] and not (whole and all(whole)):
        yield "the global size is missing or 0", "Skip the launch when there is no work."


class _Limits:
    def __init__(self, s: State, kernel: Kernel, device: int) -> None:
        self._cl, self._kernel, self._device = s.cl, kernel, device
        self._owner = "the device's" if s.devices.same_device else "the replay device's"

    def _of_device(self, name: str) -> list[int]:
        return _sizes(self._cl.answer("clGetDeviceInfo", self._device, of=f"CL_DEVICE_{name}"))

    def _of_kernel(self, name: str) -> list[int]:
        subject = self._kernel.handle, self._device
        return _sizes(self._cl.answer("clGetKernelWorkGroupInfo", *subject, of=f"CL_KERNEL_{name}"))

    def local_size(self, call: Call) -> Broken:
        whole, local = (
            call.args.get("global_work_size") or [1],
            call.args.get("local_work_size", [1]),
        )
        required = self._of_kernel("COMPILE_WORK_GROUP_SIZE")
        if any(required) and [*(local or ()), 1, 1][:3] != required:
            given = sizes_text(local) if local else "NULL"
            yield (
                f"the local size is {given}, and the kernel requires {sizes_text(required)}",
                "Launch it with that local size, or change its reqd_work_group_size.",
            )
        yield from self._too_many(local or ())
        for dimension, (size, part) in enumerate(zip(whole, local or (), strict=False)):
            if not part or size % part:
                where = f" in dimension {dimension}" * (len(whole) > 1)
                rounded = f" to {size + -size % part}" if part else ""
                yield (
                    f"the local size {part} does not divide the global size {size}{where}",
                    f"Round the global size up{rounded}, and let the extra work-items return.",
                )

    def _too_many(self, local: list[int] | tuple[()]) -> Broken:
        items = math.prod(local)
        total = f"the local size {sizes_text(local)} is {items} work-items"
        for limit in self._of_device("MAX_WORK_GROUP_SIZE"):
            if items > limit:
                name = "CL_DEVICE_MAX_WORK_GROUP_SIZE"
                yield f"{total}, over {self._owner} limit of {limit} ({name})", _SMALLER
        limits = self._of_device("MAX_WORK_ITEM_SIZES")
        for dimension, (size, limit) in enumerate(zip(local, limits, strict=False)):
            if size > limit:
                yield (
                    (
                        f"the local size is {size} in dimension {dimension}, over "
                        f"{self._owner} limit of {limit} (CL_DEVICE_MAX_WORK_ITEM_SIZES)"
                    ),
                    _SMALLER,
                )
        for limit in self._of_kernel("WORK_GROUP_SIZE"):
            if items > limit:
                name = "CL_KERNEL_WORK_GROUP_SIZE"
                yield f"{total}, over this kernel's limit of {limit} ({name})", _SMALLER

    def resources(self, call: Call) -> Broken:
        given = sum(a.size or 0 for a in self._kernel.arguments.values() if a.value is None)
        used = max([given, *self._of_kernel("LOCAL_MEM_SIZE")])
        for limit in self._of_device("LOCAL_MEM_SIZE"):
            if used > limit:
                yield (
                    (
                        f"it needs {used} bytes of local memory, over {self._owner} limit of "
                        f"{limit} (CL_DEVICE_LOCAL_MEM_SIZE)"
                    ),
                    "Use smaller tiles.",
                )
        yield from self._too_many(call.args.get("local_work_size") or ())


def _sizes(answer: bytes) -> list[int]:
    return [int(size) for size in np.frombuffer(answer, np.uint64)]
