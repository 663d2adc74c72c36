"""Queues and events."""

import ctypes
from collections.abc import Sequence

from offtrace.replay.backends.opencl import commands
from offtrace.replay.backends.opencl.driver import check, words
from offtrace.replay.backends.opencl.objects import Event, Queue
from offtrace.replay.backends.opencl.recorded import queue_flags
from offtrace.replay.backends.opencl.state import Handler, OwnEvent, State
from offtrace.replay.engine.heartbeat import GATED, LAUNCHES
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.call import Call

_OUT_OF_ORDER = CL["CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE"]


def _create_queue(s: State, call: Call) -> None:
    flags = queue_flags(call)
    on_device = bool(flags & CL["CL_QUEUE_ON_DEVICE"])
    device = s.objects[call.args["device"]].handle
    if s.devices.same_device or on_device:
        handle = s.issue(call)
    else:  # hints are dropped, and running in order is one way to run out of order
        flags &= s.cl.number("clGetDeviceInfo", device, of="CL_DEVICE_QUEUE_PROPERTIES")
        handle = s.issue(call, "clCreateCommandQueue", properties=flags)
    context = s.objects[call.args["context"]]
    queue = Queue(handle, context, ordered=not flags & _OUT_OF_ORDER, on_device=on_device)
    s.objects[call.result] = queue
    if not on_device:
        s.queues.add(queue)


def _release_queue(s: State, call: Call) -> None:
    queue = s.queue_of(call)
    if queue.references == 1 and queue in s.queues:
        s.queues.remove(queue)
        if not s.is_gated(queue.gates):
            s.cl.clFinish(queue.handle)  # its launches count as run
    s.issue(call)
    s.objects.release(call.args["command_queue"])


def _retain_queue(s: State, call: Call) -> None:
    s.issue(call)
    s.objects.retain(call.args["command_queue"])
    if not (queue := s.queue_of(call)).on_device:
        s.queues.add(queue)


def _set_queue_property(s: State, call: Call) -> None:
    if s.devices.same_device:  # elsewhere the queue stays as it is: few drivers have this call
        s.issue(call)
        if call.args["properties"] & _OUT_OF_ORDER:
            s.queue_of(call).ordered = not call.args["enable"]


def _flush(s: State, call: Call) -> None:
    """In some drivers a flush waits for the commands, so it is put off until they can run."""
    if s.devices.same_driver or not s.is_gated(s.queue_of(call).gates):
        s.issue(call)


def _finish(s: State, call: Call) -> None:
    if s.unset:
        commands.refuse_to_stall(s, [s.queue_of(call).gates])
    s.issue(call)


def begin_finish(s: State, call: Call) -> Sequence[OwnEvent]:
    """A clFinish during which other threads go on waits only for what came before it."""
    queue, marker = s.queue_of(call), ctypes.c_uint64()
    check(s.cl.clEnqueueMarkerWithWaitList(queue.handle, 0, None, ctypes.byref(marker)))
    return [OwnEvent(s.cl, marker.value, queue.gates)]


def _wait_for_events(s: State, call: Call) -> Sequence[OwnEvent]:
    return [commands.own_reference(s, event) for event in commands.awaited_by(s, call)]


def _enqueue_wait(s: State, call: Call) -> None:
    """Many drivers no longer have clEnqueueWaitForEvents."""
    events = [event.handle for event in commands.awaited_by(s, call)]
    commands.enqueue(
        s, call, "clEnqueueBarrierWithWaitList",
        num_events_in_wait_list=len(events), event_wait_list=words(events),
    )  # fmt: skip


def _create_user_event(s: State, call: Call) -> None:
    context = s.objects[call.args["context"]]
    s.objects[call.result] = Event(s.issue(call), context, frozenset([call.result]))
    s.unset.add(call.result)


def _set_user_event(s: State, call: Call) -> None:
    s.issue(call)
    s.unset.discard(call.args["event"])
    s.run.heartbeat[GATED] = any(s.is_gated(queue.gates) for queue in s.queues)
    for queue in s.queues:
        if call.args["event"] in queue.gates and not s.is_gated(queue.gates):
            s.cl.clFlush(queue.handle)
    s.held = {command: held for command, held in s.held.items() if s.is_gated(held.event.gates)}
    if call.args["execution_status"] < 0:  # what waited for it is cancelled
        left = [gates for gates in s.gated_launches if call.args["event"] not in gates]
        s.run.heartbeat[LAUNCHES] -= len(s.gated_launches) - len(left)
        s.gated_launches = left
    s.gated_launches = [gates for gates in s.gated_launches if s.is_gated(gates)]
    s.run_held_launches()


def _set_event_callback(s: State, call: Call) -> None:
    s.issue(call)
    event: Event = s.objects[call.args["event"]]
    event.kept_by = commands.own_reference(s, event)
    if call.args["command_exec_callback_type"] == CL["CL_COMPLETE"]:
        s.watched.setdefault(call.args["event"], []).append(event)
    else:
        s.notified.append(event)


HANDLERS: dict[str, Handler] = {
    "clCreateCommandQueue": _create_queue,
    "clCreateCommandQueueWithProperties": _create_queue,
    "clRetainCommandQueue": _retain_queue,
    "clReleaseCommandQueue": _release_queue,
    "clSetCommandQueueProperty": _set_queue_property,
    "clFlush": _flush,
    "clFinish": _finish,
    "clWaitForEvents": _wait_for_events,
    "clEnqueueWaitForEvents": _enqueue_wait,
    "clEnqueueMarker": commands.enqueue,
    "clEnqueueBarrier": commands.enqueue,
    "clCreateUserEvent": _create_user_event,
    "clSetUserEventStatus": _set_user_event,
    "clSetEventCallback": _set_event_callback,
}
