"""Retains and releases."""

from offtrace.replay.backends.opencl.driver import check
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.trace.call import Call


def count_reference(parameter: str, retains: bool, s: State, call: Call) -> None:
    object_id = call.args[parameter]
    try:
        handle = s.objects[object_id].handle
    except UnreplayableError:
        if s.findings.first_gap is None and object_id not in s.duds:
            raise
        return  # the call that would have made it failed, or has been reported
    check(getattr(s.cl, call.function)(handle))
    (s.objects.retain if retains else s.objects.release)(object_id)
