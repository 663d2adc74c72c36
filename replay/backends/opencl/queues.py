"""Queues and events."""

from offtrace.replay.backends.opencl import commands
from offtrace.replay.backends.opencl.objects import Event, Queue
from offtrace.replay.backends.opencl.recorded import queue_flags, rewritten
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.heartbeat import GATED, LAUNCHES
from offtrace.tracer.api.effects import QueueMode
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.model.order import is_in_order
from offtrace.tracer.trace.call import Call


def create(mode: QueueMode, s: State, call: Call) -> None:
    flags = queue_flags(call)
    on_device = bool(flags & CL["CL_QUEUE_ON_DEVICE"])
    if not (s.devices.same_device or on_device):
        # Hints are dropped, and running in order is one way to run out of order.
        device = s.objects[call.args["device"]].handle
        flags &= s.cl.number("clGetDeviceInfo", device, of="CL_DEVICE_QUEUE_PROPERTIES")
        call = rewritten(call, "clCreateCommandQueue", properties=flags)
    context = s.objects[call.args["context"]]
    queue = Queue(s.issue(call), context, not flags & mode.out_of_order, on_device)
    s.objects.add(call, queue)
    if not on_device:
        s.queues[call.result] = queue


def set_mode(mode: QueueMode, s: State, call: Call) -> None:
    if s.devices.same_device:  # elsewhere the queue stays as it is: few drivers have this call
        s.issue(call)
        if (in_order := is_in_order(call, mode)) is not None:
            s.queue_of(call).in_order = in_order


def retain(s: State, call: Call) -> None:
    s.issue(call)
    s.objects.retain(queue_id := call.args["command_queue"])
    if not (queue := s.queue_of(call)).on_device:
        s.queues[queue_id] = queue


def release(s: State, call: Call) -> None:
    queue_id, queue = call.args["command_queue"], s.queue_of(call)
    if queue.references == 1 and queue_id in s.queues:
        del s.queues[queue_id]
        if not s.user_events.of_queue(queue_id):
            s.cl.clFinish(queue.handle)  # so that its launches count as run
    s.issue(call)
    s.objects.release(queue_id)


def flush(s: State, call: Call) -> None:
    """In some drivers a flush waits for the commands, so it is put off until they can run."""
    if s.devices.same_driver or not s.user_events.of_queue(call.args["command_queue"]):
        s.issue(call)


def create_user_event(s: State, call: Call) -> None:
    s.objects[call.result] = Event(s.issue(call), s.objects[call.args["context"]])


def set_user_event(s: State, call: Call) -> None:
    s.issue(call)
    heartbeat = s.run.heartbeat
    if heartbeat[GATED]:
        free = [queue for id_, queue in s.queues.items() if not s.user_events.of_queue(id_)]
        heartbeat[GATED] = len(free) < len(s.queues)
        for queue in free:
            s.cl.clFlush(queue.handle)
    if call.args["execution_status"] < 0:  # what waited for it is cancelled
        left = [gates for gates in s.gated_launches if call.args["event"] not in gates]
        heartbeat[LAUNCHES] -= len(s.gated_launches) - len(left)
        s.gated_launches = left
    s.gated_launches = list(filter(s.user_events.hold, s.gated_launches))
    s.run_held_launches()


def set_event_callback(s: State, call: Call) -> None:
    s.issue(call)
    event: Event = s.objects[call.args["event"]]
    event.has_callback = True
    s.notified.append(commands.own_reference(s, event))
