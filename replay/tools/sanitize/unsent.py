"""stale-device-data in OpenCL: a kernel uses bytes that the host wrote and did not send.

The host changed the memory behind a CL_MEM_USE_HOST_PTR buffer without a map, or has not yet
unmapped what it mapped. Both work where the device shares the host's memory, and only there.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from offtrace.replay.tools.sanitize.host_races import NEEDS_THE_FLAG, overlap
from offtrace.replay.tools.sanitize.race_probes import Answer, Question, UseFinder
from offtrace.replay.tools.sanitize.report import Finding
from offtrace.replay.tools.sanitize.session import Session, title_of_launch
from offtrace.tracer.api import effects as declared
from offtrace.tracer.api import notes
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.api.opencl.notes import LENT
from offtrace.tracer.model import effects
from offtrace.tracer.model.declared import functions_with
from offtrace.tracer.model.mappings import Mappings
from offtrace.tracer.model.memory import Memory, Section
from offtrace.tracer.model.order import Command
from offtrace.tracer.model.ranges import Range, RangeMap
from offtrace.tracer.trace.call import Call, Note

_MAPS, _UNMAPS = functions_with(declared.Map), functions_with(declared.Unmap)
_TRIALS_A_SUSPECT = 4


@dataclass
class _Lent:
    """A buffer in the program's own memory."""

    memory: Memory
    extent: Range[None]  # of addresses
    maker: int
    users: list[Command] = field(default_factory=list)  # that may change it, until they end
    hashes: bytes = b""  # since which no command has; empty if there are none
    changed: list[range] = field(default_factory=list)  # offsets, since it was last sent


@dataclass(eq=False)
class _Mapping:
    call: int
    section: Section
    is_writable: bool


@dataclass
class _Suspect:
    call: Call
    operand: effects.Operand
    spans: Sequence[range]  # of offsets in its storage
    lent: _Lent | None = None
    mapping: _Mapping | None = None


class UnsentData:
    """Give it one process's calls with their effects, and then call `report`."""

    def __init__(self, session: Session, process: int, is_watched: bool) -> None:
        self._session, self._process, self._is_watched = session, process, is_watched
        self._lent: dict[int, _Lent] = {}  # by object id
        self._extents = RangeMap[None]()  # of those
        self._mappings = Mappings[_Mapping]()
        self._open: dict[Memory, dict[_Mapping, None]] = defaultdict(dict)  # by storage
        self._suspects: dict[object, list[_Suspect]] = {}  # those that are alike

    def lends(self, address: int) -> bool:
        return bool(self._extents.find(address))

    def see(self, given: Sequence[Note]) -> None:
        for note in filter(LENT.matches, given):
            if not (lent := self._lent.get(note["object"])):
                continue
            lent.users = [each for each in lent.users if not each.is_complete]
            if lent.users or self._open.get(lent.memory):
                continue
            if len(lent.hashes) == len(note["hashes"]):
                old, new = (np.frombuffer(each, "u8") for each in (lent.hashes, note["hashes"]))
                starts = (np.flatnonzero(old != new) * note["part"]).tolist()
                spans = (range(start, start + note["part"]) for start in starts)
                lent.changed = list({*lent.changed, *spans})
            lent.hashes = note["hashes"]

    def add(self, call: Call, command: Command | None, done: Sequence[effects.Effect]) -> None:
        if call.function in _UNMAPS and (closed := self._mappings.close(call)):
            self._open[closed.section.memory.storage].pop(closed, None)
            self._touch(closed.section.memory, None)
            self.see(call.entry_notes)
            return
        for effect in done:
            match effect:
                case effects.Allocated(_, memory) if _lends_host_memory(call):
                    extent = self._extents.add(call.args["host_ptr"], memory.size, None)
                    self._lent[memory.key] = _Lent(memory, extent, call.id)
                case effects.Freed(_, memory):
                    if lent := self._lent.pop(memory.key, None):
                        self._extents.remove(lent.extent)
                    self._open.pop(memory, None)
                case effects.Transfer():
                    self._add_transfer(call, command, effect)
                case effects.Used(_, memory):
                    self._touch(memory, command)
                case effects.Launched(_, operands) if command:
                    for operand in operands:
                        self._suspect(call, command, operand)
                    for operand in operands:
                        if operand.access != effects.Access.READS:
                            self._touch(operand.memory, command)

    def _add_transfer(
        self, call: Call, command: Command | None, transfer: effects.Transfer
    ) -> None:
        for section in filter(None, (transfer.section, transfer.source)):
            self._touch(section.memory, command)
        if transfer.direction == effects.MAPPED and call.note(notes.MAPPED):
            is_writable = call.args[_MAPS[call.function].flags] != CL["CL_MAP_READ"]
            mapping = _Mapping(call.id, transfer.section, is_writable)
            self._open[transfer.section.memory.storage][mapping] = None
            self._mappings.open(call, mapping)

    def _touch(self, memory: Memory, command: Command | None) -> None:
        """A command may write the host's copy, send it, or overwrite what was not sent."""
        if lent := self._lent.get(memory.storage.key):
            lent.users = [each for each in (*lent.users[-64:], command) if each]
            lent.hashes, lent.changed = b"", []

    def _suspect(self, call: Call, command: Command, operand: effects.Operand) -> None:
        memory, found = operand.memory, []
        if call.id not in self._session.chosen or command.gates:
            return
        if lent := self._lent.get(memory.storage.key):
            if not self._is_watched:
                what = title_of_launch(call)
                self._session.leave_unchecked(["stale-device-data"], what, NEEDS_THE_FLAG)
            found.append(_Suspect(call, operand, lent.changed, lent=lent))
        for mapping in self._open.get(memory.storage, ()):
            frame, ranges = mapping.section.box
            span = range(*ranges[0]) if frame is None else range(memory.storage.size)
            found.append(_Suspect(call, operand, [span], mapping=mapping))
        own = range(memory.offset, memory.offset + memory.size)
        for each in found:
            if any(overlap(own, span) for span in each.spans):
                key = call.kernel, operand.argument, memory.storage.name, bool(each.lent)
                self._suspects.setdefault(key, []).append(each)

    def report(self) -> None:
        """A replay tells whether the kernels use those bytes."""
        tried = [each for alike in self._suspects.values() for each in alike[:_TRIALS_A_SUSPECT]]
        if not tried:
            return
        questions: dict[int, list[Question]] = {}
        for number, suspect in enumerate(tried):
            questions.setdefault(suspect.call.id, []).append(_question(number, suspect))
        answers: dict[int, Answer] = {}

        def receive(message: object) -> None:
            if isinstance(message, Answer):
                answers.setdefault(message.number, message)

        ending = self._session.replay(self._process, [UseFinder(questions)], receive)
        lost = f"the replay {ending.breakdown or 'could not run it'}"
        for number, suspect in enumerate(tried):
            answer = answers.get(number, Answer(number, why_unknown=lost))
            if answer.why_unknown:
                what = title_of_launch(suspect.call)
                self._session.leave_unchecked(["stale-device-data"], what, answer.why_unknown)
            elif finding := _finding(suspect, answer.verb):
                self._session.add(finding)


def _lends_host_memory(call: Call) -> bool:
    """Of a buffer. Memory that lies in SVM has no `input` note, and needs no sending."""
    is_in_place = call.args.get("flags", 0) & CL["CL_MEM_USE_HOST_PTR"]
    return bool(is_in_place and "size" in call.args and call.note(notes.INPUT))


def _question(number: int, suspect: _Suspect) -> Question:
    memory = suspect.operand.memory
    mask = np.zeros(memory.size, bool)
    for span in suspect.spans:
        mask[max(span.start - memory.offset, 0) : max(span.stop - memory.offset, 0)] = True
    return Question(number, memory.key or memory.address, np.packbits(mask), reads_first=True)


def _finding(suspect: _Suspect, verb: str) -> Finding | None:
    call, (memory, _, argument, _), mapping = suspect.call, suspect.operand, suspect.mapping
    start = f"{title_of_launch(call)} {verb} " + f"argument {argument}, " * (argument >= 0)
    if suspect.lent and verb == "reads":
        message = (
            f"{start}{memory.name}, whose host memory (CL_MEM_USE_HOST_PTR) the host changed "
            "without a map; a device with its own memory uses the old bytes"
        )
        advice = "Map the buffer for writing while you change it, or send the change with a write."
        finding = Finding("stale-device-data", "error", call.id, message, advice)
        finding.allocated_by = suspect.lent.maker
    elif mapping and (verb == "writes" or (verb and mapping.is_writable)):
        advice = "Unmap it before the launch, and map it again afterwards."
        if verb == "reads":
            message = f"{start}{memory.name}, which is still mapped, so its changes are not sent"
            finding = Finding("stale-device-data", "error", call.id, message, advice)
        else:
            message = f"{start}{memory.name}, which is still mapped, so the host may not see that"
            finding = Finding("host-race", "warning", call.id, message, advice)
        finding.other_call, finding.other_role = mapping.call, "mapped"
    else:
        return None
    finding.argument, finding.object = argument if argument >= 0 else None, memory.name
    return finding
