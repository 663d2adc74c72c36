"""What the driver says of a kernel's parameters: values or handles, and their element types."""

import contextlib
import ctypes
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from offtrace.replay.backends.opencl.driver import (
    NO_EVENTS,
    Driver,
    RefusedError,
    check,
    encoded,
    pointers,
    words,
)
from offtrace.replay.engine.native.layout import CONSTANT, TAKES_HANDLES, TAKES_WORDS
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.api.opencl.types import ELEMENT_DTYPES

_BUILT_IN = re.compile(rf"(?:atomic_)?({'|'.join(ELEMENT_DTYPES)})\d*")
_STANDARD_ERROR = 2
_PROBE_BYTES = 256
_PROBE = """
kernel void offtrace_probe(global {0} *out) {{ out[0] = ({0})(1); out[1] = ({0})(-1); }}
"""


@dataclass(eq=False)
class TypeProbe:
    """A source with its options, about which the compiler can be asked again."""

    cl: Driver
    context: int
    queue: Callable[[], int]
    source: str
    options: str
    _dtypes: dict[str, str | None] = field(default_factory=dict)

    def dtype_of(self, typedef: str) -> str | None:
        """Typedefs hide behind #if, so a kernel stores a one, and its bits tell the type."""
        if typedef not in self._dtypes:
            self._dtypes[typedef] = None
            with contextlib.suppress(RefusedError):
                self._dtypes[typedef] = _dtype_storing(self._run_probe(typedef))
        return self._dtypes[typedef]

    def _run_probe(self, typedef: str) -> bytes:
        cl, context, queue = self.cl, self.context, self.queue()
        source = pointers([encoded(self.source + _PROBE.format(typedef))])
        stored = ctypes.create_string_buffer(_PROBE_BYTES)
        with contextlib.ExitStack() as stack:
            program = cl.create("clCreateProgramWithSource", context, 1, source, None)
            stack.callback(cl.clReleaseProgram, program)
            with _compiler_silenced():
                check(cl.clBuildProgram(program, 0, None, encoded(self.options), None, None))
            kernel = cl.create("clCreateKernel", program, b"offtrace_probe")
            stack.callback(cl.clReleaseKernel, kernel)
            out = cl.create(
                "clCreateBuffer", context, CL["CL_MEM_COPY_HOST_PTR"], len(stored), stored
            )
            stack.callback(cl.clReleaseMemObject, out)
            check(cl.clSetKernelArg(kernel, 0, 8, words([out])))
            check(cl.clEnqueueNDRangeKernel(queue, kernel, 1, None, words([1]), None, *NO_EVENTS))
            check(cl.clEnqueueReadBuffer(queue, out, True, 0, len(stored), stored, *NO_EVENTS))
        return stored.raw


@contextlib.contextmanager
def _compiler_silenced() -> Iterator[None]:
    """The probe of a struct does not build, and some drivers print that: it is no user's fault."""
    with open(os.devnull, "wb") as nowhere, open(os.dup(_STANDARD_ERROR), "wb") as usual:
        os.dup2(nowhere.fileno(), _STANDARD_ERROR)
        try:
            yield
        finally:
            os.dup2(usual.fileno(), _STANDARD_ERROR)


def _dtype_storing(stored: bytes) -> str | None:
    """Of a one, followed by more ones or by minus one. Integers are taken as signed."""
    for dtype in ("float16", "float32", "float64", "int8", "int16", "int32", "int64"):
        first, second = np.frombuffer(stored, dtype, 2)
        if first == 1 and abs(second) == 1:
            return dtype
    return None


@dataclass(frozen=True)
class ParameterInfo:
    index: int
    types: TypeProbe | None
    name: str = ""
    type_name: str = ""  # empty if the driver keeps no signatures
    is_value: bool = False
    is_constant: bool = False
    is_local: bool = False

    def dtype(self) -> str | None:
        """Of the elements that it points to."""
        base = re.sub(r"\b(?:const|volatile|restrict)\b|[*\s]", "", self.type_name)
        if built_in := _BUILT_IN.fullmatch(base.replace("unsigned", "u")):
            return ELEMENT_DTYPES[built_in[1]]
        is_typedef = base.isidentifier() and "struct" not in self.type_name.split()
        return self.types.dtype_of(base) if self.types and is_typedef else None


class Parameters(dict[int, ParameterInfo]):
    """Asks the driver for all of them at once, while the kernel is sure to exist."""

    def __init__(self, cl: Driver, kernel: int, types: TypeProbe | None) -> None:
        self._types = types
        for index in range(cl.number("clGetKernelInfo", kernel, of="CL_KERNEL_NUM_ARGS")):
            self[index] = _parameter(cl, kernel, index, types)
        self.flags = bytearray(map(_flags_of, self.values()))  # for C

    def takes_handles(self, index: int) -> None:
        """Lets native runs bind objects to a parameter whose type the driver does not tell."""
        if index in self:
            self.flags[index] |= TAKES_HANDLES

    def __missing__(self, index: int) -> ParameterInfo:
        return ParameterInfo(index, self._types)


def _flags_of(parameter: ParameterInfo) -> int:
    if not parameter.type_name:
        return TAKES_WORDS
    return (TAKES_WORDS if parameter.is_value else TAKES_HANDLES) | CONSTANT * parameter.is_constant


def _parameter(cl: Driver, kernel: int, index: int, types: TypeProbe | None) -> ParameterInfo:
    query = "clGetKernelArgInfo", kernel, index
    type_name = cl.text(*query, of="CL_KERNEL_ARG_TYPE_NAME")
    if not type_name:
        return ParameterInfo(index, types)
    space, access, qualifiers = (
        cl.number(*query, of=f"CL_KERNEL_ARG_{name}_QUALIFIER")
        for name in ("ADDRESS", "ACCESS", "TYPE")
    )
    is_private = space == CL["CL_KERNEL_ARG_ADDRESS_PRIVATE"]
    return ParameterInfo(
        index,
        types,
        name=cl.text(*query, of="CL_KERNEL_ARG_NAME"),
        type_name=type_name,
        is_value=is_private
        and access == CL["CL_KERNEL_ARG_ACCESS_NONE"]
        and not _is_opaque(type_name, types),
        is_constant=space == CL["CL_KERNEL_ARG_ADDRESS_CONSTANT"]
        or access == CL["CL_KERNEL_ARG_ACCESS_READ_ONLY"]
        or bool(qualifiers & CL["CL_KERNEL_ARG_TYPE_CONST"]),
        is_local=space == CL["CL_KERNEL_ARG_ADDRESS_LOCAL"],
    )


def _is_opaque(type_name: str, types: TypeProbe | None) -> bool:
    if type_name in ("sampler_t", "queue_t") or _BUILT_IN.fullmatch(type_name):
        return type_name.endswith("_t")
    alias = rf"\b(?:sampler_t|queue_t)\s+{re.escape(type_name)}\s*;"
    return bool(types and re.search(alias, types.source))
