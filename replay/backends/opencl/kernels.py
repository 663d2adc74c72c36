"""Kernels and their arguments. tracer/model keeps the arguments that each kernel has."""

from collections.abc import Iterator
from typing import Any

from offtrace.replay.backends.opencl.driver import check, encoded, words
from offtrace.replay.backends.opencl.objects import Kernel, Memory, Program
from offtrace.replay.backends.opencl.parameters import ParameterInfo, Parameters
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.effects import Bind, Configure
from offtrace.tracer.model.arguments import Argument
from offtrace.tracer.model.declared import as_list
from offtrace.tracer.trace.call import Call

INDIRECT = -1  # in place of an argument's index, for memory that a stored pointer leads to

_HANDLE_BYTES = 8
_NULL = bytes(_HANDLE_BYTES)


def named(s: State, program: Program, name: str, arguments: dict[int, Argument]) -> Kernel:
    handle = s.cl.create("clCreateKernel", program.handle, encoded(name))
    if name not in program.parameters:
        program.parameters[name] = Parameters(s.cl, handle, program.types)
    return Kernel(handle, program, program.parameters[name], arguments)


def create(s: State, call: Call) -> None:
    program, arguments = s.objects[call.args["program"]], s.kernel_arguments.of[call.result]
    s.objects[call.result] = named(s, program, call.args["kernel_name"], arguments)


def clone(s: State, call: Call) -> None:
    source, handle = s.objects[call.args["source_kernel"]], s.issue(call)
    s.kernel_arguments.apply(call)
    arguments = s.kernel_arguments.of[call.result]
    s.objects[call.result] = Kernel(handle, source.program, source.parameters, arguments)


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
    if not parameter.type_name and s.run.trace.table.object_kind(value[0]) == "buffer":
        # The driver keeps no types, but only a buffer parameter accepts NULL.
        is_value = bool(s.cl.clSetKernelArg(kernel.handle, index, _HANDLE_BYTES, None))
    if is_value:
        argument.value = value[1]
        return value[1]
    return s.objects[value[0]].handle.to_bytes(_HANDLE_BYTES, "little")


def _bind_pointers(s: State, kernel: Kernel, index: int, value: Any) -> int:
    """An SVM pointer, or for a negative index one of the kernel's properties."""
    places = [pointee(s, address) for address in as_list(value) if address]
    if not all(places):
        raise UnreplayableError("it points into no shared allocation that exists here")
    live = [memory.handle + offset for memory, offset in filter(None, places)]
    if index >= 0:
        return int(s.cl.clSetKernelArgSVMPointer(kernel.handle, index, *live or [0]))
    data = words(live) if isinstance(value, list | None) else bytes(value)
    return int(s.cl.clSetKernelExecInfo(kernel.handle, ~index, len(data), data))


def pointee(s: State, address: int) -> tuple[Memory, int] | None:
    """A kernel may be given the end of an array, which is one past its allocation."""
    if found := s.svm_at(address):
        return found
    before = s.svm_at(address - 1)
    return before and (before[0], before[0].size)


def reached_by(s: State, kernel: Kernel) -> Iterator[tuple[Memory, ParameterInfo]]:
    for index, argument in kernel.arguments.items():
        if argument.size is None:
            for found in filter(None, (pointee(s, each) for each in as_list(argument.value))):
                yield found[0], kernel.parameters[max(index, INDIRECT)]
        elif type(value := argument.value) is list and value[0] & 0xFF in s.objects.memory_kinds:
            yield s.objects[value[0]], kernel.parameters[index]
