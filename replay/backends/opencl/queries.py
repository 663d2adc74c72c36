"""Queries. Their answers may differ from run to run, so only their return codes count."""

import contextlib

from offtrace.replay.backends.opencl import commands
from offtrace.replay.backends.opencl.driver import FUNCTIONS, RefusedError
from offtrace.replay.backends.opencl.objects import Context
from offtrace.replay.backends.opencl.recorded import tells_of_end
from offtrace.replay.backends.opencl.state import Handler, State
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.call import Call

# The replay has chosen its devices already, and has no GL. Programs ask about devices that they
# never use, and which need not be here, so not even the return code would tell anything.
_NOT_ASKED = (
    "clGetPlatformIDs", "clIcdGetPlatformIDsKHR", "clGetDeviceIDs", "clGetPlatformInfo",
    "clGetDeviceInfo", "clGetExtensionFunctionAddress", "clGetExtensionFunctionAddressForPlatform",
    "clGetGLObjectInfo", "clGetGLTextureInfo", "clGetGLContextInfoKHR",
)  # fmt: skip
_TOO_LITTLE_ROOM = CL["CL_INVALID_VALUE"]  # for an answer that is longer here
_BINARIES = (CL["CL_PROGRAM_BINARIES"], CL["CL_PROGRAM_BINARY_SIZES"])


def _leave_unasked(s: State, call: Call) -> None:
    pass


def _ask(s: State, call: Call) -> None:
    """Another driver need not know the question; and nothing depends on the answer."""
    if s.devices.same_driver and call.args.get("param_name") not in _BINARIES:
        try:
            s.issue(call)
        except RefusedError as refusal:
            if refusal.status != _TOO_LITTLE_ROOM:
                raise
        except UnreplayableError:
            pass


def _await_event(s: State, call: Call) -> None:
    with contextlib.suppress(UnreplayableError):  # its command has been reported
        commands.wait(s, [s.objects[call.args["event"]]])


def _ask_event(s: State, call: Call) -> None:
    if tells_of_end(call):
        _await_event(s, call)
    _ask(s, call)


def _ask_times(s: State, call: Call) -> None:
    _await_event(s, call)
    # A user event has no times: this one stands for a command from before the recording.
    if not isinstance(getattr(s.objects.get(call.args["event"]), "owner", None), Context):
        _ask(s, call)


HANDLERS: dict[str, Handler] = {
    **{name: _ask for name, function in FUNCTIONS.items() if function.role == "query"},
    **dict.fromkeys(_NOT_ASKED, _leave_unasked),
    "clGetEventInfo": _ask_event,
    "clGetEventProfilingInfo": _ask_times,
}
