"""Reads what recorded calls say, and makes other calls from them."""

from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

from offtrace.replay.backends.opencl.driver import EXTENSIONS, FUNCTIONS
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api import effects, notes
from offtrace.tracer.api.notes import HostBytes
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.api.opencl.usm import USM
from offtrace.tracer.api.vocabulary import Function
from offtrace.tracer.model.declared import effects_of, functions_with
from offtrace.tracer.model.opencl.builds import Builds
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

ENQUEUES = functions_with(effects.Enqueue)
MARKER = "clEnqueueMarkerWithWaitList"
NO_WAITS = {"num_events_in_wait_list": 0, "event_wait_list": None, "event": None}

_UNLOADS = ("clUnloadCompiler", "clUnloadPlatformCompiler")
_Note = TypeVar("_Note")


def rewritten(call: Call, function: str = "", /, **changed: Any) -> Call:
    """The call with other arguments, or to another function. Arguments that it lacks are NULL."""
    function, args = function or call.function, call.args | changed
    return replace(
        call, function=function, args={n: args.get(n) for n in FUNCTIONS[function].params}
    )


def as_core(call: Call) -> Call:
    """The call of an extension's function, as one of the core function that its row names."""
    row = EXTENSIONS[call.function]
    args = {n: call.args[it] if isinstance(it, str) else it for n, it in row.core_args.items()}
    return rewritten(call, row.core, **args)


def is_usm(call: Call) -> bool:
    return call.function in EXTENSIONS and EXTENSIONS[call.function].extension == USM.name


def is_host_visible(allocation: Call) -> bool:
    """Whether the host can use the memory with no call."""
    flags = (as_core(allocation) if is_usm(allocation) else allocation).args["flags"]
    return bool(flags & CL["CL_MEM_SVM_FINE_GRAIN_BUFFER"])


def source_program(maker: Call, source: str) -> Call:
    """In place of another call that makes a program."""
    return rewritten(maker, "clCreateProgramWithSource", count=1, strings=[source], lengths=None)


def calls_making(builds: Builds, program: int, before: int) -> list[Call]:
    """Without those of its parts. A binary gives way to its source, if the trace has that."""
    maker, *later = builds.advance(before).making(program, before)
    if recipe := builds.recipe_for(maker):
        return [source_program(maker, recipe.source), rewritten(recipe.build, program=program)]
    return [maker, *(call for call in later if call.args.get("program") == program)]


def is_hint(function: Function) -> bool:
    """Whether it changes no result: it sets a callback, or lets the compiler go."""
    has_callback = any(type_.kind == "callback" for type_ in function.params.values())
    return function.name in _UNLOADS or (has_callback and not effects_of(function.name))


def captured(note: _Note | None) -> _Note:
    if note is None:
        raise UnreplayableError("its data is not in the trace")
    return note


def own_note(call: Call, kind: notes.Kind[HostBytes]) -> HostBytes | None:
    """The one for the call's own command, and not for an earlier one."""
    return next((note for note in call.notes(kind) if "command" not in note), None)


@cache
def later_contents(trace: Trace) -> dict[int, HostBytes]:
    """What commands that cannot be re-issued will turn out to have written, by command."""
    return {note["command"]: note for note in trace.notes(notes.CONTENTS)}


def input_of(trace: Trace, call: Call) -> HostBytes:
    """A write's source. That of a snapshot may have been read only after the call."""
    if note := own_note(call, notes.INPUT):
        return note
    pending = captured(call.note(notes.PENDING))
    later = later_contents(trace).get(pending["command"])
    if not later and call.synthetic and trace.ending_of(call.process) == "detach":
        # The window closed while it waited for a user event, so no result depends on its bytes.
        data = bytes(pending["shape"][0])
    else:
        data = captured(later)["data"]
    return {"address": pending["address"], "shape": pending["shape"], "data": data}


def queue_flags(creation: Call) -> int:
    given = creation.args["properties"] or 0
    if isinstance(given, list):
        given = dict(zip(given[::2], given[1::2], strict=True)).get(CL["CL_QUEUE_PROPERTIES"], 0)
    return int(given)
