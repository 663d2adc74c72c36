"""Writes each call where it was entered, and its waits and checks where it returned."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar

from offtrace.replay.backends.opencl.driver import FUNCTIONS, status_name
from offtrace.replay.backends.opencl.programs import COMPILER_FAILURES
from offtrace.replay.backends.opencl.recorded import dud_of, queue_flags, tells_of_end
from offtrace.replay.backends.opencl.repro.completions import Completions
from offtrace.replay.backends.opencl.repro.emulation import StandIns
from offtrace.replay.backends.opencl.repro.programs import Programs, ValueFinder
from offtrace.replay.backends.opencl.repro.statements import Statements
from offtrace.replay.backends.opencl.repro.transfers import Transfers
from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.backends.shared.c_program import Program
from offtrace.replay.engine.run import Probe, UnreplayableError
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.call import ENTERS, RETURNS, WHOLE, Aside, Call

# How a device tells that a kernel went wrong, or cannot run. The program may be about just that.
_FAULTS = {
    -9999,  # NVIDIA's, for a wild access
    CL["CL_OUT_OF_RESOURCES"],
    CL["CL_MEM_OBJECT_ALLOCATION_FAILURE"],
    CL["CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST"],
}
_LAUNCHES = ("clEnqueueNDRangeKernel", "clEnqueueTask")
_MAY_FAULT = (*_LAUNCHES, "clFinish", "clWaitForEvents")
_COUNTING = ("clRetain", "clRelease")
_UNNEEDED = ("clUnload", "clRetainDevice", "clReleaseDevice")


class Writer:
    header: ClassVar[Path] = Path(__file__).with_name("opencl.h")
    probes: ClassVar[Sequence[Probe]] = (ValueFinder(),)

    def __init__(self, program: Program) -> None:
        self._program, self._out = program, Statements(program)
        self._completions = Completions(self._out)
        self._transfers = Transfers(self._out, self._completions)
        self._queues: Counter[int] = Counter()  # the references to those on the host
        self._unset: set[int] = set()  # user events
        self._ended: set[int] = set()  # events that have been waited for
        self._duds: set[int] = set()  # handles that came with an error
        self._unfinished: list[Call] = []
        self._handlers: dict[str, Callable[[Call], None]] = {
            **Programs(self._out).handlers,
            **self._transfers.handlers,
            **StandIns(self._out, self._completions).handlers,
            **dict.fromkeys(_LAUNCHES, self._launch),
            **dict.fromkeys(("clCreateContext", "clCreateContextFromType"), self._create_context),
            **dict.fromkeys(("clCreateSubDevices", "clCreateSubDevicesEXT"), self._split_device),
            **dict.fromkeys(("clGetEventInfo", "clGetEventProfilingInfo"), self._ask_event),
            "clFinish": self._finish,
            "clWaitForEvents": self._wait,
            "clSetEventCallback": self._set_callback,
            "clSVMFree": self._free_svm,
        }

    def libraries(self) -> str:
        return "LDLIBS += -lOpenCL"

    def step(self, step: int, call: Call) -> None:
        completions = self._completions
        if step & ENTERS:
            completions.take(call.entry_notes)
        try:
            completions.is_whole = step == WHOLE
            if call.inner:
                pass
            elif call.duration_ns is None:
                self._unfinished.append(call)
            elif call.status and step & RETURNS:
                self._failed(call)
            elif not call.status and step & ENTERS:
                self._write(call)
        finally:
            if step & RETURNS:
                completions.take(call.return_notes, call.id)

    def aside(self, aside: Aside) -> None:
        self._completions.take(aside.notes)

    def finish(self) -> None:
        """A call that never returned may be the one that crashed."""
        self._completions.is_whole = True
        for call in (
            self._unfinished if self._program.trace.index.signal and not self._unset else ()
        ):
            self._program.remark("The program died during this call:")
            try:
                self._write(call)
            except UnreplayableError as error:
                self._program.leave_out(call.id, f"{call.function}: {error}")
        self._finish_queues()

    def _write(self, call: Call) -> None:
        about = FUNCTIONS[call.function]
        if missing := call.note("missing"):
            if "event_wait_list" in call.args:
                self._out.issue(call, "clEnqueueMarkerWithWaitList")
            raise UnreplayableError(missing["text"])
        if call.function.startswith(_COUNTING) and self._duds.issuperset(call.args.values()):
            return
        is_hint = call.function.endswith("Callback") or call.function.startswith(_UNNEEDED)
        if call.function in self._handlers:
            self._handlers[call.function](call)
        elif "event_wait_list" in about.params:
            self._completions.enqueue(call)
        elif about.role != "query" and not is_hint:
            self._out.issue(call)
            self._follow(call)

    def _follow(self, call: Call) -> None:
        name, args = call.function, call.args
        if name.startswith("clCreateCommandQueue"):
            if call.result and not queue_flags(call) & CL["CL_QUEUE_ON_DEVICE"]:
                self._queues[call.result] = 1
        elif name.endswith("CommandQueue") and args["command_queue"] in self._queues:
            self._queues[args["command_queue"]] += ("Retain" in name) - ("Release" in name)
        elif name == "clCreateUserEvent":
            self._unset.add(call.result)
        elif name == "clSetUserEventStatus":
            self._unset.discard(args["event"])

    def _failed(self, call: Call) -> None:
        if FUNCTIONS[call.function].role == "query":
            return
        text = f"In the recording, {call.function} failed with {status_name(call.status)}"
        if call.status in COMPILER_FAILURES and call.function in self._handlers:
            self._program.remark(f"{text}:")
            self._handlers[call.function](call)
        elif call.status in _FAULTS and call.function in _MAY_FAULT:
            self._program.remark(f"{text}:")
            self._program.add(f"TRY({self._out.expression(call)})")
        else:
            self._program.remark(f"{text} here, and had no effect.")
            if dud := dud_of(call):
                self._duds.add(dud)

    def _launch(self, call: Call) -> None:
        self._program.remark(f"Launch {call.launch}, call {call.id}: {call.kernel}")
        for note in call.entry_notes:
            if note.get("note") == "input":  # fine-grained shared memory
                self._completions.load(note)
        self._completions.enqueue(call)
        self._program.add_space()

    def _create_context(self, call: Call) -> None:
        """The recorded properties are addresses in the program: its platform, or its GL context."""
        note = call.note("context")
        devices = [
            *map(self._out.handle, note["devices"] if note else call.args.get("devices", ()))
        ]
        listed = {"num_devices": str(len(devices)), "devices": c.array("cl_device_id", devices)}
        self._out.issue(call, "clCreateContext", properties="NULL", **listed)

    def _split_device(self, call: Call) -> None:
        if isinstance(parts := call.args["out_devices"], list):
            listed = self._program.declare("cl_device_id *", f"parts{call.id}")
            room = int(call.args.get("num_entries") or call.args["num_devices"])
            self._program.add(f"{listed} = (void *)room({room} * sizeof *{listed}, 0)")
            self._out.issue(call, out_devices=listed)
            for number, part in enumerate(parts):
                self._program.add(f"{self._out.new(part)} = {listed}[{number}]")

    def _ask_event(self, call: Call) -> None:
        event = call.args["event"]
        if (tells_of_end(call) or "Profiling" in call.function) and event not in self._ended:
            self._ended.add(event)
            text = f"clWaitForEvents(1, &{self._out.handle(event)})"
            self._program.add(text, f"{call.function} told of its end")

    def _finish(self, call: Call) -> None:
        if self._completions.is_whole:
            self._out.issue(call)
            return
        queue = self._out.handle(call.args["command_queue"])
        marker = self._program.declare("cl_event", f"done{call.id}")
        text = f"CHECK(clEnqueueMarkerWithWaitList({queue}, 0, NULL, &{marker}))"
        self._program.add(text, f"call {call.id}, clFinish, begins")
        self._completions.wait_at_return(call, marker)

    def _wait(self, call: Call) -> None:
        self._ended.update(call.args["event_list"])
        if self._completions.is_whole:
            self._out.issue(call)
            return
        for event in map(self._out.handle, call.args["event_list"]):
            self._program.add(f"retained({event})", f"call {call.id}, clWaitForEvents, begins")
            self._completions.wait_at_return(call, event)

    def _set_callback(self, call: Call) -> None:
        if call.args["command_exec_callback_type"] == CL["CL_COMPLETE"]:
            self._completions.watch(call.args["event"])

    def _free_svm(self, call: Call) -> None:
        if self._program.in_window(call.args["svm_pointer"]):
            self._finish_queues()  # the program may have known in other ways that they were done
            self._out.issue(call)
            self._transfers.forget_svm(call.args["svm_pointer"])

    def _finish_queues(self) -> None:
        for queue in () if self._unset else +self._queues:
            self._program.add(f"CHECK(clFinish({self._out.handle(queue)}))")
