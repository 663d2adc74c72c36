"""Enqueues commands, and waits for queues."""

import ctypes
from typing import Any

from offtrace.replay.backends.opencl import contents
from offtrace.replay.backends.opencl.driver import check
from offtrace.replay.backends.opencl.objects import Event, OwnEvent
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.heartbeat import GATED
from offtrace.tracer.trace.call import Call

_new_event = ctypes.c_uint64()
_NEW_EVENT = ctypes.addressof(_new_event)


def enqueue(s: State, call: Call) -> None:
    contents.track(s, call)
    submit(s, call, {})


def submit(
    s: State, call: Call, given: dict[str, Any], *, followed: bool = False
) -> tuple[Any, OwnEvent | None]:
    """Gives the call's result, and if it is `followed`, its event. `given` arguments are live."""
    event_id = call.args.get("event")
    is_programs = type(event_id) is int
    given["event"] = _NEW_EVENT if is_programs or followed else None
    result = s.issue(call, **given)
    if s.user_events.unset and s.user_events.current:
        s.run.heartbeat[GATED] = True
    if type(event_id) is int:
        s.objects[event_id] = event = Event(_new_event.value, s.queue_of(call))
        return result, own_reference(s, event) if followed else None
    return result, OwnEvent(s.cl, _new_event.value) if followed else None


def own_reference(s: State, event: Event) -> OwnEvent:
    s.cl.clRetainEvent(event.handle)
    return OwnEvent(s.cl, event.handle, event)


def finish_all(s: State) -> None:
    """Waits for every queue that no user event holds back."""
    s.used_queues.finish(
        s.queues.get, s.user_events, lambda queue: check(s.cl.clFinish(s.queues[queue].handle))
    )
