"""Plain objects and recorded contents, in place of calls that need GL or the program's own code."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from offtrace.replay.backends.opencl.lowering.executor import Executor, Handler
from offtrace.replay.backends.opencl.recorded import MARKER, captured, later_contents, rewritten
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api import notes
from offtrace.tracer.api.effects import Create
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.api.opencl.notes import NATIVE, SHARED, UNREAD
from offtrace.tracer.model.declared import as_list, functions_with
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

_CREATORS = (
    "clCreateFromGLBuffer", "clCreateFromGLTexture", "clCreateFromGLTexture2D",
    "clCreateFromGLTexture3D", "clCreateFromGLRenderbuffer", "clCreateFromEGLImageKHR",
)  # fmt: skip
_FENCES = ("clCreateEventFromGLsyncKHR", "clCreateEventFromEGLSyncKHR")
_ACQUIRES = ("clEnqueueAcquireGLObjects", "clEnqueueAcquireEGLObjectsKHR")
_RELEASES = ("clEnqueueReleaseGLObjects", "clEnqueueReleaseEGLObjectsKHR")
_NATIVE_KERNEL = "clEnqueueNativeKernel"
EMULATED = (*_CREATORS, *_FENCES, *_ACQUIRES, *_RELEASES, _NATIVE_KERNEL)

_BUFFER_CREATORS = [
    name
    for name, made in functions_with(Create).items()
    if made.kind == "buffer" and name not in _CREATORS
]
_BARRING_WRITES = CL["CL_MEM_HOST_READ_ONLY"] | CL["CL_MEM_HOST_NO_ACCESS"]
_FIRST_SPARE_SERIAL = 10**9  # for objects that the trace does not have
_PITCHES = dict.fromkeys(("row_pitch", "slice_pitch", "input_row_pitch", "input_slice_pitch"), 0)


def uses_native_kernels(trace: Trace) -> bool:
    return any(trace.table.functions[n].name == _NATIVE_KERNEL for n in trace.index.functions)


class Emulation:
    def __init__(self, trace: Trace, out: Executor, usual: Mapping[str, Handler]) -> None:
        self._trace, self._out, self._usual = trace, out, usual
        self._extents: dict[int, list[int]] = {}  # of images
        self._serials = itertools.count(_FIRST_SPARE_SERIAL)
        self.handlers: dict[str, Handler] = {
            **dict.fromkeys(_CREATORS, self._create),
            **dict.fromkeys(_FENCES, self._create_fence),
            **dict.fromkeys(_ACQUIRES, self._acquire),
            **dict.fromkeys(_RELEASES, self._release),
            _NATIVE_KERNEL: self._native_kernel,
        }
        if uses_native_kernels(trace):
            self.handlers |= dict.fromkeys(_BUFFER_CREATORS, self._create_writable)

    def _lower(self, call: Call) -> None:
        self._usual[call.function](call)

    def _create_writable(self, call: Call) -> None:
        """The host writes a native kernel's results, which the buffer's flags must allow."""
        self._lower(rewritten(call, flags=call.args["flags"] & ~_BARRING_WRITES))

    def _create(self, call: Call) -> None:
        note = captured(call.note(SHARED))
        (width, height, depth), type_ = note["size"], note["type"]
        self._out.remark(f"In place of {call.function}:")
        if type_ == CL["CL_MEM_OBJECT_BUFFER"]:
            self._lower(rewritten(call, "clCreateBuffer", flags=0, size=width, host_ptr=0))
            return
        if type_ == CL["CL_MEM_OBJECT_IMAGE1D_BUFFER"]:
            type_ = CL["CL_MEM_OBJECT_IMAGE1D"]
        layers = height if type_ == CL["CL_MEM_OBJECT_IMAGE1D_ARRAY"] else depth
        self._extents[call.result] = [max(1, side) for side in note["size"]]
        image = {
            "image_format": [note["order"], note["channel_type"]],
            "image_desc": [type_, width, height, depth, layers, 0, 0, 0, 0, 0],
        }
        self._lower(rewritten(call, "clCreateImage", flags=0, host_ptr=0, **image))

    def _create_fence(self, call: Call) -> None:
        self._out.remark(f"In place of {call.function}:")
        complete = {"event": call.result, "execution_status": CL["CL_COMPLETE"]}
        for function, args in (("clCreateUserEvent", {}), ("clSetUserEventStatus", complete)):
            self._out.handlers[function](rewritten(call, function, **args))

    def _acquire(self, call: Call) -> None:
        self._out.remark(f"In place of {call.function}:")
        self._write(call, [(note["object"], note["command"]) for note in call.notes(notes.PENDING)])

    def _native_kernel(self, call: Call) -> None:
        commands = captured(call.note(NATIVE))["commands"]
        how = "native kernels are not run: their recorded effects are written instead"
        self._out.remark(how, is_note=True)
        targets = zip(as_list(call.args["mem_list"]), commands, strict=True)
        self._write(call, [(memory, command) for memory, command in targets if memory])

    def _write(self, call: Call, targets: list[tuple[int, int]]) -> None:
        """`targets` pairs each object with the command under which its contents were stored."""
        stored = later_contents(self._trace)
        found = [(memory, stored[command]) for memory, command in targets if command in stored]
        self._run(call, (self._transfer(call, "Write", *each) for each in found))
        if len(found) < len(targets) or call.note(UNREAD):
            raise UnreplayableError("what it left in its memory objects is not in the trace")

    def _release(self, call: Call) -> None:
        """What GL would now get is a result, so it is read back and compared."""
        self._out.remark(f"In place of {call.function}:")
        pending = call.notes(notes.PENDING)
        self._run(call, (self._transfer(call, "Read", note["object"], note) for note in pending))
        if call.note(UNREAD):
            self._out.skip(call, "what GL got from it is not in the trace")

    def _transfer(self, call: Call, verb: str, memory: int, note: Any) -> Call:
        """Of a whole object, with no wait on the host."""
        size, extent = note["shape"][0], self._extents.get(memory)
        args = {
            "buffer": memory,
            "offset": 0,
            "size": size,
            "blocking_read": 0,
            "blocking_write": 0,
        }
        args |= {"image": memory, "origin": [0, 0, 0], "region": extent, **_PITCHES}
        function = f"clEnqueue{verb}{'Image' if extent else 'Buffer'}"
        event = next(self._serials) << 8 | self._trace.table.objects.index("event")
        part = rewritten(call, function, **args, ptr=note["address"], event=event)
        if verb == "Write":
            note = notes.INPUT.new(
                {"address": note["address"], "shape": note["shape"], "data": note["data"]}
            )
        return replace(part, entry_notes=[note], return_notes=(), synthetic=False)

    def _run(self, call: Call, parts: Iterable[Call]) -> None:
        """A marker stands for the call's own command, and waits for its parts."""
        events = []
        for part in parts:
            self._lower(part)
            events.append(part.args["event"])
        awaited = [*events, *as_list(call.args["event_wait_list"])]
        waits = {"num_events_in_wait_list": len(awaited), "event_wait_list": awaited or None}
        self._lower(rewritten(call, MARKER, **waits))
        for event in events:
            self._lower(rewritten(call, "clReleaseEvent", event=event))
