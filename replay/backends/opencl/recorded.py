"""Reads what recorded calls say, for the replay and the reproducer alike."""

from functools import cache

from offtrace.replay.backends.opencl.driver import FUNCTIONS
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.data import Data
from offtrace.tracer.trace.reader import Trace


def captured(note: Note | None) -> Note:
    if note is None:
        raise UnreplayableError("its data is not in the trace")
    return note


def own_input(call: Call) -> Note | None:
    return next((note for note in call.notes("input") if "command" not in note), None)


def own_output(call: Call) -> Note | None:
    """The note that gives the place of the call's result, now or later."""
    outputs = (note for note in call.notes("output") if "command" not in note)
    return call.note("pending") or next(outputs, None)


@cache
def later_contents(trace: Trace) -> dict[int, Data]:
    """What commands that cannot be re-issued will turn out to have written, by command."""
    return {note["command"]: note["data"] for note in trace.notes("contents")}


def input_of(trace: Trace, call: Call) -> Note:
    """A write's source. That of a snapshot may have been read only after the call."""
    if note := own_input(call):
        return note
    pending = captured(call.note("pending"))
    later = later_contents(trace).get(pending["command"])
    if later is None and call.synthetic and trace.index.ending == "detach":
        # The window closed while it waited for a user event, so no result depends on its bytes.
        later = bytes(pending["shape"][0])
    return captured(None if later is None else {**pending, "data": later})


def dud_of(failed: Call) -> int | None:
    """The handle that a driver gave along with an error. A program may go on to release it."""
    return failed.result if FUNCTIONS[failed.function].result.effect == "new" else None


def queue_flags(creation: Call) -> int:
    given = creation.args["properties"] or 0
    if isinstance(given, list):
        given = dict(zip(given[::2], given[1::2], strict=True)).get(CL["CL_QUEUE_PROPERTIES"], 0)
    return int(given)


def tells_of_end(query: Call) -> bool:
    """Whether a clGetEventInfo told the program that the event's command was over."""
    is_status = query.args["param_name"] == CL["CL_EVENT_COMMAND_EXECUTION_STATUS"]
    answer = query.args["param_value"]
    return bool(is_status and type(answer) is list and answer and answer[0] <= 0)


def plain_image_desc(shared: Note) -> list[int]:
    """The first fields of the descriptor of an image that can stand for one of GL's."""
    (width, height, depth), type_ = shared["size"], shared["type"]
    if type_ == CL["CL_MEM_OBJECT_IMAGE1D_BUFFER"]:
        type_ = CL["CL_MEM_OBJECT_IMAGE1D"]
    layers = height if type_ == CL["CL_MEM_OBJECT_IMAGE1D_ARRAY"] else depth
    return [type_, width, height, depth, layers]
