"""Shared virtual memory. Its addresses differ in a replay, so pointers to it are translated."""

from collections.abc import Sequence

import numpy as np

from offtrace.replay.backends.opencl import commands, contents
from offtrace.replay.backends.opencl.completions import expect
from offtrace.replay.backends.opencl.driver import RefusedError, words
from offtrace.replay.backends.opencl.memory import svm_at
from offtrace.replay.backends.opencl.objects import Memory, Store
from offtrace.replay.backends.opencl.recorded import input_of, own_input, own_output
from offtrace.replay.backends.opencl.state import Handler, OwnEvent, State
from offtrace.replay.backends.opencl.transfers import keep_source, stage_input
from offtrace.replay.engine.addresses import Span
from offtrace.replay.engine.read_backs import Source
from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.call import Call

INDIRECT = -1  # in place of an argument's index


def allocation_of(s: State, address: int) -> tuple[Memory, int]:
    if found := svm_at(s, address):
        return found
    raise UnreplayableError(f"{address:#x} is in no shared allocation that exists here")


def _pointee(s: State, address: int) -> tuple[Memory, int]:
    """A kernel may be given the end of an array, which is one past its allocation."""
    if not svm_at(s, address) and (before := svm_at(s, address - 1)):
        return before[0], before[0].size
    return allocation_of(s, address)


def with_live_pointers(s: State, data: bytes) -> bytes:
    return s.host.pointers.translated(np.frombuffer(data, np.uint8)).tobytes()


def _allocate(s: State, call: Call) -> None:
    if not call.result:
        return
    if not (live := s.issue(call)):
        raise RefusedError(CL["CL_MEM_OBJECT_ALLOCATION_FAILURE"])
    size, context = call.args["size"], s.objects[call.args["context"]]
    memory = Memory(live, f"SVM at {call.result:#x}", context, Store(fresh=True), size, is_svm=True)
    memory.key, memory.maker = call.result, call
    s.svm[call.result] = memory
    if call.args["flags"] & CL["CL_MEM_SVM_FINE_GRAIN_BUFFER"]:
        s.run.conditions.allow_for("the host wrote fine-grained SVM after a launch was enqueued")
    s.host.pointers.add(Span(call.result, size, live))
    contents.touch(s, memory)  # at once: the host and stored pointers can reach it unseen


def _forget(s: State, address: int) -> int:
    memory = s.svm.pop(address)
    s.host.pointers.remove(Span(address, memory.size, memory.handle))
    return memory.handle


def _free(s: State, call: Call) -> None:
    if call.args["svm_pointer"] in s.svm:
        # The program may have known that its commands were done in a way that we do not repeat.
        commands.finish_all(s)
        s.issue(call, svm_pointer=_forget(s, call.args["svm_pointer"]))


def _enqueue_free(s: State, call: Call) -> None:
    addresses = [address for address in call.args["svm_pointers"] or () if address]
    for address in addresses:
        allocation_of(s, address)
    commands.enqueue(s, call)
    if not call.args["pfn_free_func"]:  # or else the program's function calls clSVMFree
        for address in addresses:
            _forget(s, address)


def _copy(s: State, call: Call) -> Sequence[OwnEvent]:
    args, size = call.args, call.args["size"]
    from_svm, to_svm = svm_at(s, args["src_ptr"]), svm_at(s, args["dst_ptr"])
    source = Source("host memory")
    if from_svm:
        memory, start = from_svm
        source = contents.source_of(
            s, memory, (start, start + size), lambda i: f"offset {start + i}"
        )
    if to_svm:
        span = to_svm[1], to_svm[1] + size
        if from_svm:
            contents.copied(s, memory, (start, start + size), to_svm[0], span)
        else:
            contents.written(s, to_svm[0], span)
    if from_svm and not own_input(call):
        origin, owner = Region(from_svm[0].handle + from_svm[1], size), None
    else:
        origin, owner = stage_input(s, input_of(s.run.trace, call))
    target = s.host.locate(Region(args["dst_ptr"], size))
    _, event = commands.followed(
        s, call, blocking_copy=False, dst_ptr=target.address, src_ptr=origin.address
    )
    keep_source(s, call, event, origin, owner)
    if own_output(call):
        expect(s, call, call.note("pending"), event, target, source)
    return [event] if args["blocking_copy"] else []


def _fill(s: State, call: Call) -> None:
    (memory, start), size = allocation_of(s, call.args["svm_ptr"]), call.args["size"]
    contents.written(s, memory, (start, start + size))
    _, event = commands.followed(s, call, pattern=with_live_pointers(s, call.args["pattern"]))
    if note := call.note("pending"):
        expect(s, call, note, event, Region(memory.handle + start, size), Source(memory.name))


def _set_pointer(s: State, call: Call) -> None:
    address, kernel = call.args["arg_value"], s.objects[call.args["kernel"]]
    kernel.settings[call.args["arg_index"]] = call
    kernel.bound.pop(call.args["arg_index"], None)
    memory, offset = _pointee(s, address) if address else (None, 0)
    kernel.shared[call.args["arg_index"]] = [memory] if memory else []
    s.issue(call, arg_value=memory.handle + offset if memory else 0)


def _set_exec_info(s: State, call: Call) -> None:
    s.objects[call.args["kernel"]].settings[~call.args["param_name"]] = call
    if call.args["param_name"] != CL["CL_KERNEL_EXEC_INFO_SVM_PTRS"]:
        s.issue(call)
        return
    places = [_pointee(s, address) for address in call.args["param_value"] or () if address]
    s.objects[call.args["kernel"]].shared[INDIRECT] = [memory for memory, _ in places]
    live = words(memory.handle + offset for memory, offset in places)
    s.issue(call, param_value=live, param_value_size=len(live))


HANDLERS: dict[str, Handler] = {
    "clSVMAlloc": _allocate,
    "clSVMFree": _free,
    "clEnqueueSVMFree": _enqueue_free,
    "clEnqueueSVMMemcpy": _copy,
    "clEnqueueSVMMemFill": _fill,
    "clSetKernelArgSVMPointer": _set_pointer,
    "clSetKernelExecInfo": _set_exec_info,
}
