"""Runs a capsule's launch through the runtime's own entry point for that, where it can."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from offtrace.replay.backends.omp.images import Library
from offtrace.replay.backends.omp.map_lists import live_row, words
from offtrace.replay.backends.omp.runtime import Runtime
from offtrace.replay.backends.omp.state import State
from offtrace.replay.engine.kinds import Adapted
from offtrace.tracer.api.omp.constants import NO_TEAMS, MapType
from offtrace.tracer.api.omp.versions import REPLAY
from offtrace.tracer.model.omp.items import Item

# Of LLVM 23's form.
UNUSED = {"ReuseDeviceAlloc": None, "Globals": None, "NumGlobals": 0, "ReplayOutcome": None}
_DUMMY = bytes(8)  # it copies a block of memory to the device, and complains of an empty one

Fields = Mapping[str, Any]


def is_usable(s: State, library: Library, kernel_args: Fields) -> bool:
    """Tells the user which way the launch goes."""
    obstacle = _obstacle(s.runtime, library, kernel_args)
    way = f"ordinary calls, since {obstacle}" if obstacle else REPLAY
    s.run.findings.note(Adapted(how=f"the capsule runs through {way}"))
    return not obstacle


def _obstacle(runtime: Runtime, library: Library, fields: Fields) -> str | None:
    version = runtime.version
    if not (version.replay and runtime.offers(version.replay)):
        return f"the runtime's own kernel replay is not known for {runtime.name}"
    if fields.get("Version") != version.kernel_args:
        return "its kernel takes parameters in another way than the runtime's own replay passes"
    if fields["DynCGroupMem"] or max(*fields["NumTeams"][1:], *fields["ThreadLimit"][1:]) > 1:
        return (
            "the runtime's own replay passes neither dynamic shared memory nor a second dimension"
        )
    if not (version.replays_on_gpus or library.is_for_host_plugin):
        return f"the kernel replay of {runtime.name} would ask a GPU for an empty grid"
    return None


def issue(s: State, args: Fields, kernel_args: Fields, items: Sequence[Item]) -> int:
    """A capsule's parameters are values, private copies, or blocks that are mapped already."""
    with contextlib.ExitStack() as stack:
        passed = (item for item in items if item.type & MapType.TARGET_PARAM)
        parameters = [_parameter(s, args["DeviceId"], item, stack) for item in passed]
        replay_args = {
            **args,
            **UNUSED,
            "SharedMemorySize": 0,
            "DeviceMemory": _DUMMY,
            "DeviceMemorySize": len(_DUMMY),
            "TgtArgs": words([value for value, _ in parameters]),
            "TgtOffsets": words([offset for _, offset in parameters]),
            "NumArgs": len(parameters),
            # __tgt_target_kernel turns NO_TEAMS into 1. This function would start 2**31 teams.
            "NumTeams": 1 if args["NumTeams"] == NO_TEAMS else kernel_args["NumTeams"][0],
            "ThreadLimit": kernel_args["ThreadLimit"][0],
            "LoopTripCount": kernel_args["Tripcount"],
        }
        return s.threads.run(lambda: s.runtime.call(s.runtime.version.replay, replay_args))


def _parameter(s: State, device: int, item: Item, stack: contextlib.ExitStack) -> tuple[int, int]:
    """A device address or a value, and an offset to add to it."""
    _, live, size, _ = live_row(s, item)
    if item.type & MapType.PRIVATE:
        copy = s.runtime["omp_target_alloc"](size, device)
        stack.callback(s.runtime["omp_target_free"], copy, device)
        s.runtime["omp_target_memcpy"](copy, live, size, 0, 0, device, s.runtime.device_count)
        return copy or 0, item.base - item.begin
    return (live if item.is_value else s.runtime.look_up(device, live)), item.base - item.begin
