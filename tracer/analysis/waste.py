"""Finds transfers, allocations and builds that a program could do without."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import xxhash

from offtrace.tracer.analysis.findings import Findings
from offtrace.tracer.analysis.waste_cases import Origin, add_case
from offtrace.tracer.analysis.work import (
    FROM_DEVICE,
    MAPPED,
    TO_DEVICE,
    Access,
    Memory,
    Move,
    Observer,
    Place,
)
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Blob, Data, chunks_of

_LEAST_BYTES = 64  # smaller contents are often equal by chance, and cost next to nothing
_PLACES_KEPT = 16  # of each memory
_REMEMBERED = 1 << 14
_LEAST_REPEATS = 2  # of an allocation; once may be no pattern


@dataclass(slots=True, eq=False)
class _Copy:
    """Bytes that the host and the device both had after a transfer."""

    origin: Origin
    direction: str
    memory: Memory
    title: str
    size: int
    content: Hashable = None
    used: bool = False
    since: Access = Access.READS  # the most that has been done to the device's side
    freed: bool = False


@dataclass(slots=True)
class _Contents:
    copies: dict[Place, _Copy] = field(default_factory=dict)
    applied: int = 0  # every copy has met an access of this strength


class Waste(Observer):
    def __init__(self) -> None:
        self.findings = Findings()
        self.live: dict[Memory, Origin] = {}
        self.dangling: dict[Memory, int] = {}  # freed, and then used by this launch
        self._line = -1, ""
        self._contents: dict[Memory, _Contents] = defaultdict(_Contents)
        self._by_host: dict[tuple[int, int, int], _Copy] = {}
        self._awaited: dict[Move, tuple[_Copy, _Copy | None]] = {}
        self._freed: dict[Hashable, list[int]] = {}
        self._repeats = Findings()
        self._built: dict[Hashable, int] = {}
        # These count unless their memory turns out to be one that kernels change.
        self._doubtful: dict[Memory, Findings] = defaultdict(Findings)
        self._changing: set[Memory] = set()

    def located(self, call: Call, line: str) -> None:
        self._line = call.id, line

    def _origin(self, call: Call, duration_ns: int | None = None) -> Origin:
        line = self._line[1] if self._line[0] == call.id else ""
        if duration_ns is None:
            # A call that names a line does much at once, and its time is not this one thing's.
            duration_ns = 0 if line else call.duration_ns or 0
        return Origin(call.id, call.function, line, duration_ns, call.synthetic)

    def allocated(self, call: Call, memory: Memory) -> None:
        origin = self.live[memory] = self._origin(call)
        key = call.process, memory.device, memory.kind, memory.size
        if (freed := self._freed.get(key)) and memory.size >= _LEAST_BYTES and memory.kind:
            subject, title, size = memory.variable or memory.size, memory.title, memory.size
            add_case(self._repeats, "allocated again", origin, subject, title, freed.pop(), size)

    def freed(self, call: Call, memory: Memory) -> None:
        self.live.pop(memory, None)
        key = call.process, memory.device, memory.kind, memory.size
        _remember(self._freed, key, [*self._freed.get(key, ()), call.id][-_PLACES_KEPT:])
        if contents := self._contents.pop(memory, None):
            for copy in contents.copies.values():
                copy.freed = True
                self._report_unused(copy, "never used")
        if memory.key:  # it will not come again
            self._settle_doubts(memory)

    def used(self, call: int, uses: Iterable[tuple[Memory, Access]]) -> None:
        for memory, access in uses:
            if memory.freed:
                self.dangling.setdefault(memory, call)
            contents = self._contents.get(memory.parent or memory)
            if contents and contents.applied < access:
                contents.applied = access
                for copy in contents.copies.values():
                    copy.used, copy.since = True, max(copy.since, access)

    def moved(self, call: Call, move: Move) -> None:
        if move.memory.hidden_uses or move.direction == MAPPED:
            return
        contents = self._contents[move.memory.parent or move.memory]
        if call.synthetic:  # it stands for work that the trace lacks, which may have done anything
            self.used(call.id, [(move.memory, Access.WRITES)])
            return
        copy = _Copy(
            self._origin(call, move.waited_ns),
            move.direction,
            move.memory,
            move.variable or move.memory.title,
            move.size,
        )
        host = call.process, move.address, move.size
        earlier = contents.copies.get(move.place)
        if move.direction == FROM_DEVICE:
            self.used(call.id, [(move.memory, Access.READS)])
            copy.used = True
            self._awaited[move] = copy, earlier if _still_holds(earlier) else None
        else:
            copy.content = _fingerprint(move.data)
            repeats = self._check_sent(copy, move, earlier, self._by_host.get(host))
            self._overwrite(call, contents, move.place, earlier if repeats else None)
            if move.direction != TO_DEVICE:
                return
        contents.applied = 0
        _remember(contents.copies, move.place, copy, _PLACES_KEPT)
        _remember(self._by_host, host, copy)

    def _check_sent(
        self, copy: _Copy, move: Move, here: _Copy | None, from_host: _Copy | None
    ) -> bool:
        """Whether the device had these bytes already."""
        if copy.content is None:
            return False
        # Two live buffers may need the same bytes, unless those came from the device anyway.
        if from_host and not from_host.freed and from_host.direction == TO_DEVICE:
            from_host = None
        for earlier in (here, from_host):
            if not earlier or not _still_holds(earlier) or earlier.content != copy.content:
                continue
            case = "sent again" if earlier.direction == TO_DEVICE else "sent back"
            findings = self.findings
            if earlier.since == Access.MAY_WRITE:
                if _is_blank(move.data):  # how an accumulator is reset
                    return False
                case, findings = "perhaps sent again", self._doubtful[copy.memory]
            _report_copy(findings, case, copy, earlier.origin.call)
            return True
        return False

    def _overwrite(self, call: Call, contents: _Contents, place: Place, same: _Copy | None) -> None:
        for other, copy in list(contents.copies.items()):
            if place.may_overlap(other):
                del contents.copies[other]
                copy.since = Access.WRITES
                if copy is not same and place.covers(other):
                    self._report_unused(copy, "overwritten", call.id)

    def arrived(self, move: Move) -> None:
        if move not in self._awaited:
            return
        copy, earlier = self._awaited.pop(move)
        copy.content = _fingerprint(move.data)
        if copy.content is None or not earlier or earlier.content is None:
            return
        if earlier.content != copy.content:
            self._changing.add(copy.memory)
        else:
            case = "fetched back" if earlier.direction == TO_DEVICE else "fetched again"
            _report_copy(self.findings, case, copy, earlier.origin.call)

    def built(self, call: Call, recipe: Hashable) -> None:
        if (first := self._built.setdefault(recipe, call.id)) != call.id:
            origin = self._origin(call)
            add_case(self.findings, "built again", origin, first, "", first, 0)

    def _report_unused(self, copy: _Copy, case: str, later: int = 0) -> None:
        if not copy.used:
            _report_copy(self.findings, case, copy, later)

    def _settle_doubts(self, memory: Memory) -> None:
        doubtful = self._doubtful.pop(memory, None)
        if doubtful and memory not in self._changing:
            self.findings.merge(doubtful)
        self._changing.discard(memory)

    def finish(self, *, whole_run: bool) -> Findings:
        for contents in self._contents.values() if whole_run else ():
            for copy in contents.copies.values():
                self._report_unused(copy, "never used")
        for memory in list(self._doubtful):
            self._settle_doubts(memory)
        self.findings.update((k, f) for k, f in self._repeats.items() if f.count >= _LEAST_REPEATS)
        return self.findings


def _report_copy(findings: Findings, case: str, copy: _Copy, earlier: int) -> None:
    subject = copy.title if copy.memory.variable else copy.size
    add_case(findings, case, copy.origin, subject, copy.title, earlier, copy.size)


def _still_holds(copy: _Copy | None) -> bool:
    return copy is not None and copy.since < Access.WRITES


def _fingerprint(data: Data | None) -> Hashable:
    if isinstance(data, Blob):
        return data.offsets
    if isinstance(data, bytes) and len(data) >= _LEAST_BYTES:
        return xxhash.xxh3_128_intdigest(data)
    return None


def _is_blank(data: Data | None) -> bool:
    first = next(chunks_of(data or b"\0"))
    return first.count(0) == len(first)


def _remember(table: dict[Any, Any], key: Hashable, value: object, most: int = _REMEMBERED) -> None:
    """Forgets the oldest entry to make room."""
    table.pop(key, None)
    table[key] = value
    if len(table) > most:
        del table[next(iter(table))]
