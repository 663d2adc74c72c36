"""The executor that calls the driver."""

import ctypes
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from offtrace.replay.backends.opencl import commands, contents, failures, launches, memory
from offtrace.replay.backends.opencl.driver import FAULTS, FUNCTIONS, RefusedError, status_name
from offtrace.replay.backends.opencl.handlers import handler_of
from offtrace.replay.backends.opencl.lowering.executor import Handler, Result
from offtrace.replay.backends.opencl.objects import LivePlace, OwnEvent
from offtrace.replay.backends.opencl.recorded import ENQUEUES, captured
from offtrace.replay.backends.opencl.shared_memory import host_access
from offtrace.replay.backends.opencl.staging import Staging
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.addresses import Span
from offtrace.replay.engine.heartbeat import CURRENT_CALL
from offtrace.replay.engine.kinds import (
    Adapted,
    CommandFailed,
    Deadlock,
    NotCompared,
    NotReplayed,
    OtherResult,
)
from offtrace.replay.engine.read_backs import ReadBack, Source
from offtrace.replay.engine.region import Mask, Region
from offtrace.replay.engine.run import Stop
from offtrace.tracer.api import effects, notes
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.model.declared import functions_with
from offtrace.tracer.trace.call import Call

_MAPS, _LAUNCHES = functions_with(effects.Map), functions_with(effects.Launch)
_WAITS = ("clFinish", "clFlush", "clWaitForEvents")


class LiveExecutor:
    def __init__(self, s: State) -> None:
        self._s, self.staging = s, Staging(s)
        self.loads_binaries = s.devices.same_driver
        self.handlers: dict[str, Handler] = {
            name: partial(handler_of(function), s) for name, function in FUNCTIONS.items()
        }

    def has_extension(self, name: str) -> bool:
        return name in self._s.cl.extensions

    def create_memory(self, call: Call, host: LivePlace | None) -> None:
        memory.create(self._s, call, host)

    def enqueue(
        self, call: Call, waits: int, source: LivePlace | None, /, **pointers: Any
    ) -> tuple[OwnEvent | None, LivePlace | None]:
        s = self._s
        if call.function in _LAUNCHES:
            return launches.launch(s, call, followed=waits > 0), None
        contents.track(s, call, is_passed_on=bool(source and source.owner is None))
        if call.function in _MAPS:
            return self._map(call, _MAPS[call.function].memory, waits)
        is_read_later = source and not (
            source.part or call.args.get(ENQUEUES[call.function].blocking)
        )
        _, event = commands.submit(s, call, pointers, followed=bool(waits or is_read_later))
        if source and event and is_read_later:
            self.staging.keep(source, event)
        return event, None

    def _map(
        self, call: Call, where: effects.Location, waits: int
    ) -> tuple[OwnEvent | None, LivePlace]:
        s, row_pitch, slice_pitch = self._s, ctypes.c_size_t(), ctypes.c_size_t()
        pitches = {
            "image_row_pitch": ctypes.byref(row_pitch),
            "image_slice_pitch": ctypes.byref(slice_pitch),
        }
        part = contents.part_of(s, call, where)
        address, event = commands.submit(s, call, pitches, followed=waits > 0)
        if isinstance(where, effects.Pointer):
            live = s.host.locate(Region(call.args[where.address], call.args[where.size]))
        else:
            note = captured(call.note(notes.MAPPED))
            live = Region.of(note).at(address)
        if part and part.memory.pixels:
            type_ = s.cl.number("clGetMemObjectInfo", part.memory.handle, of="CL_MEM_TYPE")
            # The layers of a 1-D array are its rows.
            rows = slice_pitch if type_ == CL["CL_MEM_OBJECT_IMAGE1D_ARRAY"] else row_pitch
            pitch = rows.value or row_pitch.value
            live = live._replace(row_pitch=pitch, slice_pitch=slice_pitch.value)
        return event, LivePlace(live, part=part)

    def retain(self, event_id: int) -> OwnEvent:
        return commands.own_reference(self._s, self._s.objects[event_id])

    def wait(self, event: OwnEvent, blamed: int | None) -> bool:
        if event.of and event.of.has_callback:
            self._s.notified.append(event)
        if (status := event.wait()) and blamed is not None:
            failed = CommandFailed(what="its command", status=status_name(status))
            self._s.findings.mismatch(blamed, failed, taints=True)
        return not status

    def stall(self, user_event: int) -> NoReturn:
        run = self._s.run
        deadlock = Deadlock(event=run.trace.table.object_name(user_event))
        run.findings.mismatch(run.heartbeat[CURRENT_CALL], deadlock)
        raise Stop

    def finish_queues(self) -> None:
        commands.finish_all(self._s)

    def is_svm(self, address: int) -> bool:
        return bool(self._s.svm_at(address))

    def locate(self, region: Region) -> LivePlace:
        self.staging.make_room()
        return LivePlace(self._s.host.locate(region))

    def copy(self, note: notes.HostBytes, *, writable: bool) -> LivePlace:
        return self.staging.copy(note)

    def load(self, note: notes.HostBytes, place: LivePlace, busy: Mask | None) -> None:
        if place.part and busy is None:
            contents.written(self._s, place.part.memory, place.part.span)
        with host_access(self._s, place.region, "CL_MAP_WRITE"):
            self._s.host.write(place.region, note["data"], busy)

    def open_window(self, region: Region, mapped: LivePlace) -> Span | None:
        if mapped.region.extent != region.extent:
            return None
        self._s.host.mapped.add(window := Span(region.address, region.extent, mapped.pointer()))
        return window

    def close_window(self, window: Span) -> None:
        self._s.host.mapped.remove(window)

    def origin(self, call: Call, region: Region) -> Source:
        return contents.origin(self._s, call, region)

    def compare(self, results: Sequence[Result]) -> None:
        s = self._s
        for call, note, place, origin, hidden in results:
            address, data, live = note["address"], note["data"], place.region
            if live.size == len(data):
                with host_access(s, live, "CL_MAP_READ"):
                    s.run.read_backs.check(
                        ReadBack(call, address, data, live.read(), origin, hidden, s.host.pointers)
                    )
            else:
                s.findings.skip(
                    call, NotCompared(what="its output", why="it has another size here")
                )
        s.host.trim()

    def repeat_failed(self, call: Call, lower: Handler) -> None:
        failures.repeat_failed(self._s, call, lower)

    def repeat_unfinished(self, call: Call, lower: Handler) -> None:
        if self._s.run.trace.ending_of(call.process) in ("exit", "signal"):
            self._s.run.heartbeat[CURRENT_CALL] = call.id
            failures.repeat_unfinished(self._s, call, lower)

    def remark(self, text: str, *, is_note: bool = False) -> None:
        if is_note:
            self._s.findings.note(Adapted(how=text))

    def skip(self, call: Call, why: str) -> None:
        self._s.findings.skip(call.id, NotReplayed(function=call.function, why=why), taints=False)

    def report(self, call: Call, error: Exception) -> None:
        """What another device refuses cannot replay there. A failed wait is a fault anywhere."""
        findings, name = self._s.findings, call.function
        if not isinstance(error, RefusedError):
            findings.skip(call.id, NotReplayed(function=name, why=str(error)))
            return
        log = f"\n{error.detail}" if error.detail else ""
        refused = OtherResult(function=name, replayed=str(error), recorded="succeeded", log=log)
        blocks = name in ENQUEUES and call.args.get(ENQUEUES[name].blocking)
        is_fault = name in _WAITS or (blocks and error.status in FAULTS)
        if failures.ran_out_of_memory(call, error.status):
            findings.skip(call.id, refused)
        elif is_fault or self._s.devices.same_device:
            findings.mismatch(call.id, refused, taints=True)
        else:
            findings.skip(call.id, refused)
