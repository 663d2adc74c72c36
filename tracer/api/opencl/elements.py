"""Tells `--stop-on nan` what a buffer holds. See agent/opencl/elements.c."""

from dataclasses import replace

from offtrace.tracer.api.vocabulary import Function

_SEARCHES = "if (stops_on(t, STOP_ON_NAN))"
# A snapshot's write holds what it has read.
_READS = (
    "clEnqueueReadBuffer", "clEnqueueReadBufferRect", "clEnqueueMapBuffer", "clEnqueueWriteBuffer",
)  # fmt: skip


def with_elements(function: Function) -> Function:
    if function.name == "clSetKernelArg":
        note = "if (!result) note_elements(t, kernel, arg_index, arg_size, arg_value);"
        return replace(function, after=f"{function.after}\n{_SEARCHES} {note}")
    if function.name in _READS:
        declare = f"{_SEARCHES} t->declared = elements_of(buffer);"
        return replace(function, after=f"{declare}\n{function.after}\nt->declared = UNTYPED;")
    return function
