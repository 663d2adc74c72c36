"""Calls that failed in the recording, or never returned. They are re-issued as they were."""

from typing import Any

from offtrace.replay.backends.opencl.driver import (
    COMPILER_FAILURES,
    FUNCTIONS,
    RefusedError,
    status_name,
)
from offtrace.replay.backends.opencl.lowering.emulation import EMULATED
from offtrace.replay.backends.opencl.lowering.executor import Handler
from offtrace.replay.backends.opencl.refusals import explain
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.kinds import Adapted, OtherResult, Remark
from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.call import Call

_OUT_OF_MEMORY = (CL["CL_MEM_OBJECT_ALLOCATION_FAILURE"], CL["CL_OUT_OF_HOST_MEMORY"])
_LEAST_ROOM, _MOST_ROOM = 1 << 20, 1 << 32
_NOT_REPEATED = (
    "some calls that failed in the recording were not re-issued; they had no effect, and need not "
    "fail in the same way here"
)


def repeat_failed(s: State, call: Call, lower: Handler) -> None:
    status, is_launch = 0, FUNCTIONS[call.function].role == "launch"
    if is_launch and s.run.probes and (refusal_cause := explain(s, call)):
        s.run.send(refusal_cause)
    try:
        if call.status in COMPILER_FAILURES:
            lower(call)
        elif s.devices.same_driver and not ran_out_of_memory(call, call.status):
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


def repeat_unfinished(s: State, call: Call, lower: Handler) -> None:
    """Its result is unknown, so nothing is compared."""
    try:
        if FUNCTIONS[call.function].role == "launch":
            lower(call)
        else:
            _reissue(s, call)
    except RefusedError as refusal:
        text = f"call {call.id} never returned in the recording, and now gives {refusal}"
        s.findings.note(Remark(text=text))
    except UnreplayableError as error:
        text = f"call {call.id} never returned, and was not re-issued: {error}"
        s.findings.note(Remark(text=text))


def ran_out_of_memory(call: Call, status: int) -> bool:
    """A driver may allocate at first use, so any command can run out. From a command, though,
    CL_OUT_OF_RESOURCES means that a kernel faulted."""
    creates = "errcode_ret" in call.args
    return status in _OUT_OF_MEMORY or (creates and status == CL["CL_OUT_OF_RESOURCES"])


def _reissue(s: State, call: Call) -> None:
    args, function = call.args, FUNCTIONS[call.function]
    if call.function in EMULATED or (function.result.names == "context" and args["properties"]):
        raise UnreplayableError("it holds addresses in the program")
    room = min(max(args.get("size", 0), _LEAST_ROOM), _MOST_ROOM)
    given: dict[str, Any] = {
        name: s.host.pointers.live(args[name]) or s.host.locate(Region(args[name], room)).address
        for name, type_ in function.params.items()
        if type_.kind == "address" and args[name] and name not in ("user_data", "mapped_ptr")
    }
    s.issue(call, **given)
