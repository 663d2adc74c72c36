"""Checks what came back to the host.

A difference may be a wrong result, bytes that nobody wrote, or a race. To tell which, the process
is replayed a second time, with another value in its unwritten memory.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from offtrace.replay.engine.addresses import AddressMap
from offtrace.replay.engine.compare import Difference, differing
from offtrace.replay.engine.findings import Findings
from offtrace.replay.engine.heartbeat import BYTES_CHECKED, CHECKS
from offtrace.replay.engine.kinds import Differs, DiffersAfterGap, NonDeterministic, Unwritten
from offtrace.replay.engine.messages import Judged, Suspect, Suspects
from offtrace.replay.engine.provenance import Provenance
from offtrace.replay.engine.read_ahead import read_ahead
from offtrace.replay.engine.region import Bytes, Mask
from offtrace.replay.engine.report import Mismatch, Skipped
from offtrace.replay.engine.settings import POISON, SECOND_POISON, Tolerance
from offtrace.tracer.trace.data import CHUNK_BYTES, Data

_MOST_SUSPECTS = 1000
_MOST_KEPT_BYTES = 1 << 30
_EXACT = Tolerance()


@dataclass(frozen=True)
class Source:
    """Where the bytes of a read-back come from."""

    name: str  # such as "buffer#2"
    writer: str | None = None  # the last kernel that could write them, if any could
    dtype: Callable[[], str | None] = lambda: None  # asked only if they differ
    place: Callable[[int], str] = "offset {}".format  # names a position in the read-back
    all_written: bool = False  # known to hold no poison
    cause: str | None = None  # something outside the trace that could explain a difference
    provenance: Provenance = field(default_factory=Provenance)  # of the allocation
    depends_on: int = 0  # its launches, when the bytes were asked for
    extent: int = 0  # the size of the allocation


@dataclass
class ReadBack:
    call: int  # that asked for it
    address: int  # as recorded; with the call, it tells read-backs apart
    expected: Data
    found: Bytes
    source: Source
    hidden: Mask | None = None  # bytes that something else was still writing
    pointers: AddressMap | None = None  # a stored pointer may come back translated

    def chunks(self) -> Iterator[tuple[int, Bytes, Bytes]]:
        """Each one's number, expected bytes and found bytes, with no false differences."""
        for number, chunk in enumerate(read_ahead(self.expected)):
            here = slice(number * CHUNK_BYTES, number * CHUNK_BYTES + len(chunk))
            expected, found = np.frombuffer(chunk, np.uint8), self.found[here]
            if self.hidden is not None:
                found = np.where(self.hidden[here], expected, found)
            if self.pointers and (live := self.pointers.translated(expected)) is not expected:
                whole = len(chunk) // 8 * 8
                moved = (found[:whole].view("u8") == live[:whole].view("u8")).repeat(8)
                found = np.where(np.pad(moved, (0, len(chunk) - whole)), expected, found)
            yield number, expected, found

    def unwritten(self, expected: Bytes, found: Bytes) -> Mask:
        """Poison that differs from the recording, where no kernel could have written."""
        may_be = self.source.writer is None and not self.source.all_written
        return np.asarray((found == POISON) & (found != expected) & may_be)

    def departs(self, expected: Bytes, found: Bytes, tolerance: Tolerance) -> bool:
        """Whether what was written in a chunk differs by more than the tolerance."""
        written = np.where(self.unwritten(expected, found), expected, found)
        dtype = None if tolerance.is_exact else tolerance.dtype or self.source.dtype()
        return bool(differing(expected, written, dtype, tolerance).any())

    def untouched(self, first: Bytes, second: Bytes) -> Mask:
        """Bytes that kept each replay's own poison, and so were never written."""
        poisoned = (first == POISON) & (second == SECOND_POISON)
        return np.asarray(poisoned & (not self.source.all_written))


class AllJudged(BaseException):
    """Ends the second replay."""


class ReadBacks:
    def __init__(
        self,
        tolerance: Tolerance,
        scratch: Path,
        suspects: Suspects,
        findings: Findings,
        heartbeat: memoryview,
    ) -> None:
        self._tolerance, self._scratch, self._waiting = tolerance, scratch, dict(suspects)
        self._findings, self._heartbeat = findings, heartbeat
        self.watchers: list[Callable[[ReadBack], None]] = []

    def check(self, read_back: ReadBack) -> None:
        for watch in self.watchers:
            watch(read_back)
        self._check(read_back)

    def _check(self, read_back: ReadBack) -> None:
        raise NotImplementedError

    def _kept(self, read_back: ReadBack, chunk: int) -> Path:
        return self._scratch / f"{read_back.call}-{read_back.address:x}-{chunk}"


class FirstPass(ReadBacks):
    _suspects = _kept_bytes = 0

    def _check(self, read_back: ReadBack) -> None:
        compared = len(read_back.found)
        if read_back.hidden is not None:
            compared -= int(np.count_nonzero(read_back.hidden))
        differs, kept = False, []
        for number, expected, found in read_back.chunks():
            if expected.tobytes() == found.tobytes():
                continue
            unwritten = int(np.count_nonzero(read_back.unwritten(expected, found)))
            # Where nothing was written, the recording's garbage may equal the poison by chance.
            compared -= len(found) if unwritten and (found == POISON).all() else unwritten
            if read_back.departs(expected, found, self._tolerance):
                differs = True
                if self._may_keep_more:
                    self._kept(read_back, number).write_bytes(found.tobytes())
                    self._kept_bytes += len(found)
                    kept.append(number)
        self._heartbeat[CHECKS] += compared > 0
        self._heartbeat[BYTES_CHECKED] += compared
        if differs:
            self._suspect(read_back, tuple(kept))

    @property
    def _may_keep_more(self) -> bool:
        has_room = self._suspects < _MOST_SUSPECTS and self._kept_bytes < _MOST_KEPT_BYTES
        return has_room and self._findings.first_gap is None

    def _suspect(self, read_back: ReadBack, kept: tuple[int, ...]) -> None:
        call, name, gap = read_back.call, read_back.source.name, self._findings.first_gap
        if gap is not None:
            self._findings.skip(call, DiffersAfterGap(name=name, gap=gap))
            return
        if kept:
            self._suspects += 1
            self._findings.send(Suspect(call, read_back.address, kept))
        if not self._may_keep_more:
            reason = Differs(name=name, detail="too, but too much differs to examine it all")
            self._findings.skip(call, reason, taints=False)


class ConfirmationPass(ReadBacks):
    def _check(self, read_back: ReadBack) -> None:
        suspect = self._waiting.pop((read_back.call, read_back.address), None)
        if suspect is None:
            return
        if finding := self._judge(read_back, set(suspect.chunks)):
            self._findings.send(finding)
        self._findings.send(Judged(suspect))
        if not self._waiting:
            raise AllJudged

    def _judge(self, read_back: ReadBack, chunks: set[int]) -> Mismatch | Skipped | None:
        dtype = self._tolerance.dtype or read_back.source.dtype()
        wrong, unsteady, unwritten = Difference(dtype), Difference(dtype), Difference(None)
        for number, expected, second in read_back.chunks():
            if number in chunks:
                start = number * CHUNK_BYTES
                first = np.fromfile(self._kept(read_back, number), np.uint8)
                untouched = read_back.untouched(first, second)
                unwritten.add(start, expected, np.where(untouched, ~expected, expected), _EXACT)
                first, second = (np.where(untouched, expected, each) for each in (first, second))
                wrong.add(start, expected, first, self._tolerance)
                unsteady.add(start, first, second, self._tolerance)

        call, size, source = read_back.call, len(read_back.found), read_back.source
        writer = f"; last written by {source.writer}" if source.writer else ""
        cause = f". Likely cause: {source.cause}" if source.cause else ""
        if unsteady.count:
            detail = unsteady.text(size, source.place, ("first", "then"))
            return Skipped.of(call, NonDeterministic(name=source.name, detail=detail + writer))
        if wrong.count:
            detail = wrong.text(size, source.place) + writer
            if dtype or self._tolerance.is_exact:
                return Mismatch.of(call, Differs(name=source.name, detail=detail, advice=cause))
            advice = ". To apply the tolerance, name its type with --dtype"
            return Skipped.of(call, Differs(name=source.name, detail=detail, advice=advice))
        if unwritten.first and source.writer:
            advice = (
                f", and the rest matches. The trace cannot tell whether {source.writer} wrote "
                f"them in the recording{cause}"
            )
            place = source.place(unwritten.first.position)
            return Skipped.of(
                call,
                Unwritten(
                    name=source.name, count=unwritten.count, size=size, place=place, advice=advice
                ),
            )
        return None
