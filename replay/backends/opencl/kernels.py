"""Kernels and their arguments. tracer/model keeps the arguments that each kernel has."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from offtrace.replay.backends.opencl.driver import check, encoded, words
from offtrace.replay.backends.opencl.objects import Kernel, Memory, Program
from offtrace.replay.backends.opencl.parameters import ParameterInfo, Parameters
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.addresses import Span
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.effects import Bind, Configure
from offtrace.tracer.api.opencl.constants import CL, INDIRECT_ACCESS
from offtrace.tracer.api.opencl.usm import USM
from offtrace.tracer.model.arguments import Argument
from offtrace.tracer.model.declared import as_list
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Data

INDIRECT = -1  # in place of an argument's index, for memory that a stored pointer leads to

_HANDLE_BYTES = 8
_NULL = bytes(_HANDLE_BYTES)
_SVM_LIST = CL["CL_KERNEL_EXEC_INFO_SVM_PTRS"]
_USM_SETTINGS = {~name for name in (*INDIRECT_ACCESS, CL["CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL"])}


def named(s: State, program: Program, name: str, arguments: dict[int, Argument]) -> Kernel:
    handle = s.cl.create("clCreateKernel", program.handle, encoded(name))
    if name not in program.parameters:
        program.parameters[name] = Parameters(s.cl, handle, program.types)
    return Kernel(handle, program, program.parameters[name], arguments)


def create(s: State, call: Call) -> None:
    program, arguments = s.objects[call.args["program"]], s.kernel_arguments.of[call.result]
    s.objects[call.result] = named(s, program, call.args["kernel_name"], arguments)


def clone(s: State, call: Call) -> None:
    """Before OpenCL 2.1, it is a new kernel with the same arguments."""
    source: Kernel = s.objects[call.args["source_kernel"]]
    s.kernel_arguments.apply(call)
    arguments = s.kernel_arguments.of[call.result]
    if all(device.version >= (2, 1) for device in s.devices.used):
        s.objects[call.result] = replace(
            source, handle=s.issue(call), arguments=arguments, references=1
        )
        return
    name = s.cl.text("clGetKernelInfo", source.handle, of="CL_KERNEL_FUNCTION_NAME")
    s.objects[call.result] = kernel = named(s, source.program, name, arguments)
    for index, argument in arguments.items():
        bind(s, kernel, index, argument)


def set_argument(effect: Bind | Configure, s: State, call: Call) -> None:
    args = call.args
    index = args[effect.position] if isinstance(effect, Bind) else ~args[effect.name]
    bind(s, s.objects[args[effect.kernel]], index, s.kernel_arguments.apply(call))


def bind(s: State, kernel: Kernel, index: int, argument: Any) -> None:
    value, size = argument.value, argument.size
    if size is None:
        check(_bind_pointers(s, kernel, index, value))
        return
    if size == _HANDLE_BYTES:
        value = _word(s, kernel, index, argument)
    elif type(value) is not bytes:
        value = value and bytes(value)
    if s.svm and value:
        value = s.encoder.with_live_pointers(value)
    if type(value) is bytes:
        status = s.cl.set_argument_bytes(kernel.pointer, index, size, value)
    else:
        status = s.cl.clSetKernelArg(kernel.handle, index, size, value)
    if status:
        check(status)


def _word(s: State, kernel: Kernel, index: int, argument: Argument) -> Any:
    """An argument of a handle's size. One that only looked like a handle is corrected."""
    parameter, value = kernel.parameters[index], argument.value
    if not isinstance(value, list):
        if parameter.type_name and not parameter.is_value and value not in (None, _NULL):
            raise UnreplayableError(f"argument {index} is an object that no recorded call made")
        return value
    is_value = parameter.is_value
    if not parameter.type_name:
        # The driver keeps no types, but only a buffer parameter accepts NULL.
        if s.run.trace.table.object_kind(value[0]) == "buffer":
            is_value = bool(s.cl.clSetKernelArg(kernel.handle, index, _HANDLE_BYTES, None))
        if not is_value:
            kernel.parameters.takes_handles(index)
    if is_value:
        argument.value = value[1]
        return value[1]
    return s.objects[value[0]].handle.to_bytes(_HANDLE_BYTES, "little")


def _bind_pointers(s: State, kernel: Kernel, index: int, value: Any) -> int:
    """A pointer, or for a negative index one of the kernel's properties."""
    places = [pointee(s, address) for address in as_list(value) if address]
    if not all(places):
        raise UnreplayableError("it points into no shared allocation that exists here")
    live = [memory.handle + offset for memory, offset in filter(None, places)]
    has_usm = USM.name in s.cl.extensions
    if index >= 0:
        is_usm = places[0][0].is_usm if places and places[0] else has_usm
        setter = s.cl.clSetKernelArgMemPointerINTEL if is_usm else s.cl.clSetKernelArgSVMPointer
        return int(setter(kernel.handle, index, *live or [0]))
    if index in _USM_SETTINGS and not has_usm:
        return _declare_all(s, kernel)
    data = words(live) if isinstance(value, list | None) else bytes(value)
    return int(s.cl.clSetKernelExecInfo(kernel.handle, ~index, len(data), data))


def _declare_all(s: State, kernel: Kernel) -> int:
    """Where SVM stands for USM, a kernel has no indirect access but by a list of pointers."""
    context, kernel.declared = kernel.program.context, s.svm_changes
    live = words(each.handle for each in s.svm.values() if each.context is context)
    return int((live and s.cl.clSetKernelExecInfo(kernel.handle, _SVM_LIST, len(live), live)) or 0)


def declare_again(s: State, kernel: Kernel) -> None:
    """Call it before a launch."""
    if 0 <= kernel.declared < s.svm_changes:
        check(_declare_all(s, kernel))


def pointee(s: State, address: int) -> tuple[Memory, int] | None:
    """A kernel may be given the end of an array, which is one past its allocation."""
    if found := s.svm_at(address):
        return found
    before = s.svm_at(address - 1)
    return before and (before[0], before[0].size)


def reached_by(s: State, kernel: Kernel) -> list[tuple[Memory, ParameterInfo]]:
    """Memory that only stored pointers lead to comes first, so that an argument names a writer."""
    given = list(_given_to(s, kernel))
    if not s.svm:
        return given
    others = {s.svm[span.recorded]: None for span in _pointed_to(s, kernel)}
    for memory, _ in given:
        others.pop(memory, None)
    context, stored = kernel.program.context, kernel.parameters[INDIRECT]
    return [*((memory, stored) for memory in others if memory.context is context), *given]


def _given_to(s: State, kernel: Kernel) -> Iterator[tuple[Memory, ParameterInfo]]:
    for index, argument in kernel.arguments.items():
        if argument.size is None:
            for found in filter(None, (pointee(s, each) for each in as_list(argument.value))):
                yield found[0], kernel.parameters[max(index, INDIRECT)]
        elif type(value := argument.value) is list and value[0] & 0xFF in s.objects.memory_kinds:
            yield s.objects[value[0]], kernel.parameters[index]


def _pointed_to(s: State, kernel: Kernel) -> Iterator[Span]:
    """By a struct that is passed by value, as SYCL's lambdas are, or by any data at all."""
    is_indirect = False
    for index, argument in kernel.arguments.items():
        if not isinstance(value := argument.value, Data):
            continue
        if index >= 0 and len(value) >= _HANDLE_BYTES:
            yield from s.host.pointers.pointed_to(np.frombuffer(bytes(value), np.uint8))
        is_indirect |= ~index in INDIRECT_ACCESS and any(bytes(value))
    if is_indirect:
        yield from sorted(s.host.pointed_to)
