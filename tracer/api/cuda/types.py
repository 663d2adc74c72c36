"""CUDA's types, and the helpers with which its rows are written."""

from dataclasses import replace
from typing import Any, Literal

from offtrace.tracer.api.vocabulary import ADDRESS, I32, U32, Function, Type, enum, handle

STATUS = enum("CUresult", U32)
DEVICE = I32
DEVICE_POINTER = ADDRESS
CONTEXT, STREAM, EVENT = handle("context"), handle("stream"), handle("event")
MODULE = handle("module")  # a CUmodule or a CUlibrary
KERNEL = handle("kernel")  # a CUfunction or a CUkernel
GRAPH = handle("graph")  # a CUgraphExec; the graphs that are still being built are only addresses
PHYSICAL = handle("physical")  # the memory of cuMemCreate

_RULES = ("expand", "before", "after", "idle_before", "idle_after", "prepare", "count", "conclude")
# The runtime cleans up at exit, when the driver may have shut down already.
UNLESS_AT_EXIT = "result == CUDA_ERROR_DEINITIALIZED ? 0 : result"
COLLECT_TIMES = "if (is_timing(t)) collect_times(t);"

Suffix = Literal["ptds", "ptsz"]


def function(name: str, params: dict[str, Type], **rules: Any) -> Function:
    return Function(name, STATUS, params, status="result", **rules)


def command(
    name: str, params: dict[str, Type], stream: str, begin: str, end: str, **rules: Any
) -> Function:
    """A call that gives the device work. `begin` and `end` have `command` in scope."""
    before = f"CudaCommand command = cuda_begin_command(t, STREAM({stream})); {begin}"
    before += "CudaTimer *timer = cuda_start_timer(&command);"
    after = f"cuda_stop_timer(t, &frame, timer, result); {end}"
    return function(name, params, prologue="CUDA_COMMAND;", before=before, after=after, **rules)


def tracked(name: str, params: dict[str, Type], rule: str, **rules: Any) -> Function:
    """`rule` follows each call that succeeds. If the call is not recorded, `t` is NULL there."""
    after = f"if (!result) {{ {rule} }}"
    return function(name, params, after=after, idle_after=after, **rules)


def with_per_thread_form(plain: Function, suffix: Suffix = "ptsz") -> tuple[Function, Function]:
    """In its rules, `STREAM(s)` is the stream that `s` stands for in each form."""

    def form(name: str, stream: str) -> Function:
        changed: dict[str, Any] = {r: getattr(plain, r).replace("STREAM(", stream) for r in _RULES}
        return replace(plain, name=name, **changed)

    return form(plain.name, "("), form(f"{plain.name}_{suffix}", "cuda_per_thread(")
