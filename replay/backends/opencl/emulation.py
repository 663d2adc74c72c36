"""Replays, by their recorded effects, calls that need the program's own code or its GL."""

import ctypes
from collections.abc import Iterable

import numpy as np

from offtrace.replay.backends.opencl import commands, contents
from offtrace.replay.backends.opencl.completions import expect
from offtrace.replay.backends.opencl.driver import check, words
from offtrace.replay.backends.opencl.memory import register
from offtrace.replay.backends.opencl.objects import Event
from offtrace.replay.backends.opencl.recorded import captured, later_contents, plain_image_desc
from offtrace.replay.backends.opencl.state import Handler, OwnEvent, State
from offtrace.replay.backends.opencl.transfers import place_in
from offtrace.replay.engine.ffi import c_type
from offtrace.replay.engine.kinds import Adapted, Gap, NotReplayed
from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.api.opencl.memory import IMAGE_DESC
from offtrace.tracer.trace.call import Call


def _create_plain(s: State, call: Call) -> None:
    note, context = captured(call.note("shared")), s.objects[call.args["context"]]
    if note["type"] == CL["CL_MEM_OBJECT_BUFFER"]:
        handle = s.cl.create("clCreateBuffer", context.handle, 0, note["size"][0], None)
    else:
        shape = ctypes.byref(c_type(IMAGE_DESC)(*plain_image_desc(note)))
        format_ = words([note["order"] | note["channel_type"] << 32])
        handle = s.cl.create("clCreateImage", context.handle, 0, format_, shape, None)
    register(s, call, handle, context, fresh=True)


def _create_passed_fence(s: State, call: Call) -> None:
    context = s.objects[call.args["context"]]
    event = s.cl.create("clCreateUserEvent", context.handle)
    check(s.cl.clSetUserEventStatus(event, CL["CL_COMPLETE"]))
    s.objects[call.result] = Event(event, context)


def _wait_list(s: State, call: Call) -> tuple[int, bytes | None]:
    events = commands.awaited_by(s, call)
    return len(events), words(event.handle for event in events) or None


def _conclude(s: State, call: Call, parts: list[OwnEvent]) -> OwnEvent:
    """A marker stands for the call's own command."""
    handles = [part.handle for part in parts] + [e.handle for e in commands.awaited_by(s, call)]
    return commands.followed(
        s, call, "clEnqueueMarkerWithWaitList",
        num_events_in_wait_list=len(handles), event_wait_list=words(handles) or None,
    )[1]  # fmt: skip


def pass_over(s: State, call: Call, missing: str) -> None:
    """The recording has saved anew whatever memory is used after it, so later checks stand."""
    s.findings.skip(call.id, NotReplayed(function=call.function, why=missing), taints=False)
    if "event_wait_list" in call.args:
        _conclude(s, call, [])


def _write_contents(s: State, call: Call, targets: Iterable[tuple[int, int]]) -> None:
    """`targets` pairs each object with the command under which its contents were stored."""
    queue, parts, missing = s.objects[call.args["command_queue"]], [], False
    for memory_id, command in targets:
        if command not in later_contents(s.run.trace):
            missing = True
            continue
        memory, event = s.objects[memory_id], ctypes.c_uint64()
        data = np.frombuffer(bytes(later_contents(s.run.trace)[command]), np.uint8)
        contents.written(s, memory, (0, memory.size))
        contents.upload(s, queue.handle, memory, data, (*_wait_list(s, call), ctypes.byref(event)))
        parts.append(OwnEvent(s.cl, event.value, commands.gates_of(s, call)))
    _conclude(s, call, parts)
    if missing or call.note("unread"):
        raise UnreplayableError("what it left in its memory objects is not in the trace")


def _native_kernel(s: State, call: Call) -> None:
    stored = captured(call.note("native"))["commands"]
    targets = zip(call.args["mem_list"] or (), stored, strict=True)
    _write_contents(s, call, [(memory, command) for memory, command in targets if memory])
    how = "native kernels are not run: their recorded effects are written instead"
    s.findings.note(Adapted(how=how))


def _acquire(s: State, call: Call) -> None:
    _write_contents(s, call, [(note["object"], note["command"]) for note in call.notes("pending")])


def _release(s: State, call: Call) -> None:
    """What GL would now get is a result, so it is read back and checked."""
    queue, parts = s.objects[call.args["command_queue"]].handle, []
    for note in call.notes("pending"):
        memory, event = s.objects[note["object"]], ctypes.c_uint64()
        extent = memory.pixels.extent if memory.pixels else ()
        whole = {"origin": (0, 0, 0), "region": extent} if extent else {"offset": 0}
        source = contents.source_of(s, memory, (0, memory.size), place_in(memory, whole))
        copy = np.empty(memory.size, np.uint8)
        read = s.cl.clEnqueueReadImage if extent else s.cl.clEnqueueReadBuffer
        where = (contents.ORIGIN, words(extent), 0, 0) if extent else (0, memory.size)
        events = *_wait_list(s, call), ctypes.byref(event)
        check(read(queue, memory.handle, False, *where, copy.ctypes.data, *events))
        parts.append(OwnEvent(s.cl, event.value, commands.gates_of(s, call)))
        expect(s, call, note, parts[-1], Region(copy.ctypes.data, memory.size), source, copy)
    _conclude(s, call, parts)
    if call.note("unread"):
        gap = Gap(text="what GL got from this release is not in the trace")
        s.findings.skip(call.id, gap, taints=False)


HANDLERS: dict[str, Handler] = {
    **{
        f"clCreateFrom{what}": _create_plain
        for what in (
            "GLBuffer", "GLTexture", "GLTexture2D", "GLTexture3D", "GLRenderbuffer", "EGLImageKHR",
        )
    },
    "clCreateEventFromGLsyncKHR": _create_passed_fence,
    "clCreateEventFromEGLSyncKHR": _create_passed_fence,
    "clEnqueueAcquireGLObjects": _acquire,
    "clEnqueueAcquireEGLObjectsKHR": _acquire,
    "clEnqueueReleaseGLObjects": _release,
    "clEnqueueReleaseEGLObjectsKHR": _release,
    "clEnqueueNativeKernel": _native_kernel,
}  # fmt: skip
