"""Decides which launches' dependence on unwritten memory is a fault.

A launch is only a suspect when its results change with bytes that look unwritten. Those may be the
program's own data, or padding whose results nobody uses. So the trace is replayed with another
filling in all new memory, to see whether the bytes follow it, and whether the host sees that.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from offtrace.replay.engine.launch import Launch
from offtrace.replay.engine.provenance import NO_LAUNCHES, Launches
from offtrace.replay.engine.read_backs import ReadBack
from offtrace.replay.engine.region import Mask
from offtrace.replay.engine.run import Run
from offtrace.replay.tools.sanitize import masks, wording
from offtrace.replay.tools.sanitize.experiment import FILLING, Dependence, Plan, Rerun, Subject
from offtrace.replay.tools.sanitize.guarding_probe import GuardingProbe
from offtrace.replay.tools.sanitize.report import Finding, Severity
from offtrace.replay.tools.sanitize.session import Session, title_of_launch
from offtrace.replay.tools.sanitize.stage import Stage
from offtrace.tracer.files import scratch_folder

_MOST_SAVED_BYTES = 1 << 29

Digests = Mapping[tuple[int, int], int]  # of read-backs, by call and address
# "moved": it holds the filling. "noisy": it differs between replays with the same filling too.
Change = Literal["changed", "moved", "noisy"]


class _Confirmed(NamedTuple):
    suspect: int  # its index
    unwritten: int  # of its operand's bytes that nobody wrote; 0 if it is cleared
    first: int = 0
    runs: int = 0
    fed_by: int = 0  # a bit for each suspect whose results may have reached that operand


class _Reached(NamedTuple):
    """A read-back that differs between the fillings."""

    suspects: int  # a bit for each that may have fed it
    name: str
    change: Change


class _Saved(NamedTuple):
    pass


class _Follower(GuardingProbe):
    """Marks the memory that each suspect's results may have reached."""

    def __init__(
        self, plan: Plan, suspects: Sequence[Dependence], digests: Digests, folder: Path, byte: int
    ) -> None:
        super().__init__(plan)
        self._digests, self._folder, self._byte = digests, folder, byte
        self._at: dict[int, list[tuple[int, Dependence]]] = {}
        for index, suspect in enumerate(suspects):
            self._at.setdefault(suspect.call, []).append((index, suspect))
        self._found: dict[int, _Confirmed] = {}
        self._saved_bytes = 0

    def _begin(self, run: Run, launch: Launch, stage: Stage) -> None:
        keys = {subject: key for key, subject in stage.subjects.items()}
        for index, suspect in self._at.get(stage.call.id, ()):
            operand = stage.operands[keys[suspect.zone.subject]]
            holes = masks.unpacked(suspect.holes, operand.size) & (operand.read() == run.poison)
            about = int(holes.sum()), int(holes.argmax()), masks.count_runs(holes)
            self._found[index] = _Confirmed(index, *about, operand.provenance.launches.bits())

    def _end(self, run: Run, stage: Stage) -> None:
        reached = NO_LAUNCHES
        for operand in stage.operands.values():
            reached |= operand.provenance.launches
        for operand in stage.operands.values():
            if reached and operand.declared_access != "read":
                operand.provenance.launches = reached
        for index, suspect in self._at.get(stage.call.id, ()):
            found = self._found.pop(index)
            if witness := suspect.witness:
                output = stage.operands[witness.key]
                results = output.read()[masks.unpacked(witness.mask, output.size)]
                if run.poison != FILLING and masks.digest_of(results) == witness.digest:
                    found = _Confirmed(index, 0)
                if found.unwritten:
                    output.provenance.launches |= Launches((index,))
            if run.poison != FILLING:
                run.send(found)

    def came_back(self, run: Run, read_back: ReadBack) -> None:
        """The replay with the other filling saves what differs; the one after it compares."""
        if not (bits := read_back.source.depends_on.bits()):
            return
        key, name = (read_back.call, read_back.address), read_back.source.name
        data, saved = masks.comparable(read_back), self._folder / "{}-{}".format(*key)
        is_as_first = masks.digest_of(data) == self._digests.get(key)
        if run.poison == FILLING:
            if saved.exists():
                other = np.fromfile(saved, np.uint8)
                moved = (data == FILLING) & (other == self._byte)
                is_changed = ((data != other) & ~moved).any()
                change: Change = "changed" if is_as_first else "noisy"
                run.send(_Reached(bits, name, change if is_changed else "moved"))
        elif not is_as_first and self._saved_bytes > _MOST_SAVED_BYTES:
            run.send(_Reached(bits, "", "noisy"))
        elif not is_as_first:
            self._saved_bytes += saved.write_bytes(data.tobytes())
            run.send(_Saved())


@dataclass
class _Evidence:
    confirmed: dict[int, _Confirmed] = field(default_factory=dict)
    reached: set[_Reached] = field(default_factory=set)
    has_saved: bool = False
    broke_down: bool = False

    def receive(self, message: object) -> None:
        match message:
            case _Confirmed(index):
                self.confirmed[index] = message
            case _Reached():
                self.reached.add(message)
            case _Saved():
                self.has_saved = True


class UnwrittenReads:
    def __init__(self, session: Session, plan: Plan, rerun: Rerun) -> None:
        self._session, self._plan, self._rerun = session, plan, rerun
        self.suspects: list[Dependence] = []

    def report(self, digests: Digests) -> None:
        suspects = sorted(filter(_may_matter, self.suspects), key=lambda each: each.call)
        fillings = {each.filling for each in suspects}
        evidence = {byte: self._gather(suspects, digests, byte) for byte in sorted(fillings)}
        reported: list[tuple[int, Dependence, Finding]] = []
        last_read_back = max((call for call, _ in digests), default=-1)
        for index, suspect in enumerate(suspects):
            call, seen = self._session.trace.call(suspect.call), evidence[suspect.filling]
            if not (found := seen.confirmed.get(index)):
                why = "its results depend on bytes that look unwritten, but a second replay failed"
                self._session.leave_unchecked(["uninitialised-read"], title_of_launch(call), why)
                continue
            verdict = found.unwritten and _verdict(suspect, found, seen, last_read_back < call.id)
            if not verdict:
                continue
            finding = wording.unwritten_read(call, suspect, found.unwritten, found.first, *verdict)
            causes = (
                earlier
                for bit, its, earlier in reported
                if earlier.severity in ("error", finding.severity)
                and earlier.kernel != call.kernel
                and (
                    _is_same_memory(its.zone.subject, suspect.zone.subject)
                    or (its.is_copy and found.fed_by >> bit & 1)
                )
            )
            self._session.add(finding, cause=(cause := next(causes, None)))
            if not cause:
                reported.append((index, suspect, finding))

    def _gather(self, suspects: Sequence[Dependence], digests: Digests, byte: int) -> _Evidence:
        evidence = _Evidence()
        with scratch_folder() as folder:
            probe = _Follower(self._plan, suspects, digests, folder, byte)
            for poison in (byte, FILLING):
                evidence.broke_down |= not self._rerun([probe], evidence.receive, poison)
                if not evidence.has_saved:
                    break
        return evidence


def _is_same_memory(one: Subject, other: Subject) -> bool:
    """OpenMP's blocks are named after variables, so a name alone is not enough."""
    return (one.name, one.allocated_by) == (other.name, other.allocated_by)


def _may_matter(suspect: Dependence) -> bool:
    """A copy of many separate gaps is that of the padding in structs or rows."""
    holes = masks.unpacked(suspect.holes, suspect.zone.subject.size)
    return not suspect.is_copy or masks.count_runs(holes) == 1


def _verdict(
    suspect: Dependence, found: _Confirmed, seen: _Evidence, is_last: bool
) -> tuple[Severity, str] | None:
    """The severity, and why it is in doubt. `is_last`: nothing came back after the launch."""
    if not suspect.witness:
        return "error", ""
    size, output = suspect.zone.subject.size, suspect.witness.name
    reached = [each for each in seen.reached if each.suspects >> found.suspect & 1]
    changes = {each.change for each in reached}
    if "changed" in changes or any(each[1:] == (output, "noisy") for each in reached):
        if _is_fourth_lane(masks.unpacked(suspect.holes, size)):
            return "warning", "they may be the padding of 3-element vectors"
        return "error", ""
    if "noisy" in changes:
        return "warning", "what comes back varies anyway, so it may not matter"
    if suspect.is_copy and "moved" in changes and 2 * found.unwritten >= size:
        return "error", ""
    if suspect.is_copy:
        is_long = "moved" in changes and found.unwritten >= 16  # longer than a struct's padding
        return ("warning", "the host may ignore that part") if is_long else None
    if is_last or seen.broke_down:
        return "warning", "the trace does not show whether those results are used"
    return None


def _is_fourth_lane(holes: Mask) -> bool:
    places = np.flatnonzero(holes)
    return masks.count_runs(holes) > 1 and any((places // w % 4 == 3).all() for w in (4, 8))
