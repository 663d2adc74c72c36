"""Kernels and their arguments."""

from typing import Any

from offtrace.replay.backends.opencl.driver import check, encoded, words
from offtrace.replay.backends.opencl.objects import Kernel, Program
from offtrace.replay.backends.opencl.signatures import Signature
from offtrace.replay.backends.opencl.state import Handler, State
from offtrace.replay.backends.opencl.svm import with_live_pointers
from offtrace.replay.engine.launch import Value
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Data

_HANDLE_BYTES = 8
_NULL = bytes(_HANDLE_BYTES)


def create(s: State, program: Program, name: str) -> Kernel:
    handle = s.cl.create("clCreateKernel", program.handle, encoded(name))
    if name not in program.signatures:
        program.signatures[name] = Signature(s.cl, handle, program.build)
    return Kernel(handle, program, program.signatures[name])


def values_of(kernel: Kernel) -> list[Value]:
    values = []
    for index, setting in kernel.settings.items():
        value, parameter = setting.args.get("arg_value"), kernel.signature[index]
        if isinstance(value, list) and parameter.is_value:  # it only looked like a handle
            value = value[1]
        if isinstance(value, Data) and (parameter.is_value or not parameter.type_name):
            values.append(Value(index, parameter.name, parameter.dtype(), bytes(value)))
    return values


def _create_one(s: State, call: Call) -> None:
    s.objects[call.result] = create(s, s.objects[call.args["program"]], call.args["kernel_name"])


def _create_all(s: State, call: Call) -> None:
    """By name, since each driver lists them in its own order."""
    for note in call.notes("kernel"):
        s.objects[note["object"]] = create(s, s.objects[call.args["program"]], note["name"])


def _clone(s: State, call: Call) -> None:
    source = s.objects[call.args["source_kernel"]]
    states = map(dict, (source.bound, source.shared, source.settings))
    s.objects[call.result] = Kernel(s.issue(call), source.program, source.signature, *states)


def _set_argument(s: State, call: Call) -> None:
    kernel_id, index, size, value = call.args.values()
    kernel = s.objects[kernel_id]
    kernel.settings[index] = call
    if size == _HANDLE_BYTES:
        value = _word(s, kernel, index, value)
    elif type(value) is not bytes:
        value = value and bytes(value)
    if s.svm and value:
        value = with_live_pointers(s, value)
    if type(value) is bytes:
        status = s.cl.set_argument_bytes(kernel.pointer, index, size, value)
    else:
        status = s.cl.clSetKernelArg(kernel.handle, index, size, value)
    if status:
        check(status)


def _word(s: State, kernel: Kernel, index: int, value: Any) -> Any:
    """An argument of a handle's size. The kernel's signature says whether it is one."""
    parameter = kernel.signature[index]
    if parameter.is_value:
        return value[1] if isinstance(value, list) else value
    kernel.bound.pop(index, None)
    kernel.shared.pop(index, None)
    if not isinstance(value, list):
        if parameter.type_name and value not in (None, _NULL):
            raise UnreplayableError(f"argument {index} is an object that no recorded call made")
        return value
    kind = s.run.trace.table.object_kind(value[0])
    # Without a signature: only a buffer parameter accepts NULL.
    if not parameter.type_name and kind == "buffer" and _refuses_null(s, kernel, index):
        return value[1]
    if kind in ("buffer", "image"):
        kernel.bound[index] = value[0]
    return words([s.objects[value[0]].handle])


def _refuses_null(s: State, kernel: Kernel, index: int) -> bool:
    return bool(s.cl.clSetKernelArg(kernel.handle, index, _HANDLE_BYTES, None))


HANDLERS: dict[str, Handler] = {
    "clCreateKernel": _create_one,
    "clCreateKernelsInProgram": _create_all,
    "clCloneKernel": _clone,
    "clSetKernelArg": _set_argument,
}
