"""Gives `sanitize` the operands of a launch with their guard zones."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from offtrace.replay.backends.opencl import contents, kernels
from offtrace.replay.backends.opencl.driver import NO_EVENTS, RefusedError, check
from offtrace.replay.backends.opencl.held_launches import HeldLaunch
from offtrace.replay.backends.opencl.objects import Memory, Padding, Program
from offtrace.replay.backends.opencl.operands import OpenclLaunch, OpenclOperand
from offtrace.replay.backends.opencl.padding import padded_buffer
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.guards import Guarded, Side
from offtrace.replay.engine.region import Bytes

Launch = OpenclLaunch | HeldLaunch

_GLOBALS = "CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE"
IMAGES_UNGUARDED = "images have no guard zones, so only Oclgrind sees a write outside of one"
_SHARED = "its memory overlaps another argument's, or could not be given guard zones"


@lru_cache(maxsize=8)
def _filling(byte: int, size: int) -> Bytes:
    return np.full(size, byte, np.uint8)


@dataclass
class _Guard:
    s: State
    memory: Memory
    padding: Padding
    side: Side

    @property
    def size(self) -> int:
        return self.padding.margin

    def read(self) -> Bytes:
        data = np.empty(self.size, np.uint8)
        self._copy(data.ctypes.data, to_device=False)
        return data

    def fill(self, byte: int) -> None:
        self._copy(_filling(byte, self.size).ctypes.data, to_device=True)

    def _copy(self, host: int, *, to_device: bool) -> None:
        cl, queue, whole = self.s.cl, self.memory.context.own_queue, self.padding.whole
        offset = 0 if self.side == "before" else self.size + self.memory.size
        if self.memory.is_svm:
            ends = (whole + offset, host) if to_device else (host, whole + offset)
            check(getattr(cl, self.memory.copy_function)(queue, True, *ends, self.size, *NO_EVENTS))
        else:
            transfer = cl.clEnqueueWriteBuffer if to_device else cl.clEnqueueReadBuffer
            check(transfer(queue, whole, True, offset, self.size, host, *NO_EVENTS))


@contextlib.contextmanager
def guarded(launch: Launch) -> Iterator[Sequence[Guarded]]:
    s, operands = launch.s, list(launch.operands())
    operands += pointed_to(launch, operands) if s.svm else ()
    memories = list(dict.fromkeys(each.memory for each in operands))
    # A kernel may reach any SVM, which a free takes away at once.
    is_plain = isinstance(launch, OpenclLaunch) and not s.svm and not s.user_events.unset
    lasting = {each for each in memories if is_plain and (each.padding or each.pixels)}
    with contextlib.ExitStack() as stack:
        for memory in memories if isinstance(launch, OpenclLaunch) else ():
            if not (memory.padding or memory.pixels or memory.is_svm or _shares(memory, memories)):
                with contextlib.suppress(RefusedError):
                    stack.enter_context(_isolated(launch, memory))
        yield [_with_guards(each)._replace(is_lasting=each.memory in lasting) for each in operands]


def maker_of(memory: Memory) -> int | None:
    """The id of the program's call that made it."""
    return memory.maker.id if memory.maker and not memory.maker.synthetic else None


def _with_guards(operand: OpenclOperand) -> Guarded:
    memory, index = operand.memory, operand.parameter.index
    about = Guarded(operand, None if index == kernels.INDIRECT else index, maker_of(memory))
    if memory.pixels:  # what a read outside of an image gives is up to its sampler
        return about._replace(why_unguarded=IMAGES_UNGUARDED * (operand.declared_access != "read"))
    if not memory.padding:
        return about._replace(why_unguarded=_SHARED)
    sides: tuple[Side, ...] = "before", "after"
    return about._replace(guards=[_Guard(operand.s, memory, memory.padding, at) for at in sides])


def _shares(memory: Memory, memories: Sequence[Memory]) -> bool:
    return any(
        other is not memory
        and other.store is memory.store
        and other.start < memory.start + memory.size
        and memory.start < other.start + other.size
        for other in memories
    )


@contextlib.contextmanager
def _isolated(launch: Launch, memory: Memory) -> Iterator[None]:
    """The launch gets a padded copy of a sub-buffer, whose neighbours are the program's data."""
    s, original, queue = launch.s, memory.handle, memory.context.own_queue

    def switch_to(handle: int, padding: Padding | None) -> None:
        check(s.cl.clEnqueueCopyBuffer(queue, memory.handle, handle, 0, 0, memory.size, *NO_EVENTS))
        check(s.cl.clFinish(queue))
        memory.handle, memory.padding = handle, padding
        for index, argument in launch.kernel.arguments.items():
            if argument.size and type(argument.value) is list and argument.value[0] == memory.key:
                kernels.bind(s, launch.kernel, index, argument)

    contents.touch(s, memory)
    flags = s.cl.number("clGetMemObjectInfo", original, of="CL_MEM_FLAGS")
    copy, padding = padded_buffer(s, memory.context, flags, memory.size)
    try:
        switch_to(copy, padding)
        yield
        switch_to(original, None)
    finally:
        s.cl.clReleaseMemObject(copy)


def pointed_to(launch: Launch, operands: Sequence[OpenclOperand]) -> list[OpenclOperand]:
    """Shared memory that stored pointers lead to, whether or not the program declared that."""
    s, parameter = launch.s, launch.kernel.parameters[kernels.INDIRECT]
    back = s.host.pointers.inverse()
    found: dict[int, OpenclOperand] = {}
    for value in launch.values():
        for span in s.host.pointers.pointed_to(np.frombuffer(value.data, np.uint8)):
            found[span.recorded] = OpenclOperand(s, s.svm[span.recorded], parameter)
    unread = [each for each in (*operands, *found.values()) if not each.memory.pixels]
    while unread:
        for span in back.pointed_to(unread.pop().read()):
            if span.live not in found:
                found[span.live] = OpenclOperand(s, s.svm[span.live], parameter)
                unread.append(found[span.live])
    return list(found.values())


def why_not_rerun(launch: Launch) -> str:
    """A second run must not change anything but the operands, which can be restored."""
    s, program = launch.s, launch.kernel.program
    handles = (a.value for a in launch.kernel.arguments.values() if a.size)
    if any(type(v) is list and s.run.trace.table.object_kind(v[0]) == "pipe" for v in handles):
        return "it uses a pipe"
    subject = program.handle, program.context.devices[0].handle
    if s.cl.number("clGetProgramBuildInfo", *subject, of=_GLOBALS) and _may_write_globals(program):
        return "its program has global variables"
    return ""


def _may_write_globals(program: Program) -> bool:
    """Some drivers count constants among them, and before OpenCL C 2.0 there are no others."""
    return not program.types or bool(re.search(r"-cl-std=(CL[23]|CLC)", program.types.options))
