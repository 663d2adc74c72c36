"""Tells a call that asks whether something is there from one that is wrongly made."""

from offtrace.tracer.api.opencl import OPENCL
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.call import Call

_QUERIES = {function.name for function in OPENCL.functions if function.role == "query"}
_NOT_THERE = {
    CL["CL_KERNEL_ARG_INFO_NOT_AVAILABLE"],
    CL["CL_INVALID_OPERATION"],  # OpenCL 3.0's answer about an optional feature
}
# The first names that OpenCL 1.2 lacks. Those of extensions come later still.
_FIRST_OPTIONAL = {
    "clGetPlatformInfo": CL["CL_PLATFORM_HOST_TIMER_RESOLUTION"],
    "clGetDeviceInfo": CL["CL_DEVICE_IMAGE_PITCH_ALIGNMENT"],
}
_FIRST_OF_EXTENSIONS = 0x2000


def is_probe(failed: Call) -> bool:
    if failed.status == CL["CL_DEVICE_NOT_FOUND"]:  # in a list of devices, or for a context
        return True
    return failed.function in _QUERIES and _asks_for_an_option(failed)


def _asks_for_an_option(query: Call) -> bool:
    """CL_INVALID_VALUE means an unknown name, but also too little room for the answer."""
    if query.status != CL["CL_INVALID_VALUE"] or "param_name" not in query.args:
        return query.status in _NOT_THERE
    name: int = query.args["param_name"]
    return (
        query.args.get("param_value") is None
        or name >= _FIRST_OPTIONAL.get(query.function, _FIRST_OF_EXTENSIONS)
        or name == CL["CL_DEVICE_HALF_FP_CONFIG"]
    )
