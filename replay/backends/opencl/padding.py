"""Allocates memory with guard zones around it, when `Settings.guard_bytes` asks for that.

A buffer becomes a sub-buffer of a larger one, so the driver still checks each transfer's range.
"""

from functools import cache

from offtrace.replay.backends.opencl.driver import NO_EVENTS, RefusedError, check, words
from offtrace.replay.backends.opencl.objects import Context, Memory, Padding
from offtrace.replay.backends.opencl.state import State
from offtrace.tracer.api.effects import Copy, Pixels, Rectangle, Span
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.model.declared import functions_with
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

_PAGE = 4096  # a multiple of every device's alignment for sub-buffers
_ROOMY = 1 << 18  # large memory gets this much in any case, since its rows are long
_KERNEL_ACCESS = CL["CL_MEM_READ_WRITE"] | CL["CL_MEM_WRITE_ONLY"] | CL["CL_MEM_READ_ONLY"]
_HOST_ACCESS = sum(CL[f"CL_MEM_HOST_{each}"] for each in ("WRITE_ONLY", "READ_ONLY", "NO_ACCESS"))
_SHAPED_COPIES = {
    name: sides
    for name, copy in functions_with(Copy).items()
    if len(sides := [side for side in copy if isinstance(side, Span | Rectangle | Pixels)]) == 2
    and not all(isinstance(side, Span) for side in sides)
}


def _margin(s: State, size: int, alignment: int = 0) -> int:
    wanted, unit = max(s.run.options.guard_bytes, min(size, _ROOMY)), max(_PAGE, alignment)
    return wanted + -wanted % unit


def _sub_buffer(s: State, whole: int, flags: int, origin: int, size: int) -> int:
    region = CL["CL_BUFFER_CREATE_TYPE_REGION"], words([origin, size])
    return s.cl.create("clCreateSubBuffer", whole, flags, *region)


def padded_buffer(s: State, context: Context, flags: int, size: int) -> tuple[int, Padding]:
    """Raises RefusedError if the device has no room for the guards."""
    margin, placement = _margin(s, size), flags & CL["CL_MEM_ALLOC_HOST_PTR"]
    whole = s.cl.create("clCreateBuffer", context.handle, placement, size + 2 * margin, None)
    padding = Padding(whole, margin, s.cl)
    return _sub_buffer(s, whole, flags & (_KERNEL_ACCESS | _HOST_ACCESS), margin, size), padding


def create_buffer(s: State, call: Call, contents: int | None) -> tuple[int, Padding] | None:
    """None if this call's memory is better made as it was. `contents` is an address."""
    args = call.args
    is_plain = "size" in args and not any(args.get("properties") or ())
    if not is_plain or call.result in _must_stay_whole(s.run.trace) or s.svm_at(args["host_ptr"]):
        return None
    context = s.objects[args["context"]]
    try:
        handle, padding = padded_buffer(s, context, args["flags"], args["size"])
        if contents:
            where = padding.whole, True, padding.margin, args["size"]
            check(s.cl.clEnqueueWriteBuffer(context.own_queue, *where, contents, *NO_EVENTS))
    except RefusedError:
        return None
    return handle, padding


@cache
def _must_stay_whole(trace: Trace) -> set[int]:
    """Buffers under images, and in rectangular or image copies. Drivers mishandle a sub-buffer
    there: PoCL 3.1 crashes. Each launch gets a padded copy of these."""
    makers = [f.name for f in trace.table.functions if "image_desc" in f.params]
    descriptions = (call.args["image_desc"] for call in trace.calls(functions=makers))
    found = {each[-1] for each in descriptions if each}
    for call in trace.calls(functions=_SHAPED_COPIES):
        found.update(call.args[side.memory] for side in _SHAPED_COPIES[call.function])
    return found


def create_sub_buffer(s: State, call: Call, parent: Memory, padding: Padding) -> int:
    """A sub-buffer cannot have sub-buffers, so this one is cut from the padded whole."""
    flags, (origin, size) = call.args["flags"], call.args["buffer_create_info"]
    parents = s.cl.number("clGetMemObjectInfo", parent.handle, of="CL_MEM_FLAGS")
    for group in (_KERNEL_ACCESS, _HOST_ACCESS):
        flags |= 0 if flags & group else parents & group
    return _sub_buffer(s, padding.whole, flags, padding.margin + origin, size)


def allocate(s: State, call: Call, size_parameter: str) -> tuple[int, Padding] | None:
    size = call.args[size_parameter]
    margin = _margin(s, size, call.args.get("alignment", 0))
    whole = s.issue(call, **{size_parameter: size + 2 * margin})
    return (whole + margin, Padding(whole, margin)) if whole else None


def start_of(s: State, address: int) -> int:
    """The live address by which the driver knows a shared allocation; NULL if there is none."""
    if not (memory := s.svm.get(address)):
        return 0
    return memory.padding.whole if memory.padding else memory.handle
