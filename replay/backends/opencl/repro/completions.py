"""Waits for commands where the program learnt of their end, and compares what they gave."""

from collections.abc import Sequence
from typing import NamedTuple

from offtrace.replay.backends.opencl.repro.statements import Statements
from offtrace.replay.backends.shared.survey import runs_in
from offtrace.replay.engine.region import Region, RegionSet
from offtrace.tracer.trace.call import Call, Note


class Place(NamedTuple):
    """Host memory as C. Where a part is empty, the recording's stands."""

    pointer: str = ""
    shape: str = ""


_AS_RECORDED = Place()


class _Pending(NamedTuple):
    call: int
    event: str | None
    place: Place
    region: Region | None


class Completions:
    def __init__(self, out: Statements) -> None:
        self._out, self._program = out, out.program
        self._pending: dict[int, _Pending] = {}  # by command; for a blocking call, by ~id
        self._held: dict[int, _Pending] = {}
        self._watched: dict[int, int] = {}  # how many callbacks each event still has
        self._at_return: dict[int, list[str]] = {}  # events to wait for, by call
        self._filling = RegionSet()
        self.is_whole = True  # no other call comes between the entry and the return of this one

    def enqueue(
        self, call: Call, place: Place = _AS_RECORDED, result: str = "", **given: str
    ) -> None:
        """A call that others overlap does not block, since it may wait for one of them."""
        blocking = next((name for name in call.args if name.startswith("blocking")), "")
        waits_later = bool(call.args.get(blocking)) and not self.is_whole
        if waits_later:
            given[blocking] = "CL_FALSE"
        notes = [*call.notes("pending"), *call.notes("held")]
        if not (notes or waits_later):
            self._out.issue(call, "", result, **given)
            self._pending[~call.id] = _Pending(call.id, None, place, None)
            return
        event = self._program.declare("cl_event", f"done{call.id}")
        if type(call.args["event"]) is int:
            self._out.issue(call, "", result, **given)
            self._program.add(f"{event} = retained({self._out.handle(call.args['event'])})")
        else:
            self._out.issue(call, "", result, event=f"&{event}", **given)
        for _ in range(len(notes) + waits_later - 1):
            self._program.add(f"retained({event})")
        if waits_later:
            self.wait_at_return(call, event)
        self._pending[~call.id] = _Pending(call.id, None, place, None)
        for note in notes:
            self.expect(call, note, event, place)

    def expect(self, call: Call, note: Note, event: str, place: Place) -> None:
        pending = _Pending(call.id, event, place, Region.of(note))
        if note["note"] == "held":
            self._held[note["command"]] = pending
        else:
            self._pending[note["command"]] = pending
            self._filling.add(Region.of(note))

    def wait_at_return(self, call: Call, event: str) -> None:
        self._at_return.setdefault(call.id, []).append(event)

    def watch(self, event_id: int) -> None:
        self._program.add(f"retained({self._out.handle(event_id)})", "in place of a callback")
        self._watched[event_id] = self._watched.get(event_id, 0) + 1

    def is_filling(self, note: Note) -> bool:
        return bool(self._filling.overlapping(Region.of(note)))

    def load(self, note: Note, place: Place = _AS_RECORDED) -> None:
        """Bytes that an earlier read is still filling were captured too soon."""
        region = Region.of(note)
        busy = region.covered_by(self._filling.overlapping(region))
        if busy is not None and busy.all():
            return
        for start, end in () if busy is None else runs_in(busy):
            self._program.add(f"leave_out({start}, {end})", "a read is filling these")
        self._program.load(note, *place)

    def take(self, notes: Sequence[Note], returning: int | None = None) -> None:
        program, outputs = self._program, []
        own = None if returning is None else self._pending.pop(~returning, None)
        for event in self._at_return.pop(-1 if returning is None else returning, ()):
            program.add(f"CHECK(await({event}))", f"call {returning} returns")
        for note in notes:
            name, command = note.get("note"), note.get("command")
            if name in ("output", "done", "contents"):
                pending = own if command is None else self._pending.pop(command, None)
                if pending and pending.region:
                    self._filling.remove(pending.region)
                    program.add(
                        ("CHECK({})" if name == "output" else "{}").format(
                            f"await({pending.event})"
                        )
                    )
                if pending and name == "output":
                    outputs.append((pending, note))
            elif name == "notified" and self._watched.get(note["event"]):
                self._watched[note["event"]] -= 1
                program.add(f"await({self._out.handle(note['event'])})", "its callback ran")
        # Only now: where reads overlap, the recording saw what the last of them left.
        for pending, note in outputs:
            program.compare(pending.call, note, *pending.place)
        for note in notes:
            if note.get("note") == "input" and (held := self._held.get(note.get("command", 0))):
                with program.only_if(f"has_not_begun({held.event})"):
                    self.load(note, held.place)
