"""Enqueues commands and waits for them, knowing which are held back by user events."""

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any

from offtrace.replay.backends.opencl.driver import check, words
from offtrace.replay.backends.opencl.objects import NO_GATES, Event, Gates, Queue
from offtrace.replay.backends.opencl.state import OwnEvent, State
from offtrace.replay.engine.heartbeat import CURRENT_CALL, GATED
from offtrace.replay.engine.kinds import Deadlock
from offtrace.replay.engine.run import Stop, UnreplayableError
from offtrace.tracer.trace.call import Call

_BARRIERS = ("clEnqueueBarrier", "clEnqueueBarrierWithWaitList")
_MARKERS = ("clEnqueueMarker", "clEnqueueMarkerWithWaitList")

_new_event = ctypes.c_uint64()
_NEW_EVENT = ctypes.addressof(_new_event)


def enqueue(s: State, call: Call, function: str = "", /, **given: Any) -> None:
    _enqueue(s, call, function, given, followed=False)


def followed(s: State, call: Call, function: str = "", /, **given: Any) -> tuple[Any, OwnEvent]:
    """Enqueues, and gives the result and the command's event. Callers turn blocking off: what a
    blocking call waits for may come later in the trace than its entry."""
    result, gates = _enqueue(s, call, function, given, followed=True)
    if type(call.args.get("event")) is int:
        s.cl.clRetainEvent(_new_event.value)
    return result, OwnEvent(s.cl, _new_event.value, gates)


def _enqueue(
    s: State, call: Call, function: str, given: dict[str, Any], *, followed: bool
) -> tuple[Any, Gates]:
    event_id = call.args.get("event")
    wanted = type(event_id) is int
    queue, given["event"] = s.queue_of(call), _NEW_EVENT if wanted or followed else None
    result = s.issue(call, function, **given)
    gates = _pass_gates(s, call, function or call.function, queue) if s.unset else NO_GATES
    if type(event_id) is int:
        s.objects[event_id] = Event(_new_event.value, queue, gates)
    return result, gates


def awaited_by(s: State, call: Call) -> list[Event]:
    return [
        s.objects[e] for e in call.args.get("event_wait_list") or call.args.get("event_list") or ()
    ]


def gates_of(s: State, call: Call) -> Gates:
    """Those that hold back an ordinary command, if it is enqueued now."""
    queue = s.queue_of(call)
    return queue.barrier_gates.union(*(event.gates for event in awaited_by(s, call))) & s.unset


def _pass_gates(s: State, call: Call, function: str, queue: Queue) -> Gates:
    gates = gates_of(s, call)
    if function in (*_BARRIERS, *_MARKERS) and not awaited_by(s, call):
        gates |= queue.gates
    queue.gates = queue.gates & s.unset | gates
    if queue.ordered or function in _BARRIERS:
        queue.barrier_gates = gates
    s.run.heartbeat[GATED] |= bool(gates)
    return gates


def own_reference(s: State, event: Event) -> OwnEvent:
    s.cl.clRetainEvent(event.handle)
    return OwnEvent(s.cl, event.handle, event.gates)


def wait(s: State, events: Sequence[OwnEvent | Event]) -> int:
    """Gives the status. There is one thread, so a wait behind an unset user event is a stall."""
    if s.unset:
        refuse_to_stall(s, (event.gates for event in events))
    return int(s.cl.clWaitForEvents(len(events), words([event.handle for event in events])))


def refuse_to_stall(s: State, all_gates: Iterable[Gates]) -> None:
    if closed := s.unset & NO_GATES.union(*all_gates):
        call = s.run.heartbeat[CURRENT_CALL]
        name = s.run.trace.table.object_name(min(closed))
        s.findings.mismatch(call, Deadlock(event=name))
        raise Stop


def finish_all(s: State) -> None:
    """Waits for every queue that can run to its end."""
    for queue in s.queues:
        if not s.is_gated(queue.gates):
            check(s.cl.clFinish(queue.handle))


def require_ungated(s: State, gates: Gates) -> None:
    if s.is_gated(gates):
        raise UnreplayableError("it is held back by a user event that is set only later")
