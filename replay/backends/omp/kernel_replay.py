"""Runs a capsule's launch through the runtime's own entry point for that, where it can."""

import contextlib
import re
from typing import TYPE_CHECKING

from offtrace.replay.backends.omp.map_lists import live_row, words
from offtrace.replay.backends.omp.operands import Operand
from offtrace.replay.engine.kinds import Adapted
from offtrace.tracer.analysis.omp.items import Item, device_of
from offtrace.tracer.api.omp.constants import NO_TEAMS, MapType

if TYPE_CHECKING:
    from offtrace.replay.backends.omp.launches import Launch

_FUNCTION = "__tgt_target_kernel_replay"
# Those whose signature is the table's, and the version of KernelArgs that each assumes.
_ARGS_VERSIONS = {"19": 3, "22": 3}
_DUMMY = bytes(8)  # it copies a block of memory to the device, and complains of an empty one


def chosen_for(launch: "Launch") -> bool:
    """Tells the user which way the launch goes."""
    obstacle = _obstacle(launch)
    way = f"ordinary calls, since {obstacle}" if obstacle else _FUNCTION
    launch.s.run.findings.note(Adapted(how=f"the capsule runs through {way}"))
    return not obstacle


def _obstacle(launch: "Launch") -> str | None:
    runtime, fields = launch.s.runtime, launch.kernel_args
    llvm = re.search(r"\.so\.(\d+)", runtime.name)
    if not llvm or llvm[1] not in _ARGS_VERSIONS or not runtime.offers(_FUNCTION):
        return f"the runtime's own kernel replay is not known for {runtime.name}"
    if fields.get("Version") != _ARGS_VERSIONS[llvm[1]]:
        return "its kernel takes parameters in another way than the runtime's own replay passes"
    if fields["DynCGroupMem"] or max(*fields["NumTeams"][1:], *fields["ThreadLimit"][1:]) > 1:
        return (
            "the runtime's own replay passes neither dynamic shared memory nor a second dimension"
        )
    # It leaves the second and third dimension at 0, and only LLVM 19 ignores those on a GPU.
    if llvm[1] != "19" and not launch.s.images.kernel(launch.key)[1].is_for_host_plugin:
        return f"the kernel replay of {runtime.name} would ask a GPU for an empty grid"
    return None


def issue(launch: "Launch") -> int:
    """A capsule's maps are all parameters: values, private copies, or blocks that are there."""
    with contextlib.ExitStack() as stack:
        parameters = [_parameter(launch, item, stack) for item in launch.items]
        args = {
            **launch.args,
            "DeviceMemory": _DUMMY,
            "DeviceMemorySize": len(_DUMMY),
            "TgtArgs": words([value for value, _ in parameters]),
            "TgtOffsets": words([offset for _, offset in parameters]),
            "NumArgs": len(parameters),
            "NumTeams": _teams(launch),
            "ThreadLimit": launch.kernel_args["ThreadLimit"][0],
            "LoopTripCount": launch.kernel_args["Tripcount"],
        }
        return int(launch.s.runtime.call(_FUNCTION, args))


def _teams(launch: "Launch") -> int:
    """__tgt_target_kernel turns NO_TEAMS into 1. The runtime's replay would start 2**31 teams."""
    return 1 if launch.args["NumTeams"] == NO_TEAMS else int(launch.kernel_args["NumTeams"][0])


def _parameter(launch: "Launch", item: Item, stack: contextlib.ExitStack) -> tuple[int, int]:
    s, device, offset = launch.s, launch.live_device, item.base - item.begin
    _, live, size, _ = live_row(s, item)
    if item.type & MapType.PRIVATE:
        copy = s.runtime["omp_target_alloc"](size, device)
        stack.callback(s.runtime["omp_target_free"], copy, device)
        s.runtime["omp_target_memcpy"](copy, live, size, 0, 0, device, s.runtime.device_count)
        return copy or 0, offset
    block = not item.is_value and s.memory.block_at(device_of(launch.call) or 0, item.begin)
    return (Operand(s, block, device).address(), offset) if block else (live, 0)
