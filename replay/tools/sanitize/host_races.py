"""host-race in OpenCL: the host changes or frees memory that a transfer is still entitled to."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from offtrace.replay.tools.sanitize.report import Finding
from offtrace.replay.tools.sanitize.session import Session
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.api import effects, notes
from offtrace.tracer.api.opencl.notes import WATCH_ENDED, WATCHED
from offtrace.tracer.model.declared import functions_with
from offtrace.tracer.model.order import Command
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.stacks import plain_site

NEEDS_THE_FLAG = "only `record --sanitize` of a whole run sees what the host changes"

_COPIES, _ENQUEUES = functions_with(effects.Copy), functions_with(effects.Enqueue)
_NEAREST = 256  # reads that may be writing a transfer's source; the agent watches no more
_ADVICE = "Wait for its event first, make the call blocking, or give each transfer its own memory."


def _extent(region: notes.Region) -> range:
    width, rows, row_pitch, slices, slice_pitch = region["shape"]
    size = (slices - 1) * slice_pitch + (rows - 1) * row_pitch + width
    return range(region["address"], region["address"] + size)


def overlap(one: range, other: range) -> bool:
    return one.start < other.stop and other.start < one.stop


@dataclass
class _Watch:
    call: Call
    command: Command
    extent: range
    is_source: bool
    device_may_write: bool  # so a change need not be the host's


class HostRaces:
    """Give it one process's commands, and its notes before `Order` takes their step."""

    def __init__(self, session: Session, is_watched: bool) -> None:
        self._session, self._is_watched = session, is_watched
        self._watches: dict[int, _Watch] = {}
        self._reads: deque[tuple[int, Command, range]] = deque(maxlen=_NEAREST)

    def add(self, call: Call, command: Command, is_shared: bool) -> None:
        """`is_shared`: its source is host memory that kernels can write too."""
        if call.function not in _COPIES:
            return
        blocks = call.args.get(_ENQUEUES[call.function].blocking)
        source = next((each for each in call.notes(notes.INPUT) if "command" not in each), None)
        outputs = (each for each in call.notes(notes.OUTPUT) if "command" not in each)
        target = call.note(notes.PENDING) or next(outputs, None)
        watched = call.notes(WATCHED)
        if (source or target) and not (blocks or watched):
            why = "its memory could not be watched" if self._is_watched else NEEDS_THE_FLAG
            self._leave(call, why)
        for note in watched:
            extent = _extent(note)
            is_read_into = any(
                not read.is_complete and overlap(extent, other) for _, read, other in self._reads
            )
            watch = _Watch(call, command, extent, note["sends"], is_shared or is_read_into)
            self._watches[note["watch"]] = watch
        if len(self._watches) > 2 * _NEAREST:
            self._watches = {n: w for n, w in self._watches.items() if not w.command.is_complete}
        if target:
            self._reads.append((call.id, command, extent := _extent(target)))
            for watch in self._watches.values():
                watch.device_may_write |= overlap(extent, watch.extent)

    def see(self, given: Sequence[Note]) -> None:
        for note in filter(WATCH_ENDED.matches, given):
            watch = self._watches.pop(note["watch"], None)
            if not watch or watch.command.is_complete:
                continue
            if note["cause"] == "limit":
                self._leave(watch.call, "it was pending for too long to be watched")
            elif note["cause"] == "freed" or not watch.device_may_write:
                stack = next((each["number"] for each in given if notes.STACK.matches(each)), 0)
                self._report(watch, note["cause"], stack)

    def _report(self, watch: _Watch, verb: str, stack: int) -> None:
        call, name = watch.call, self._object_of(watch.call)
        end, way = ("source", "to") if watch.is_source else ("target", "from")
        what = f"{call.function} of {counted(len(watch.extent), 'byte')}"
        what += f" {way} {name}" * bool(name)
        message = f"the host {verb} the {end} of a non-blocking {what} before waiting for it"
        finding = Finding("host-race", "error", call.id, message, _ADVICE, object=name)
        if verb == "changed" and watch.command.gates:  # some programs fill the source only then
            finding.severity = "warning"
            finding.message += "; a user event held it back, but a driver may copy at once"
        if stack:
            finding.other_site = plain_site(self._session.trace.stacks.site(stack))
            finding.other_role = "freed"
        self._session.add(finding, same=verb)

    def finish(self) -> None:
        """Call it if the program ran to its end."""
        for call_id, command, _ in self._reads:
            if not command.is_complete:
                call = self._session.trace.call(call_id)
                message = f"the host never waits for a non-blocking {call.function}"
                advice = "If the program uses that data, wait first or make the call blocking."
                finding = Finding("host-race", "warning", call_id, message, advice)
                finding.object = self._object_of(call)
                self._session.add(finding)

    def _object_of(self, call: Call) -> str | None:
        sides = (getattr(side, "memory", None) for side in _COPIES[call.function][:2])
        name = next(filter(None, sides), None)
        return name and self._session.trace.object_name(call.args[name])

    def _leave(self, call: Call, why: str) -> None:
        what = f"the non-blocking {call.function} of call {call.id}"
        self._session.leave_unchecked(["host-race"], what, why)
