"""Adds the rules that follow references. See agent/opencl/references.c for why."""

from dataclasses import replace

from offtrace.tracer.api.opencl.types import is_command
from offtrace.tracer.api.vocabulary import Function

_DEPENDENTS = ("queue", "buffer", "image", "pipe", "sampler", "program", "kernel")
_COUNT_QUERIES = {
    "clGetContextInfo": ("context", "CL_CONTEXT_REFERENCE_COUNT"),
    "clGetProgramInfo": ("program", "CL_PROGRAM_REFERENCE_COUNT"),
    "clGetMemObjectInfo": ("memobj", "CL_MEM_REFERENCE_COUNT"),
}
_END = "end_counting(counting);"


def _tracking(function: Function) -> str:
    """For a function that makes an object which depends on another."""
    made = f"t, result, KIND_{function.result.names.upper()}"
    if function.result.names == "kernel":
        return "track_kernel(t, result);"
    if "buffer" in function.params:
        return f"track_dependent({made}, buffer, KIND_BUFFER);"
    in_context = f"track_dependent({made}, context, KIND_CONTEXT);"
    if "image_desc" not in function.params:
        return in_context
    # An image that is made from a buffer reaches its context through that.
    return (
        "if (result && image_desc->mem_object)"
        f" track_dependent({made}, image_desc->mem_object, KIND_BUFFER); else {in_context}"
    )


def _rules(function: Function) -> tuple[str, str]:
    """What runs before the call and after it. `t` is NULL if it is not recorded."""
    if function.result.effect == "new" and function.result.names in _DEPENDENTS:
        return "", _tracking(function)
    if function.name == "clCreateKernelsInProgram":
        each = "for (unsigned i = 0; i < *num_kernels_ret; i++) track_kernel(t, kernels[i]);"
        return "", f"if (!result && kernels) {each}"
    if is_command(function):
        accepted = "!result" if function.status == "result" else "result"
        return "", f"if (unlikely(hooked_late) && {accepted}) track_older_queue(command_queue);"
    if function.name in _COUNT_QUERIES:
        handle, query = _COUNT_QUERIES[function.name]
        return (
            f"const bool counts = param_name == {query} && param_value;"
            f" const Counting counting = counts ? begin_count_query({handle}) : (Counting){{0}};",
            f"if (counts && !result) hide_our_references(counting, {handle}, param_value);"
            f"\nif (counts) {_END}",
        )
    for name, type_ in function.params.items():
        if type_.effect in ("retain", "release") and type_.names in (*_DEPENDENTS, "context"):
            return f"const Counting counting = begin_{type_.effect}(t, {name});", _END
    return "", ""


def with_references(function: Function) -> Function:
    before, after = _rules(function)
    return replace(
        function,
        before=f"{function.before}\n{before}",
        amend=f"{function.amend}\n{after}",
        idle_before=f"{function.idle_before}\n{before}",
        idle_after=f"{function.idle_after}\n{after}",
    )
