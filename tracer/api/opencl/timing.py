"""What `--timing` adds to the table. The rules are in agent/native/opencl/timing.h."""

from dataclasses import replace

from offtrace.tracer.api.vocabulary import Function

_TAKE_NO_TIME = ("clEnqueueMarker", "clEnqueueMarkerWithWaitList", "clEnqueueBarrierWithWaitList")

# Each is what to add to a function's `before`, `amend` and `after`.
_COMMAND = (
    "void *timed = NULL; if (is_timing(t) && !event) { event = &timed; }",
    "",
    "if (is_timing(t) && !status) { time_command(t, &frame, command_queue, *event, timed); }",
)
_OTHERS = {
    "clCreateCommandQueue": (
        "const bool added = is_timing(t) && add_profiling(&properties);",
        "",
        "if (is_timing(t) && !status) remember_queue(result, added, NULL);",
    ),
    "clCreateCommandQueueWithProperties": (
        "const uint64_t *asked = properties; uint64_t widened[MOST_QUEUE_WORDS];"
        " if (is_timing(t)) properties = with_profiling(t, asked, widened);",
        "",
        "if (is_timing(t) && !status) remember_queue(result, properties != asked, asked);",
    ),
    "clRetainCommandQueue": ("", "", "if (is_timing(t) && !status) hold_queue(command_queue);"),
    "clReleaseCommandQueue": ("if (is_timing(t)) leave_queue(t, command_queue);", "", ""),
    "clGetCommandQueueInfo": (
        "void *answer = param_value; const bool hidden = hides_profiling(command_queue);"
        " if (hidden && param_name == CL_QUEUE_PROPERTIES_ARRAY) param_value = NULL;",
        "param_value = answer; if (hidden && !result) result = answer_without_profiling("
        "command_queue, param_name, param_value_size, param_value, param_value_size_ret);",
        "",
    ),
    "clSetCommandQueueProperty": (
        "const uint64_t asked = properties;"
        " if (is_timing(t) && !enable) properties &= ~CL_QUEUE_PROFILING_ENABLE;",
        "if (is_timing(t) && !result) switch_profiling(command_queue, asked, enable,"
        " old_properties);",
        "",
    ),
    "clGetEventProfilingInfo": (
        "const bool hidden = hides_times(event);"
        " if (hidden) { param_value = NULL; param_value_size_ret = NULL; }",
        "if (hidden) result = CL_PROFILING_INFO_NOT_AVAILABLE;",
        "",
    ),
    "clGetEventInfo": (
        "",
        "if (is_timing(t) && !result && param_value && param_name == CL_EVENT_REFERENCE_COUNT)"
        " *(uint32_t *)param_value -= is_being_timed(event);",
        "",
    ),
}


def with_timing(function: Function) -> Function:
    is_command = "command_queue" in function.params and "event" in function.outputs
    if is_command and function.name not in _TAKE_NO_TIME:
        before, amend, after = _COMMAND
    elif function.name in _OTHERS:
        before, amend, after = _OTHERS[function.name]
    else:
        return function
    # Ours comes first afterwards: the other rules may release the command's event.
    return replace(
        function,
        before=f"{function.before}\n{before}",
        amend=f"{function.amend}\n{amend}",
        after=f"{after}\n{function.after}",
    )
