"""Makes traces up, and compares them."""

import dataclasses
import itertools

from offtrace.tracer.api.registry import APIS
from offtrace.tracer.api.table import Table
from offtrace.tracer.trace.composer import made_up
from offtrace.tracer.trace.data import Blob, Omitted

TABLE = Table.of(APIS)


def object_id(kind, serial=1):
    return serial << 8 | TABLE.objects.index(kind)


def finish(**fields):
    return made_up("clFinish", {"command_queue": object_id("queue")}, **fields)


def contents(value):
    """Calls, notes and blobs as plain values, which compare across files."""
    if dataclasses.is_dataclass(value) and not isinstance(value, Blob | Omitted):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: contents(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(contents, value))
    return bytes(value) if isinstance(value, Blob) else value


def launch_loop(turns):
    """Four calls a turn, from two threads, with values that repeat and others that do not."""
    kernel, clock = object_id("kernel"), itertools.count(0, 10_000)
    for turn in range(turns):
        buffer, event = object_id("buffer", 1 + turn % 3), object_id("event", turn + 1)
        scalar = {"kernel": kernel, "arg_index": 0, "arg_size": 4, "arg_value": turn.to_bytes(4)}
        launch = {
            "command_queue": object_id("queue"),
            "kernel": kernel,
            "work_dim": 1,
            "global_work_offset": None,
            "global_work_size": [64 << turn % 2],
            "local_work_size": (None, False, [1])[turn % 3],
            "num_events_in_wait_list": 0,
            "event_wait_list": None,
            "event": event,
        }
        for function, args, label in (
            ("clSetKernelArg", scalar, "step"),
            ("clSetKernelArg", scalar | {"arg_size": 8, "arg_value": [buffer, bytes(8)]}, "step"),
            ("clEnqueueNDRangeKernel", launch, "step"),
            ("clReleaseEvent", {"event": event}, None),
        ):
            status = -58 if turn % 50 == 1 and not label else 0
            times = {"start_ns": next(clock), "duration_ns": 900 + 7 * (turn % 90)}
            marks = {"synthetic": False, "status": status, "tid": 1 + turn % 2}
            yield made_up(function, args, status, kernel=label, **times, **marks)
