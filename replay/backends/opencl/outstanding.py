"""Finds the commands that a program had not seen to complete when it ended."""

from collections import defaultdict

from offtrace.replay.backends.opencl.recorded import queue_flags, tells_of_end
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.call import ENTERS, RETURNS, Call
from offtrace.tracer.trace.reader import Trace

_BLOCKING = ("blocking_read", "blocking_write", "blocking_map", "blocking_copy")
_JOINS = ("clEnqueueMarker", "clEnqueueBarrier")


def first_outstanding(trace: Trace, process: int) -> Call | None:
    """The oldest such launch, or else the oldest such command."""
    running: dict[int, dict[int, Call]] = defaultdict(dict)  # by queue and call
    commands: dict[int, Call] = {}  # by event
    out_of_order: set[int] = set()

    def complete(last: Call, *, all_before: bool = False) -> None:
        done = [(last, all_before)]
        for call, is_join in done:
            queue = call.args["command_queue"]
            is_join |= call.function.startswith(_JOINS) and not call.args.get("event_wait_list")
            is_ordered = is_join or queue not in out_of_order
            for id_ in [i for i in running[queue] if i == call.id or (is_ordered and i < call.id)]:
                awaited = running[queue].pop(id_).args.get("event_wait_list") or ()
                done += [(commands.pop(event), False) for event in awaited if event in commands]

    for step, call in trace.steps(process):
        if not isinstance(call, Call) or call.status or call.inner:
            continue
        args, name = call.args, call.function
        if step & ENTERS and name.startswith("clEnqueue") and not call.synthetic:
            running[args["command_queue"]][call.id] = call
            if type(args.get("event")) is int:
                commands[args["event"]] = call
        if not step & RETURNS:
            continue
        ended = [note["event"] for note in call.notes("notified")]
        if name.startswith("clCreateCommandQueue"):
            if queue_flags(call) & CL["CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE"]:
                out_of_order.add(call.result)
        elif name == "clFinish" or any(map(args.get, _BLOCKING)):
            complete(call, all_before=name == "clFinish")
        elif name == "clWaitForEvents":
            ended += args["event_list"] or ()
        elif name == "clGetEventInfo" and tells_of_end(call):
            ended.append(args["event"])
        for event in filter(commands.__contains__, ended):
            complete(commands.pop(event))
    left = (call for queue in running.values() for call in queue.values())
    return min(left, key=lambda call: (call.launch is None, call.id), default=None)
