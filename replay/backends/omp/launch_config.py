"""The arguments and the code of a recorded launch."""

import numpy as np
import xxhash

from offtrace.replay.backends.protocols import LaunchConfig
from offtrace.tracer.analysis.omp.constructs import variable_names
from offtrace.tracer.analysis.omp.items import items_of, kernel_args_of
from offtrace.tracer.api import notes
from offtrace.tracer.api.effects import Register
from offtrace.tracer.api.omp.constants import MapType
from offtrace.tracer.api.omp.notes import IMAGES
from offtrace.tracer.model.declared import functions_with
from offtrace.tracer.model.omp.entries import entries_of
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

_SIZES = {"NumTeams": "num_teams", "ThreadLimit": "thread_limit", "Tripcount": "the trip count"}
_ADDRESSES = range(1 << 40, 1 << 47)  # as a double, it would be less than 1e-308


def of(trace: Trace, launch: Call) -> LaunchConfig:
    args, items = launch.args | kernel_args_of(launch), items_of(launch)
    arguments = [(name, str(args.get(key))) for key, name in _SIZES.items()]
    inputs = {note["address"]: note["data"] for note in launch.notes(notes.INPUT)}
    for index, (item, name) in enumerate(zip(items, variable_names(items), strict=True)):
        if item.is_value:
            value = _scalar(item.begin, item.size)
        elif item.type & MapType.PRIVATE and item.begin in inputs:
            value = f"data with the hash {xxhash.xxh32_hexdigest(bytes(inputs[item.begin]))}"
        else:
            value = f"a map of {item.size:,} bytes"
        arguments.append((f"argument {index}" if name.startswith("<") else name, value))
    key = args.get("HostPtr") or args.get("func")
    images: list[str | bytes] = []
    for call in trace.calls(0, launch.id, functions=[*functions_with(Register)]):
        if call.process == launch.process and any(e.address == key for e in entries_of(call)):
            images = [bytes(image) for note in call.notes(IMAGES) for image in note["images"]]
    return LaunchConfig(arguments, images)


def _scalar(slot: int, size: int) -> str:
    """Nothing says its type. Beyond its size, the slot may hold anything."""
    raw = slot.to_bytes(8, "little")[: size if size in (1, 2, 4) else 8]
    whole = int.from_bytes(raw, "little", signed=True)
    if whole in _ADDRESSES:
        return "a device address"
    if len(raw) < 4 or abs(whole) < 1 << 23:
        return str(whole)
    return f"{whole} or {np.frombuffer(raw, f'f{len(raw)}')[0]!s}"
