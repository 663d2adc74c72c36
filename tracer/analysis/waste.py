"""Finds transfers, allocations and builds that a program could do without."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import xxhash

from offtrace.tracer.analysis import cases
from offtrace.tracer.analysis.findings import Finding, Findings
from offtrace.tracer.api import notes
from offtrace.tracer.model import effects
from offtrace.tracer.model.effects import FROM_DEVICE, MAPPED, TO_DEVICE, Access, Transfer
from offtrace.tracer.model.memory import Box, Memory
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Blob, Data, chunks_of

_LEAST_BYTES = 64  # smaller contents are often equal by chance, and cost next to nothing
_BOXES_KEPT = 16  # of each memory
_REMEMBERED = 1 << 14
_LEAST_REPEATS = 2  # of an allocation; once may be no pattern


class _Since(IntEnum):
    """What has happened to some bytes on the device since they were transferred."""

    UNCHANGED = 1
    MAPPED_TO = 2  # kernels had them only through `map(to:)`, which discards any change
    UNKNOWN = 3
    CHANGED = 4


_SINCE = {
    Access.READS: _Since.UNCHANGED,
    Access.MAY_WRITE: _Since.UNKNOWN,
    Access.WRITES: _Since.CHANGED,
}


class Origin(NamedTuple):
    call: int
    function: str
    where: str  # a source line, or else the function
    duration_ns: int
    synthetic: bool


@dataclass(slots=True, eq=False)
class _Copy:
    """Bytes that the host and the device both had after a transfer."""

    origin: Origin
    direction: str
    memory: Memory
    size: int
    content: Hashable = None
    used: bool = False
    since: _Since = _Since.UNCHANGED
    freed: bool = False


@dataclass(slots=True)
class _Contents:
    copies: dict[Box, _Copy] = field(default_factory=dict)
    applied: int = 0  # every copy's `since` is at least this
    unread: bool = False  # a kernel may have written it since it was last fetched


class Waste:
    def __init__(self) -> None:
        self.live: dict[Memory, Origin] = {}
        self.dangling: dict[Memory, int] = {}  # freed, and then used by this launch
        self.first_unknown: int | None = None
        self.undecided = 0  # transfers of the same bytes again, which a kernel may have changed
        self._undecided: Counter[Memory] = Counter()
        self._seen_changing: set[Memory] = set()
        self._findings, self._repeats = Findings(), Findings()
        self._pauses = 0
        self._line = -1, ""
        self._contents: dict[Memory, _Contents] = defaultdict(_Contents)
        self._by_host: dict[tuple[int, int, int], _Copy] = {}
        self._awaited: dict[int, tuple[_Copy, _Copy | None]] = {}  # fetches, by their command
        self._freed: dict[Hashable, list[int]] = {}
        self._built: dict[Hashable, int] = {}
        # These findings count unless their memory turns out to be one that kernels change.
        self._if_constant: dict[Memory, Findings] = defaultdict(Findings)
        self._changing: set[Memory] = set()
        # Directives and variables that sent something that was used, and something that was new.
        self._needed: set[tuple[str, str]] = set()
        self._renewed: set[tuple[str, str]] = set()
        self._results: dict[int, Data | None] = {}

    def begin(self, batch: Batch, *, fetches: bool) -> None:
        """Looks ahead for the data of non-blocking fetches, which comes in later records."""
        self._results = {}
        if fetches or self._awaited:
            found = batch.notes_with("command")
            self._results = {note["command"]: None for note in found if notes.DONE.matches(note)}
            outputs = filter(notes.OUTPUT.matches, found)
            self._results |= {note["command"]: note["data"] for note in outputs}
        for command in sorted(self._results.keys() & self._awaited.keys()):
            self._check_fetched(*self._awaited.pop(command), self._results[command])

    def take(self, effect: effects.Effect) -> None:
        match effect:
            case effects.Launched():
                for memory, access, _, read_only in effect.operands:
                    if memory.freed:
                        self.dangling.setdefault(memory, effect.call)
                    since = _Since.MAPPED_TO if read_only and memory.variable else _SINCE[access]
                    contents = self._contents.get(memory.parent or memory)
                    if contents and contents.applied < since:  # it seldom is, and a call costs
                        self._use(memory, since)
            case Transfer():
                self._transfer(effect)
            case effects.Allocated():
                self._allocate(*effect)
            case effects.Freed():
                self._free(*effect)
            case effects.Located(call, line):
                self._line = call.id, line
            case effects.Used(_, memory, access):
                self._use(memory, _SINCE[access])
            case effects.Built(call, recipe):
                if (first := self._built.setdefault(recipe, call.id)) != call.id:
                    _add(self._findings, cases.BuiltAgain, self._origin(call), first, "", 0, first)
            case effects.Unknown(call) if self.first_unknown is None:
                self.first_unknown = call.id
                self.interrupt(1)

    def interrupt(self, pauses: int) -> None:
        """Any memory may be used here. Transfers are not judged while the pauses add up to any."""
        self._pauses = max(self._pauses + pauses, 0)
        for memory in self._contents:
            self._use(memory, _Since.CHANGED)
        self._contents.clear()

    def _origin(self, call: Call, duration_ns: int | None = None) -> Origin:
        line = self._line[1] if self._line[0] == call.id else ""
        if duration_ns is None:
            # A directive does many things, so its time is not this one's.
            duration_ns = 0 if line else call.duration_ns or 0
        return Origin(call.id, call.function, line or call.function, duration_ns, call.synthetic)

    def _allocate(self, call: Call, memory: Memory) -> None:
        origin = self.live[memory] = self._origin(call)
        key = call.process, memory.device, memory.kind, memory.size
        if (freed := self._freed.get(key)) and memory.size >= _LEAST_BYTES and memory.kind:
            case = cases.MappedRepeatedly if memory.variable else cases.AllocatedAgain
            subject = memory.variable or memory.size
            _add(self._repeats, case, origin, subject, memory.title, memory.size, freed.pop())

    def _free(self, call: Call, memory: Memory) -> None:
        self.live.pop(memory, None)
        key = call.process, memory.device, memory.kind, memory.size
        _remember(self._freed, key, [*self._freed.get(key, ()), call.id][-_BOXES_KEPT:])
        if contents := self._contents.pop(memory, None):
            for copy in contents.copies.values():
                copy.freed = True
                self._report_unused(cases.NeverUsed, copy)
        if memory.key:  # an object's id never comes again
            self._settle(memory)

    def _use(self, memory: Memory, since: _Since) -> None:
        contents = self._contents.get(memory.parent or memory)
        if not contents or contents.applied >= since:
            return
        contents.applied = since
        contents.unread |= since >= _Since.UNKNOWN
        if since == _Since.CHANGED:
            self._changing.add(memory.storage)
        for copy in contents.copies.values():
            if memory.variable and not copy.used:
                self._needed.add((copy.origin.where, memory.variable))
            copy.used, copy.since = True, max(copy.since, since)

    def _transfer(self, move: Transfer) -> None:
        call, (memory, box, size) = move.call, move.section
        if move.source:
            self._use(move.source.memory, _Since.UNCHANGED)
        if memory.hidden_uses or move.direction == MAPPED or self._pauses:
            return
        contents = self._contents[memory.storage]
        if call.synthetic:  # it stands for work that the trace lacks, which may have done anything
            self._use(memory, _Since.CHANGED)
            return
        copy = _Copy(self._origin(call, move.waited_ns), move.direction, memory, size)
        host, earlier = (call.process, move.address, size), contents.copies.get(box)
        if move.direction == FROM_DEVICE:
            self._use(memory, _Since.UNCHANGED)
            copy.used, contents.unread = True, False
            earlier = earlier if earlier and earlier.since < _Since.CHANGED else None
            if not (pending := call.note(notes.PENDING)):
                self._check_fetched(copy, earlier, move.data)
            elif pending["command"] in self._results:
                self._check_fetched(copy, earlier, self._results[pending["command"]])
            else:
                self._awaited[pending["command"]] = copy, earlier
        else:
            copy.content = _fingerprint(move.data)
            repeats = self._check_sent(copy, move.data, earlier, self._by_host.get(host))
            self._overwrite(call, contents, box, earlier if repeats else None)
            if contents.unread:  # what a kernel may have written is lost, so nothing disproves it
                self._changing.add(memory.storage)
            if move.direction != TO_DEVICE:
                contents.applied = 0
                return
        contents.applied = 0
        _remember(contents.copies, box, copy, _BOXES_KEPT)
        _remember(self._by_host, host, copy)

    def _check_sent(
        self, copy: _Copy, data: Data | None, here: _Copy | None, from_host: _Copy | None
    ) -> bool:
        """Whether the device had been given these bytes already."""
        if copy.content is None:
            return False
        # Two live buffers may need the same bytes, unless those came from the device anyway.
        if from_host and not from_host.freed and from_host.direction == TO_DEVICE:
            from_host = None
        for earlier in (here, from_host):
            if not earlier or earlier.since == _Since.CHANGED or earlier.content != copy.content:
                continue
            if earlier.since == _Since.UNCHANGED:
                case = cases.SentAgain if earlier.direction == TO_DEVICE else cases.SentBack
                _report(self._findings, case, copy, earlier.origin.call)
            elif earlier.since == _Since.MAPPED_TO:
                _report(self._findings, cases.MappedAgain, copy, earlier.origin.call)
            elif not _is_blank(data):  # zeros are how an accumulator is reset
                self._undecided[copy.memory.storage] += 1
            return True
        if copy.memory.variable and (here or from_host):
            self._renewed.add((copy.origin.where, copy.memory.variable))
        return False

    def _overwrite(self, call: Call, contents: _Contents, box: Box, same: _Copy | None) -> None:
        for other, copy in list(contents.copies.items()):
            if box.may_overlap(other):
                del contents.copies[other]
                copy.since = _Since.CHANGED
                if copy is not same and box.covers(other):
                    self._report_unused(cases.Overwritten, copy, call.id)

    def _check_fetched(self, copy: _Copy, earlier: _Copy | None, data: Data | None) -> None:
        copy.content, storage = _fingerprint(data), copy.memory.storage
        if copy.content is None or not earlier or earlier.content is None:
            return
        if earlier.content != copy.content:
            self._changing.add(storage)
            self._seen_changing.add(storage)
        elif earlier.direction == TO_DEVICE:
            _report(self._if_constant[storage], cases.FetchedBack, copy, earlier.origin.call)
        else:
            is_certain = earlier.since == _Since.UNCHANGED
            findings = self._findings if is_certain else self._if_constant[storage]
            _report(findings, cases.FetchedAgain, copy, earlier.origin.call)

    def _report_unused(self, case: type[cases.Waste], copy: _Copy, later: int = 0) -> None:
        if not copy.used:
            _report(self._findings, case, copy, later)

    def _settle(self, memory: Memory) -> None:
        if (findings := self._if_constant.pop(memory, None)) and memory not in self._changing:
            self._findings.merge(findings)
        self._changing.discard(memory)
        self.undecided += self._undecided.pop(memory, 0) * (memory not in self._seen_changing)
        self._seen_changing.discard(memory)

    def finish(self, *, whole_run: bool) -> Findings:
        for contents in self._contents.values() if whole_run else ():
            for copy in contents.copies.values():
                self._report_unused(cases.NeverUsed, copy)
        changing = {memory.variable for memory in self._changing if memory.variable}
        self._changing |= {memory for memory in self._if_constant if memory.variable in changing}
        for memory in {*self._if_constant, *self._undecided}:
            self._settle(memory)
        found = Findings((k, f) for k, f in self._repeats.items() if f.count >= _LEAST_REPEATS)
        key: Any
        for key, finding in self._findings.items():
            case, *site = key
            varies = self._needed if issubclass(case, cases.Overwritten) else self._renewed
            if tuple(site) in varies and case.advice_if_sometimes is not None:
                finding.advice = case.advice_if_sometimes
            if finding.advice:
                found[key] = finding
        return found


def _report(findings: Findings, case: type[cases.Waste], copy: _Copy, other: int) -> None:
    memory = copy.memory
    _add(findings, case, copy.origin, memory.variable or copy.size, memory.title, copy.size, other)


def _add(
    findings: Findings,
    case: type[cases.Waste],
    origin: Origin,
    subject: Hashable,
    title: str,
    size: int,
    other: int,
) -> None:
    """One finding stands for all that share the case, the caller and the subject."""
    if origin.synthetic:
        return
    key: Any = case, origin.where, subject
    if key not in findings:
        findings[key] = Finding.of(origin.call, case(origin.where, title, size, other))
    findings[key].add([origin.call], 1, size, origin.duration_ns)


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
