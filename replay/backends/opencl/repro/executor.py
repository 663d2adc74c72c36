"""The executor that writes C."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

from offtrace.replay.backends.opencl.driver import COMPILER_FAILURES, FAULTS, FUNCTIONS, status_name
from offtrace.replay.backends.opencl.lowering.executor import Handler, Result
from offtrace.replay.backends.opencl.lowering.gates import UserEvents
from offtrace.replay.backends.opencl.recorded import is_hint, queue_flags
from offtrace.replay.backends.opencl.repro.programs import ProgramWriter
from offtrace.replay.backends.opencl.repro.shared_memory import SharedMemoryWriter
from offtrace.replay.backends.opencl.repro.statements import Statements
from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.backends.shared.c_program import Program
from offtrace.replay.engine.region import Mask, Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api import effects, notes
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.api.opencl.usm import USM
from offtrace.tracer.api.vocabulary import Function
from offtrace.tracer.model.declared import as_list, effects_of, functions_with
from offtrace.tracer.trace.call import Call

_MAPS = functions_with(effects.Map)
_MAY_FAULT = {*functions_with(effects.Launch), *functions_with(effects.Finish), "clWaitForEvents"}


class CPlace(NamedTuple):
    start: str
    shape: str = ""  # if it is not the recorded one

    def pointer(self, offset: int = 0) -> str:
        return c.plus(self.start, offset)


class CExecutor:
    loads_binaries = False

    def __init__(self, program: Program, user_events: UserEvents) -> None:
        self._program, self._out, self._user_events = program, Statements(program), user_events
        self._programs = ProgramWriter(self._out)
        self._queues: Counter[int] = Counter()  # the references to those on the host
        self._shared = SharedMemoryWriter(self._out)
        self._row_arrays: set[int] = set()  # images whose layers are their rows
        self.handlers = {name: self._handler(function) for name, function in FUNCTIONS.items()}

    def _handler(self, function: Function) -> Handler:
        for effect in effects_of(function.name):
            match effect:
                case effects.Launch():
                    return lambda call: self.enqueue(call, 0, None)
                case effects.Create("queue") | effects.Retain("queue") | effects.Release("queue"):
                    return partial(self._count_queue, effect)
                case effects.Create("device", parts):
                    return partial(self._split_device, parts)
                case effects.Retain("device") | effects.Release("device"):
                    return lambda call: None
                case effects.Allocate():
                    return partial(self._shared.allocate, effect)
                case effects.Free():
                    return partial(self._shared.free, effect)
                case effects.Configure():
                    return partial(self._shared.configure, effect)
            if handler := self._programs.handler(effect):
                return handler
        if function.role == "query" or is_hint(function):
            return lambda call: None
        return self._out.issue

    def _count_queue(self, effect: effects.Effect, call: Call) -> None:
        self._out.issue(call)
        if isinstance(effect, effects.Retain | effects.Release):
            if (queue := call.args[effect.handle]) in self._queues:
                self._queues[queue] += 1 if isinstance(effect, effects.Retain) else -1
        elif call.result and not queue_flags(call) & CL["CL_QUEUE_ON_DEVICE"]:
            self._queues[call.result] = 1

    def _split_device(self, parameter: str, call: Call) -> None:
        if parts := as_list(call.args[parameter]):
            listed = self._program.declare("cl_device_id *", f"parts{call.id}")
            room = int(call.args.get("num_entries") or call.args["num_devices"])
            self._program.add(f"{listed} = (void *)room({room} * sizeof *{listed}, 0)")
            self._out.issue(call, **{parameter: listed})
            for number, part in enumerate(parts):
                self._program.add(f"{self._out.new(part)} = {listed}[{number}]")

    def has_extension(self, name: str) -> bool:
        """Core functions run on more devices. For USM, the C program chooses when it runs."""
        return name == USM.name

    def create_memory(self, call: Call, host: CPlace | None) -> None:
        if (call.args.get("image_desc") or [0])[0] == CL["CL_MEM_OBJECT_IMAGE1D_ARRAY"]:
            self._row_arrays.add(call.result)
        self._out.issue(call, host_ptr=host.start if host else "NULL")

    def enqueue(
        self, call: Call, waits: int, source: CPlace | None, /, **pointers: str
    ) -> tuple[str, CPlace | None]:
        program, event, mapped, result = self._program, "", None, ""
        if call.launch is not None:
            program.remark(f"Launch {call.launch}, call {call.id}: {call.kernel}")
            self._shared.before_launch(call)
        if map_ := _MAPS.get(call.function):
            mapped = self._mapping(call, map_.memory, pointers)
            result = "" if isinstance(map_.memory, effects.Pointer) else mapped.start
        is_programs = type(call.args.get("event")) is int
        if waits:
            event = program.new_name("cl_event", "done")
            pointers |= {} if is_programs else {"event": f"&{event}"}
        self._out.issue(call, result, **pointers)
        if waits and is_programs:
            program.add(f"{event} = retained({self._out.handle(call.args['event'])})")
        for _ in range(waits - 1):
            program.add(f"retained({event})")
        if call.launch is not None:
            program.add_space()
        return event, mapped

    def _mapping(self, call: Call, where: effects.Location, given: dict[str, str]) -> CPlace:
        program = self._program
        if isinstance(where, effects.Pointer):
            return self.locate(Region(call.args[where.address], call.args[where.size]))
        start = program.declare("char *", f"mapped{call.id}")
        if not isinstance(where, effects.Pixels) or not (note := call.note(notes.MAPPED)):
            return CPlace(start)
        rows, slices = (program.declare("size_t", f"{p}_pitch{call.id}") for p in ("row", "slice"))
        given |= {"image_row_pitch": f"&{rows}", "image_slice_pitch": f"&{slices}"}
        if call.args[where.memory] in self._row_arrays:
            rows = f"{slices} ? {slices} : {rows}"
        width, height, _, depth, _ = map(c.number, note["shape"])
        return CPlace(start, f"ROWS({width}, {height}, {rows}, {depth}, {slices})")

    def retain(self, event_id: int) -> str:
        self._program.add(f"retained({self._out.handle(event_id)})")
        return self._out.handle(event_id)

    def wait(self, event: str, blamed: int | None) -> bool:
        self._program.add(f"await({event})" if blamed is None else f"CHECK(await({event}))")
        return True

    def stall(self, user_event: int) -> NoReturn:
        name = self._program.trace.table.object_name(user_event)
        raise UnreplayableError(f"it waits for {name}, a user event that is not set")

    def finish_queues(self) -> None:
        self._out.used_queues.finish(
            lambda queue: self._queues[queue] > 0,
            self._user_events,
            lambda queue: self._program.add(f"CHECK(clFinish({self._out.handle(queue)}))"),
        )

    def is_svm(self, address: int) -> bool:
        return bool(self._program.relocated.find(address))

    def locate(self, region: Region) -> CPlace:
        return CPlace(self._program.pointer(region.address, region.extent))

    def copy(self, note: notes.HostBytes, *, writable: bool) -> CPlace:
        """The data file itself, where that will do."""
        program, region = self._program, Region.of(note)
        if writable or region.padded_extent != region.size or program.holds_pointers(note["data"]):
            name = program.new_name("char *", "source")
            program.add(f"{name} = {program.copy_of(dict(note))}")
            return CPlace(name)
        return CPlace(program.inputs.pointer_to(note["data"]))

    def load(self, note: notes.HostBytes, place: CPlace, busy: Mask | None) -> None:
        if busy is not None and self._shared.is_host_visible(Region.of(note)):
            self.finish_queues()
        with self._shared.host_access(Region.of(note)):
            if busy is not None:
                self._program.skip_bytes(busy, "a read is filling these")
            self._program.load(dict(note), *place)

    def open_window(self, region: Region, mapped: CPlace) -> Any:
        if mapped.shape:
            return None
        return self._program.open_window(region.address, region.extent, mapped.start)

    def close_window(self, window: Any) -> None:
        self._program.close_window(window)

    def origin(self, call: Call, region: Region) -> None:
        """The survey has it."""

    def compare(self, results: Sequence[Result]) -> None:
        for result in results:
            with self._shared.host_access(Region.of(result.expected)):
                self._program.compare(result.call, dict(result.expected), *result.place)

    def repeat_failed(self, call: Call, lower: Handler) -> None:
        """The program may be about just such a failure of a build or a kernel."""
        text = f"In the recording, {call.function} failed with {status_name(call.status)}"
        if call.id == self._program.must_succeed:
            self._program.remark(f"{text}:")
            self._out.issue(call)
        elif call.status in COMPILER_FAILURES:
            self._program.remark(f"{text}:")
            lower(call)
        elif call.status in FAULTS and call.function in _MAY_FAULT:
            self._program.remark(f"{text}:")
            self._program.add(f"TRY({self._out.expression(call)})")
        else:
            self._program.remark(f"{text} here, and had no effect.")

    def repeat_unfinished(self, call: Call, lower: Handler) -> None:
        if self._program.trace.index.signal:
            self._program.remark("The program died during this call:")
            try:
                lower(call)
            except UnreplayableError as error:
                self.report(call, error)

    def remark(self, text: str, *, is_note: bool = False) -> None:
        self._program.remark(text)

    def skip(self, call: Call, why: str) -> None:
        self._program.leave_out(call.id, f"{call.function}: {why}")

    def report(self, call: Call, error: Exception) -> None:
        self.skip(call, str(error))
