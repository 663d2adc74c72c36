"""Plain objects and recorded effects, in place of calls that need GL or the program's own code."""

from collections.abc import Callable, Iterable

from offtrace.replay.backends.opencl.driver import FUNCTIONS
from offtrace.replay.backends.opencl.recorded import captured, later_contents, plain_image_desc
from offtrace.replay.backends.opencl.repro.completions import Completions, Place
from offtrace.replay.backends.opencl.repro.statements import Statements
from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.engine.region import Region
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.composer import made_up

_BARRIER = "clEnqueueBarrierWithWaitList"


class StandIns:
    def __init__(self, out: Statements, completions: Completions) -> None:
        self._out, self._program = out, out.program
        self._completions = completions
        self._extents: dict[int, list[int]] = {}  # of images
        by_prefix = {
            "clCreateFrom": self._create,
            "clCreateEventFrom": self._create_fence,
            "clEnqueueAcquire": self._acquire,
            "clEnqueueRelease": self._release,
            "clEnqueueNativeKernel": self._native_kernel,
        }
        self.handlers: dict[str, Callable[[Call], None]] = {
            name: handler
            for prefix, handler in by_prefix.items()
            for name in FUNCTIONS
            if name.startswith(prefix)
        }

    def _create(self, call: Call) -> None:
        note = captured(call.note("shared"))
        args = {"context": call.args["context"], "flags": 0, "size": note["size"][0], "host_ptr": 0}
        function = "clCreateBuffer"
        if note["type"] != CL["CL_MEM_OBJECT_BUFFER"]:
            function = "clCreateImage"
            self._extents[call.result] = [max(1, side) for side in note["size"]]
            args["image_format"] = [note["order"], note["channel_type"]]
            args["image_desc"] = [*plain_image_desc(note), 0, 0, 0, 0, 0]
        self._program.remark(f"In place of {call.function}:")
        self._out.issue(made_up(function, args, call.result))

    def _create_fence(self, call: Call) -> None:
        self._out.issue(call, "clCreateUserEvent")
        self._program.add(
            f"CHECK(clSetUserEventStatus({self._out.handle(call.result)}, CL_COMPLETE))"
        )

    def _move(
        self, call: Call, verb: str, memory: int, size: int, pointer: str, event: str
    ) -> None:
        queue, handle = self._out.handle(call.args["command_queue"]), self._out.handle(memory)
        kind, where = "Buffer", f"0, {c.number(size)}"
        if extent := self._extents.get(memory):
            origin, region = (c.array("size_t", map(c.number, each)) for each in ([0] * 3, extent))
            kind, where = "Image", f"{origin}, {region}, 0, 0"
        rest = f"CL_FALSE, {where}, {pointer}, 0, NULL, {event}"
        self._program.add(f"CHECK(clEnqueue{verb}{kind}({queue}, {handle}, {rest}))")

    def _begin(self, call: Call) -> None:
        self._program.remark(f"In place of {call.function}:")
        self._out.issue(call, _BARRIER, event="NULL")
        if call.note("unread"):
            self._program.leave_out(call.id, "what GL shared here is not in the trace")

    def _end(self, call: Call) -> None:
        self._out.issue(call, _BARRIER, num_events_in_wait_list="0", event_wait_list="NULL")

    def _write(self, call: Call, targets: Iterable[tuple[int, int]]) -> None:
        self._begin(call)
        for memory, command in targets:
            if (data := later_contents(self._program.trace).get(command)) is None:
                self._program.leave_out(call.id, "what it left in memory is not in the trace")
            else:
                self._move(call, "Write", memory, len(data), self._out.data(data), "NULL")
        self._end(call)

    def _acquire(self, call: Call) -> None:
        self._write(call, [(note["object"], note["command"]) for note in call.notes("pending")])

    def _native_kernel(self, call: Call) -> None:
        targets = zip(
            call.args["mem_list"] or (), captured(call.note("native"))["commands"], strict=True
        )
        self._write(call, [(memory, command) for memory, command in targets if memory])

    def _release(self, call: Call) -> None:
        self._begin(call)
        for note in call.notes("pending"):
            region = Region.of(note)
            target = self._program.pointer(region.address, region.size)
            event = self._program.declare("cl_event", f"done{call.id}_{int(note['command'])}")
            self._move(call, "Read", note["object"], region.size, target, f"&{event}")
            self._completions.expect(call, note, event, Place(target))
        self._end(call)
