"""Queries. Their answers may differ from run to run, so only their return codes count."""

from collections.abc import Callable

from offtrace.replay.backends.opencl.driver import FUNCTIONS, RefusedError
from offtrace.replay.backends.opencl.objects import Context
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.api.vocabulary import Function
from offtrace.tracer.trace.call import Call

_NEED_GL = ("clGetGLObjectInfo", "clGetGLTextureInfo")
_TOO_LITTLE_ROOM = CL["CL_INVALID_VALUE"]  # for an answer that is longer here
_BINARIES = (CL["CL_PROGRAM_BINARIES"], CL["CL_PROGRAM_BINARY_SIZES"])


def is_idle(query: Function) -> bool:
    """Programs ask about platforms and devices that they never use, and that need not be here."""
    kinds = {type_.names for type_ in query.params.values() if type_.kind == "handle"}
    return kinds <= {"platform", "device"} or query.name in _NEED_GL


def asked_as_recorded() -> list[str]:
    """On the recorded driver. A program's binaries are never asked for."""
    queries = (each for each in FUNCTIONS.values() if each.role == "query" and not is_idle(each))
    return [each.name for each in queries if each.name != "clGetProgramInfo"]


def handler_of(query: Function) -> Callable[[State, Call], None]:
    if is_idle(query):
        return lambda s, call: None
    return _ask_times if query.name == "clGetEventProfilingInfo" else _ask


def _ask(s: State, call: Call) -> None:
    """Another driver need not know the question, and nothing depends on the answer."""
    if s.devices.same_driver and call.args.get("param_name") not in _BINARIES:
        try:
            s.issue(call)
        except RefusedError as refusal:
            if refusal.status != _TOO_LITTLE_ROOM:
                raise
        except UnreplayableError:
            pass


def _ask_times(s: State, call: Call) -> None:
    """A user event has no times. Here it stands for a command from before the recording."""
    if not isinstance(getattr(s.objects.get(call.args["event"]), "owner", None), Context):
        _ask(s, call)
