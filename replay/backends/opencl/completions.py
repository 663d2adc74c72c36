"""Acts on the notes of a record: waits where the program learnt of a completion, and checks."""

from collections.abc import Sequence

from offtrace.replay.backends.opencl.commands import wait
from offtrace.replay.backends.opencl.driver import status_name
from offtrace.replay.backends.opencl.state import OwnEvent, Pending, State
from offtrace.replay.engine.kinds import CommandFailed, NotCompared
from offtrace.replay.engine.read_backs import ReadBack, Source
from offtrace.replay.engine.region import Region
from offtrace.tracer.trace.call import Call, Note

_COMPLETIONS = ("output", "done", "contents")


def expect(
    s: State,
    call: Call,
    note: Note | None,
    event: OwnEvent,
    region: Region | None = None,
    source: Source | None = None,
    keeps: object = None,
) -> None:
    """`note` is the command's "pending" note. Without one, the call's own return completes it."""
    s.pending[note["command"] if note else ~call.id] = Pending(
        event, call.id, region, source, keeps
    )
    if region:
        s.filling.add(region)


def take(s: State, notes: Sequence[Note], returning: int | None = None) -> None:
    """`returning` is the id of the call, if these are the notes of its return."""
    own = None if returning is None else _complete(s, ~returning)
    outputs = []
    for note in notes:
        name, command = note.get("note"), note.get("command")
        if name in _COMPLETIONS:
            pending = own if command is None else _complete(s, command)
            status = wait(s, [pending.event]) if pending else 0
            if pending and name == "output":
                outputs.append((pending, note, status))
        elif name == "notified" and s.watched.get(note["event"]):
            s.notified.append(s.watched[note["event"]].pop())
            wait(s, [s.notified[-1]])
            if not s.watched[note["event"]]:
                del s.watched[note["event"]]
    # Only now: where reads overlap, the recording saw what the last of them left.
    for pending, note, status in outputs:
        _check(s, pending, note, status)
    for note in notes:
        if note.get("note") == "input" and (held := s.held.get(note.get("command", 0))):
            _refresh(s, held, note)
    if outputs:
        s.host.trim()


def in_use(s: State) -> list[Region]:
    """The host memory that commands under way read or write."""
    return [*s.filling, *_sources(s)]


def _sources(s: State) -> list[Region]:
    return [write.region for write in (*s.staged, *s.held.values()) if write.region]


def _complete(s: State, key: int) -> Pending | None:
    pending = s.pending.pop(key, None)
    if pending and pending.region:
        s.filling.remove(pending.region)
    return pending


def _check(s: State, pending: Pending, note: Note, status: int) -> None:
    region, source = pending.region, pending.source
    if status:
        failed = CommandFailed(what="its command", status=status_name(status))
        s.findings.mismatch(pending.call, failed, taints=True)
    elif not region or not source or region.size != len(note["data"]):
        s.findings.skip(
            pending.call, NotCompared(what="its output", why="it has another size here")
        )
    else:
        hidden = region.covered_by(s.filling.overlapping(region))
        s.run.read_backs.check(
            ReadBack(
                pending.call, note["address"], note["data"], region.read(), source, hidden,
                s.host.pointers,
            )
        )  # fmt: skip


def _refresh(s: State, held: Pending, note: Note) -> None:
    """The program changed the source of a write that had not begun."""
    if held.region and s.is_gated(held.event.gates):
        s.host.write(held.region, note["data"], s.filling.overlapping(held.region))
