"""Waits for commands where the program learnt of their end, and has their results compared."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from offtrace.replay.backends.opencl.lowering.executor import Executor, Place, Result
from offtrace.replay.backends.opencl.lowering.gates import Gates, UserEvents
from offtrace.replay.backends.opencl.recorded import ENQUEUES, own_note, rewritten
from offtrace.replay.engine.region import Mask, Region, RegionSet
from offtrace.tracer.api import notes
from offtrace.tracer.api.opencl.notes import NOTIFIED
from offtrace.tracer.trace.call import Call, Note

_COMPLETIONS = (notes.OUTPUT, notes.DONE, notes.CONTENTS)


class Awaited(NamedTuple):
    event: Any
    gates: Gates
    may_fail: bool = False  # the program only learnt that it was over


class _Pending(NamedTuple):
    """A command that fills host memory."""

    call: int
    awaited: Awaited | None  # None if its own call waits for it
    region: Region
    place: Place
    origin: Any


class Completions:
    def __init__(self, out: Executor, user_events: UserEvents) -> None:
        self._out, self._user_events = out, user_events
        self.is_split = False  # other calls come between the entry and the return of this one
        self.pending: dict[int, _Pending] = {}  # by command; for a blocking call, by ~id
        self.at_return: dict[int, list[Awaited]] = {}  # by call
        self._filling = RegionSet()  # the regions of the pending commands
        self._held: dict[int, tuple[Gates, Place]] = {}  # sources that may change, by command
        self._callbacks: dict[int, list[Awaited]] = {}  # those still to come, by event

    def submit(
        self, call: Call, source: Place | None = None, /, *, fills: bool = True, **pointers: Any
    ) -> Any:
        """Enqueues a command, which `fills` the host memory that its notes name.

        A call that others overlap must not block, since it may be waiting for one of them.
        Gives the place that a map returns.
        """
        out, gates = self._out, self._user_events.current
        blocking = ENQUEUES[call.function].blocking
        waits_later = bool(self.is_split and call.args.get(blocking))
        if waits_later:
            call = rewritten(call, **{blocking: 0})
        elif call.args.get(blocking):
            self.refuse_to_stall(gates)
        pending = call.notes(notes.PENDING) if fills else []
        event, mapped = out.enqueue(call, len(pending) + waits_later, source, **pointers)
        awaited = Awaited(event, gates)
        if waits_later:
            self.at_return[call.id] = [awaited]
        for note in pending:
            self._expect(note["command"], call, awaited, Region.of(note), mapped)
        if own := own_note(call, notes.OUTPUT):
            self._expect(~call.id, call, None, Region.of(own), mapped)
        if source and (held := call.note(notes.HELD)):
            self._held[held["command"]] = gates, source
        return mapped

    def _expect(
        self, key: int, call: Call, awaited: Awaited | None, region: Region, mapped: Place | None
    ) -> None:
        place, origin = mapped or self._out.locate(region), self._out.origin(call, region)
        self.pending[key] = _Pending(call.id, awaited, region, place, origin)
        self._filling.add(region)

    def watch(self, event_id: int) -> None:
        """The program has asked for a callback when this event is complete."""
        self._callbacks.setdefault(event_id, []).append(self.retain(event_id))

    def callbacks_to_come(self, event_id: int) -> int:
        return len(self._callbacks.get(event_id, ()))

    def notify(self, event_id: int) -> None:
        """The program got a callback for this event, so the replay waits for it here."""
        if callbacks := self._callbacks.get(event_id):
            self.wait(callbacks.pop())
            if not callbacks:
                del self._callbacks[event_id]

    def retain(self, event_id: int) -> Awaited:
        return Awaited(self._out.retain(event_id), self._user_events.of_events([event_id]))

    def wait(self, awaited: Awaited, blamed: int | None = None) -> bool:
        self.refuse_to_stall(awaited.gates)
        return self._out.wait(awaited.event, None if awaited.may_fail else blamed)

    def refuse_to_stall(self, gates: Gates) -> None:
        """There is one thread, so nobody could set the event."""
        if gates and self._user_events.hold(gates):
            self._out.stall(min(gates & self._user_events.unset.keys()))

    def busy(self, region: Region) -> Mask | None:
        """Its bytes that a pending command is filling."""
        return region.covered_by(self._filling.overlapping(region)) if self.pending else None

    def load(self, note: notes.HostBytes, place: Place | None = None) -> None:
        """Bytes that an earlier read is still filling were captured too soon, and are left out."""
        region = Region.of(note)
        if (busy := self.busy(region)) is None or not busy.all():
            self._out.load(note, place or self._out.locate(region), busy)

    def places(self) -> Iterator[Any]:
        """The host memory that commands under way may still use."""
        yield from (pending.place for pending in self.pending.values())
        yield from (place for _, place in self._held.values())

    def take(self, record: Sequence[Note], returning: int | None = None) -> None:
        """Acts on a record's notes. `returning` is the call's id, if the record is its return."""
        own, filled = None, []
        if returning is not None:
            own = self._complete(~returning)
            waited = [self.wait(each, returning) for each in self.at_return.pop(returning, ())]
            own = own if all(waited) else None
        for note in record:
            if note.get("note") in _COMPLETIONS:
                pending = self._complete(note["command"]) if "command" in note else own
                blamed = pending.call if pending and notes.OUTPUT.matches(note) else None
                is_done = pending and (not pending.awaited or self.wait(pending.awaited, blamed))
                if pending and is_done and notes.OUTPUT.matches(note):
                    filled.append((pending, note))
            elif NOTIFIED.matches(note):
                self.notify(note["event"])
        if filled:  # only now: where reads overlap, the recording saw what the last one left
            self._out.compare(
                [Result(p.call, note, p.place, p.origin, self.busy(p.region)) for p, note in filled]
            )
        if self._held:
            self._reload_held(record)

    def _complete(self, key: int) -> _Pending | None:
        if pending := self.pending.pop(key, None):
            self._filling.remove(pending.region)
        return pending

    def _reload_held(self, record: Sequence[Note]) -> None:
        """The program may change the source of a write until a user event lets that begin."""
        for note in record:
            held = self._held.get(note.get("command", -1))
            if held and notes.INPUT.matches(note) and self._user_events.hold(held[0]):
                self.load(note, held[1])

    def forget_started(self) -> None:
        """Call it when a user event has been set."""
        self._held = {key: h for key, h in self._held.items() if self._user_events.hold(h[0])}
