"""In the worker: probes that tell the parent what launches and read-backs held."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from offtrace.replay.engine.launch import Launch, Operand, title_of
from offtrace.replay.engine.launch_outputs import as_bytes, launch_memory_in
from offtrace.replay.engine.outputs import Key, key_of
from offtrace.replay.engine.pixels import Places, places_in
from offtrace.replay.engine.provenance import NO_LAUNCHES, Launches
from offtrace.replay.engine.read_backs import ReadBack
from offtrace.replay.engine.region import Bytes
from offtrace.replay.engine.run import Probe, Run, UnreplayableError
from offtrace.replay.tools.pointers import with_recorded_pointers
from offtrace.tracer.trace.call import Call

_WORD, _FEW_BYTES = 8, 1 << 14
_MOST_DIFFERENCES = 100


@dataclass
class Memory:
    """One operand of a launch."""

    key: int
    argument: str
    title: str
    dtype: str | None
    attached: Sequence[int] = ()  # the offsets of pointers that the runtime set; they hold zero
    before: Bytes | None = None  # None if it is not known
    after: Bytes | None = None
    replayed_before: Bytes | None = None  # the same as `before`, unless that was recorded
    grid: Places | None = None  # of an image or a Fortran array

    def as_recorded(self, launch: Call) -> "Memory":
        """With the contents that `record --keep-outputs` kept."""
        kept = (launch_memory_in(notes) for notes in (launch.entry_notes, launch.return_notes))
        before, after = (
            _without_attached(as_bytes(each[self.key]), self.attached) if self.key in each else None
            for each in kept
        )
        return replace(self, before=before, after=after)

    def __reduce__(self) -> tuple[Any, ...]:
        """Bytes pickle in a tenth of the time of a small array. Equal contents are sent once."""
        before = after = None if self.before is None else self.before.tobytes()
        if self.after is not self.before:
            after = None if self.after is None else self.after.tobytes()
        about = self.key, self.argument, self.title, self.dtype, self.attached
        return _replayed, (about, before, after, self.grid)


def _replayed(about: Any, before: bytes | None, after: bytes | None, grid: Places | None) -> Memory:
    memory = Memory(*about)
    memory.grid = grid
    if before is not None:
        memory.before = memory.replayed_before = np.frombuffer(before, np.uint8)
    if after is not None:
        memory.after = np.frombuffer(after, np.uint8)
    return memory


class LaunchCapture(NamedTuple):
    key: int  # its call
    operands: list[Memory]
    why_missing: str = ""  # if the operands could not be read


class ReadBackCapture(NamedTuple):
    key: Key
    title: str
    dtype: str | None
    found: Bytes  # with the recording's bytes where a difference would mean nothing
    recorded: Bytes | None  # None if it matches
    depends_on: Launches  # those that fed it, and that no earlier match has cleared
    inputs: list[Memory]  # of its launch, if it is an output that the recording kept
    grid: Places | None


class ProvenanceProbe(Probe):
    """Reports the read-backs that differ, with the launches that fed them."""

    def __init__(self) -> None:
        self._call, self._depends_on, self._differences = -1, NO_LAUNCHES, 0
        self._operands: list[tuple[Operand, Memory]] = []
        self._why_missing = ""
        self._bare_step: int | None = None  # of the last launch, if it was bare and has ended

    def before(self, run: Run, launch: Launch) -> None:
        call, self._why_missing = launch.call, ""
        operands = [operand for operand in launch.operands() if operand.writable]
        self._call, self._depends_on = call.id, Launches((call.launch or 0,))
        for operand in operands:
            self._depends_on |= operand.provenance.launches
        try:
            launch.wait()
        except UnreplayableError as error:
            self._why_missing = str(error)
        known, self._operands = self._known_contents(run, launch), []
        for operand in operands:
            if self._why_missing or operand.declared_access != "read":
                operand.provenance.launches = self._depends_on
            memory = Memory(operand.key, operand.argument, title_of(operand), None)
            if not self._why_missing and self._wants_contents(call, operand):
                memory.dtype, memory.attached = operand.dtype(), operand.attached
                memory.grid = places_in(operand)
                before = known.get((operand.key, operand.size))
                before = _contents(run, operand) if before is None else before
                memory.before = memory.replayed_before = before
            self._operands.append((operand, memory))

    def after(self, run: Run, launch: Launch) -> None:
        if self._why_missing:
            return
        launch.wait()
        for operand, memory in self._operands:
            if memory.before is not None:
                memory.after = _contents(run, operand)
                if are_equal(memory.before, memory.after):
                    memory.after = memory.before  # so that it is sent once
                elif operand.key not in launch_memory_in(launch.call.return_notes):
                    operand.provenance.launches = self._depends_on
        self._bare_step = run.active_steps if launch.is_bare else None

    def _known_contents(self, run: Run, launch: Launch) -> dict[tuple[int, int], Bytes]:
        """What was read after the last launch, by key and size, if nothing can have written since.

        Older contents would not do: a kernel may write outside its operands.
        """
        if self._bare_step != run.active_steps - 1 or not launch.is_bare:
            return {}
        read = (memory for _, memory in self._operands)
        return {(each.key, len(each.after)): each.after for each in read if each.after is not None}

    def came_back(self, run: Run, read_back: ReadBack) -> None:
        """A read-back of a whole buffer that matches clears the launches that fed it."""
        source, inputs = read_back.source, []
        title, provenance, extent = source.name, source.provenance, source.extent
        depends_on = source.depends_on
        for operand, memory in self._operands if read_back.call == self._call else ():
            if operand.key == read_back.address:
                title, provenance, extent = memory.title, operand.provenance, operand.size
                depends_on = provenance.launches = self._depends_on
                inputs = [each for _, each in self._operands]
        matches, pieces = True, []
        for _, expected, found in read_back.chunks():
            pieces.append(found)
            if matches and not np.array_equal(expected, found):
                matches = not read_back.departs(expected, found, run.options.tolerance)
        is_current = provenance.launches.same_as(depends_on)
        if matches and len(read_back.found) == extent and is_current:
            provenance.launches = NO_LAUNCHES
        if pieces and self._reports(matches):
            recorded, inputs = (None, []) if matches else (as_bytes(read_back.expected), inputs)
            contents = source.dtype(), np.concatenate(pieces), recorded
            run.send(
                ReadBackCapture(
                    key_of(read_back), title, *contents, depends_on, inputs, source.grid
                )
            )

    def _wants_contents(self, call: Call, operand: Operand) -> bool:
        """A kernel may write what it declares read-only, and only the contents show that."""
        return operand.declared_access == "read" or bool(launch_memory_in(call.entry_notes))

    def _reports(self, matches: bool) -> bool:
        self._differences += not matches
        return not matches and self._differences <= _MOST_DIFFERENCES


class CaptureProbe(ProvenanceProbe):
    """Reports all read-backs, and each launch's memory before and after it."""

    def after(self, run: Run, launch: Launch) -> None:
        super().after(run, launch)
        operands = [] if self._why_missing else [memory for _, memory in self._operands]
        run.send(LaunchCapture(launch.call.id, operands, self._why_missing))

    def _wants_contents(self, call: Call, operand: Operand) -> bool:
        return True

    def _reports(self, matches: bool) -> bool:
        return True


def are_equal(one: Bytes, other: Bytes) -> bool:
    """NumPy takes several microseconds even for a few bytes."""
    if len(one) <= _FEW_BYTES:
        return len(one) == len(other) and one.tobytes() == other.tobytes()
    return np.array_equal(one, other)


def _contents(run: Run, operand: Operand) -> Bytes:
    """Without the addresses of this replay, which no other run shares."""
    return with_recorded_pointers(run, _without_attached(operand.read(), operand.attached))


def _without_attached(data: Bytes, offsets: Sequence[int]) -> Bytes:
    data = data.copy() if offsets else data
    for offset in offsets:
        data[offset : offset + _WORD] = 0
    return data
