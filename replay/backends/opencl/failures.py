"""Calls that failed in the recording, or never returned. They are re-issued as they were."""

from typing import Any

from offtrace.replay.backends.opencl import commands, emulation, launches
from offtrace.replay.backends.opencl.driver import FUNCTIONS, RefusedError, status_name
from offtrace.replay.backends.opencl.programs import COMPILER_FAILURES
from offtrace.replay.backends.opencl.recorded import dud_of
from offtrace.replay.backends.opencl.state import Handler, State
from offtrace.replay.engine.kinds import Adapted, OtherResult, Remark
from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.call import Call

_OUT_OF_MEMORY = (CL["CL_MEM_OBJECT_ALLOCATION_FAILURE"], CL["CL_OUT_OF_HOST_MEMORY"])
_HOST_POINTERS = ("ptr", "host_ptr", "src_ptr", "dst_ptr")
_LEAST_ROOM, _MOST_ROOM = 1 << 20, 1 << 32
_NOT_REPEATED = (
    "some calls that failed in the recording were not re-issued; they had no effect, and need not "
    "fail in the same way here"
)


def repeat_failed(s: State, call: Call, handler: Handler) -> None:
    if FUNCTIONS[call.function].role == "query":
        return
    if dud := dud_of(call):
        s.duds.add(dud)
    status = 0
    try:
        if call.status in COMPILER_FAILURES:
            handler(s, call)
        elif s.devices.same_driver and not _ran_out_of_memory(call):
            _reissue(s, call)
        else:
            raise UnreplayableError
    except RefusedError as refusal:
        status = refusal.status
    except UnreplayableError:
        s.findings.note(Adapted(how=_NOT_REPEATED))
        return
    if status != call.status and s.devices.same_device and s.findings.first_gap is None:
        replayed, recorded = status_name(status), status_name(call.status)
        s.findings.mismatch(
            call.id, OtherResult(function=call.function, replayed=replayed, recorded=recorded)
        )


def repeat_unfinished(s: State, call: Call) -> None:
    """It may be what crashed the program. Its result is unknown, so nothing is compared."""
    try:
        gates = [event.gates for event in commands.awaited_by(s, call)]
        if "command_queue" in call.args:
            gates.append(getattr(s.objects[call.args["command_queue"]], "gates", frozenset()))
        if any(map(s.is_gated, gates)):
            raise UnreplayableError("it waits for a user event that was never set")
        launches.HANDLERS.get(call.function, _reissue)(s, call)
    except RefusedError as refusal:
        text = f"call {call.id} never returned in the recording, and now gives {refusal}"
        s.findings.note(Remark(text=text))
    except UnreplayableError as error:
        text = f"call {call.id} never returned, and was not re-issued: {error}"
        s.findings.note(Remark(text=text))


def _ran_out_of_memory(call: Call) -> bool:
    """A driver may allocate at first use, so any command can. For those, CL_OUT_OF_RESOURCES
    tells of a fault in a kernel instead."""
    creates = "errcode_ret" in call.args
    return call.status in _OUT_OF_MEMORY or (creates and call.status == CL["CL_OUT_OF_RESOURCES"])


def _reissue(s: State, call: Call) -> None:
    args = call.args
    if call.function in emulation.HANDLERS or (
        "Context" in call.function and args.get("properties")
    ):
        raise UnreplayableError("it holds addresses in the program")
    room = min(max(args.get("size", 0), _LEAST_ROOM), _MOST_ROOM)
    given: dict[str, Any] = {
        name: s.host.pointers.live(args[name]) or s.host.locate(Region(args[name], room)).address
        for name in _HOST_POINTERS
        if args.get(name)
    }
    s.issue(call, **given)
