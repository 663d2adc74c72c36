"""What `--timing` adds to the table. The rules are in agent/opencl/profiling.h."""

from dataclasses import replace
from typing import NamedTuple

from offtrace.tracer.api.opencl.types import is_command
from offtrace.tracer.api.vocabulary import Function


class _Rule(NamedTuple):
    before: str = ""
    amend: str = ""
    after: str = ""


_TAKE_NO_TIME = ("clEnqueueMarker", "clEnqueueMarkerWithWaitList", "clEnqueueBarrierWithWaitList")
_COMMAND = _Rule(
    before="void *timed = NULL; if (is_timing(t) && !event) { event = &timed; }",
    after="if (is_timing(t) && !status) { time_command(t, &frame, command_queue, *event, timed); }",
)
# These hold whether or not the call is recorded, so `t` may be NULL.
_OURS = "is_programs_call(t)"
_ALWAYS = {
    "clCreateCommandQueue": _Rule(
        "const bool added = add_profiling(t, &properties);",
        f"if ({_OURS}) made_queue(result, added, NULL);",
    ),
    "clCreateCommandQueueWithProperties": _Rule(
        "const uint64_t *asked = properties; uint64_t widened[MOST_QUEUE_WORDS];"
        " properties = with_profiling(t, asked, widened);",
        f"if ({_OURS}) made_queue(result, properties != asked, asked);",
    ),
    "clRetainCommandQueue": _Rule(amend=f"if (!result && {_OURS}) hold_queue(command_queue);"),
    "clReleaseCommandQueue": _Rule(f"if ({_OURS}) leave_queue(t, command_queue);"),
    "clGetCommandQueueInfo": _Rule(
        "void *answer = param_value;"
        f" const bool hidden = hides_profiling(command_queue) && {_OURS};"
        " if (hidden && param_name == CL_QUEUE_PROPERTIES_ARRAY) param_value = NULL;",
        "param_value = answer; if (hidden && !result) result = answer_without_profiling("
        "command_queue, param_name, param_value_size, param_value, param_value_size_ret);",
    ),
    "clSetCommandQueueProperty": _Rule(
        f"const uint64_t asked = properties; const bool timing = session->timing && {_OURS};"
        " if (timing && !enable) properties &= ~CL_QUEUE_PROFILING_ENABLE;",
        "if (timing && !result) switch_profiling(command_queue, asked, enable, old_properties);",
    ),
    "clGetEventProfilingInfo": _Rule(
        f"const bool hidden = {_OURS} && hides_times(event);"
        " if (hidden) { param_value = NULL; param_value_size_ret = NULL; }",
        "if (hidden) result = CL_PROFILING_INFO_NOT_AVAILABLE;",
    ),
    "clGetEventInfo": _Rule(
        amend="if (!result && param_value && param_name == CL_EVENT_REFERENCE_COUNT"
        f" && {_OURS}) *(uint32_t *)param_value -= is_being_timed(event);"
    ),
}


def with_timing(function: Function) -> Function:
    if is_command(function) and function.name not in _TAKE_NO_TIME:
        rule = _COMMAND
    elif function.name in _ALWAYS:
        rule = _ALWAYS[function.name]
        function = replace(
            function,
            idle_before=f"{function.idle_before}\n{rule.before}",
            idle_after=f"{rule.amend}\n{function.idle_after}",
        )
    else:
        return function
    # Ours comes first afterwards: the other rules may release the command's event.
    return replace(
        function,
        before=f"{function.before}\n{rule.before}",
        amend=f"{function.amend}\n{rule.amend}",
        after=f"{rule.after}\n{function.after}",
    )
