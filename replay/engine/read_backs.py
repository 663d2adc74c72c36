"""Checks what came back to the host.

A difference may be a wrong result, bytes that nobody wrote, rounding or a race. To tell which, a
confirmation pass replays the process again, with another poison in its unwritten memory.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import xxhash
import zstandard

from offtrace.replay.engine.addresses import AddressMap
from offtrace.replay.engine.compare import Difference, differing
from offtrace.replay.engine.conditions import Conditions
from offtrace.replay.engine.findings import Findings
from offtrace.replay.engine.heartbeat import BYTES_CHECKED, BYTES_NOT_COMPARED, CHECKS, RESULTS
from offtrace.replay.engine.judging import Judge
from offtrace.replay.engine.kinds import (
    Accumulated,
    Differs,
    DiffersAfterGap,
    NotCompared,
    Uncaptured,
    Unwritten,
)
from offtrace.replay.engine.messages import Judged, Suspect, Suspects
from offtrace.replay.engine.pixels import Places
from offtrace.replay.engine.provenance import NO_LAUNCHES, Launches, Provenance
from offtrace.replay.engine.read_ahead import read_ahead
from offtrace.replay.engine.region import Bytes, Mask
from offtrace.replay.engine.report import Mismatch, Skipped
from offtrace.replay.engine.settings import POISON, SECOND_POISON, Settings, Tolerance
from offtrace.tracer.trace.data import CHUNK_BYTES, Data

_MOST_SUSPECTS = 1000
_MOST_SAVED_BYTES = 1 << 30


@dataclass(frozen=True)
class Source:
    """Where the bytes of a read-back come from."""

    name: str  # such as "buffer#2"
    writer: str | None = None  # the last kernel that could write them, if any could
    dtype: Callable[[], str | None] = lambda: None  # asked only if they differ
    place: Callable[[int], str] = "offset {}".format  # names a position in the read-back
    all_written: bool = False  # known to hold no poison
    cause: str | None = None  # an input that the trace may lack, which could explain a difference
    provenance: Provenance = field(default_factory=Provenance)  # of the allocation
    depends_on: Launches = NO_LAUNCHES  # its launches, when the bytes were asked for
    extent: int = 0  # the size of the allocation
    has_inputs: bool = False  # its writer is known to have had the recorded ones
    is_uncaptured: bool = False  # `cause` is likely enough to rule out a mismatch on any set-up
    grid: Places | None = None  # if the bytes are an image's or a Fortran array's


@dataclass
class ReadBack:
    call: int  # that asked for it
    address: int  # as recorded; with the call, it tells read-backs apart
    expected: Data
    found: Bytes
    source: Source
    hidden: Mask | None = None  # bytes that something else was still writing
    pointers: AddressMap | None = None  # a stored pointer may come back translated
    poisons: tuple[int, int] = POISON, SECOND_POISON  # the run's; `ReadBacks.check` sets them

    def chunks(self) -> Iterator[tuple[int, Bytes, Bytes]]:
        """Each one's number, expected bytes and found bytes, with no false differences."""
        for number, chunk in enumerate(read_ahead(self.expected)):
            here = slice(number * CHUNK_BYTES, number * CHUNK_BYTES + len(chunk))
            expected, found = np.frombuffer(chunk, np.uint8), self.found[here]
            if self.pointers and (live := self.pointers.translated(expected)) is not expected:
                whole = len(chunk) // 8 * 8
                moved = (found[:whole].view("u8") == live[:whole].view("u8")).repeat(8)
                found = np.where(np.pad(moved, (0, len(chunk) - whole)), expected, found)
            if self.hidden is not None:
                found = np.where(self.hidden[here], expected, found)
            yield number, expected, found

    def unwritten(self, expected: Bytes, found: Bytes) -> Mask:
        """Poison that differs from the recording, where no kernel could have written."""
        may_be = self.source.writer is None and not self.source.all_written
        return np.asarray((found == self.poisons[0]) & (found != expected) & may_be)

    def departs(self, expected: Bytes, found: Bytes, tolerance: Tolerance) -> bool:
        """Whether what was written in a chunk differs by more than the tolerance."""
        written = np.where(self.unwritten(expected, found), expected, found)
        dtype = None if tolerance.is_exact else tolerance.dtype or self.source.dtype()
        return bool(differing(expected, written, dtype, tolerance).any())

    def untouched(self, first: Bytes, second: Bytes) -> Mask:
        """Bytes that kept each replay's own poison, and so were never written."""
        poisoned = (first == self.poisons[0]) & (second == self.poisons[1])
        return np.asarray(poisoned & (not self.source.all_written))


class AllJudged(BaseException):
    """Ends the confirmation pass."""


class ReadBacks:
    def __init__(
        self,
        settings: Settings,
        conditions: Conditions,
        scratch: Path,
        suspects: Suspects,
        findings: Findings,
        heartbeat: memoryview,
    ) -> None:
        self._tolerance, self._poisons = settings.tolerance, settings.poisons
        self._conditions, self._findings, self._heartbeat = conditions, findings, heartbeat
        self._scratch = scratch  # both passes share it
        self._waiting = dict(suspects)
        self.watchers: list[Callable[[ReadBack], None]] = []

    def check(self, read_back: ReadBack) -> None:
        read_back.poisons = self._poisons
        for watch in self.watchers:
            watch(read_back)
        self._check(read_back)

    def _check(self, read_back: ReadBack) -> None:
        raise NotImplementedError

    def must_see(self, name: str) -> bool:
        """Whether this memory's next read-back matters here, even if it is as recorded."""
        return True

    def matched(self, name: str, writer: str) -> None:
        """A native run compared a read-back of this memory, found it equal and counted it."""

    def _saved_chunk(self, read_back: ReadBack, chunk: int) -> Path:
        return self._scratch / f"{read_back.call}-{read_back.address:x}-{chunk}"

    def _written_mark(self, source: Source) -> Path:
        """It exists if another read-back showed that the kernel wrote some of this memory."""
        return self._scratch / xxhash.xxh3_64_hexdigest(
            ascii((source.name, source.writer)).encode()
        )


class FirstPass(ReadBacks):
    _suspects = _saved_bytes = 0

    @cached_property
    def _last_writers(self) -> dict[str, tuple[str, bool]]:
        """By the memory's name: its last writer, and whether its last read-back was blank."""
        return {}

    def must_see(self, name: str) -> bool:
        return name in self._last_writers and self._last_writers[name][1]

    def matched(self, name: str, writer: str) -> None:
        self._last_writers[name] = writer, False

    def _check(self, read_back: ReadBack) -> None:
        source, poison, beats = read_back.source, self._poisons[0], self._heartbeat
        compared = size = len(read_back.found)
        if read_back.hidden is not None:
            compared -= int(np.count_nonzero(read_back.hidden))
        differs, is_wrong, saved, blank = False, False, [], 0
        for number, expected, found in read_back.chunks():
            if expected.tobytes() == found.tobytes():
                continue
            is_poison = found == poison
            blank += len(found) * is_poison.all()
            unwritten = int(np.count_nonzero(read_back.unwritten(expected, found)))
            # Where nothing was written, the recording's garbage may equal the poison by chance.
            compared -= len(found) if unwritten and is_poison.all() else unwritten
            if read_back.departs(expected, found, self._tolerance):
                differs = True
                is_wrong = is_wrong or bool(((found != expected) & ~is_poison).any())
                if self._has_room:  # what matches becomes zeros, and so takes no room
                    packed = zstandard.compress((found ^ expected).tobytes(), 1)
                    self._saved_bytes += self._saved_chunk(read_back, number).write_bytes(packed)
                    saved.append(number)
        beats[CHECKS] += compared > 0
        beats[BYTES_CHECKED] += compared
        beats[BYTES_NOT_COMPARED] += size - compared
        if source.writer and compared:
            beats[RESULTS] += 1
            if self._last_writers.get(source.name) == (source.writer, blank != size):
                self._written_mark(source).touch()
            self._last_writers[source.name] = source.writer, blank == size
        if differs:
            self._suspects += is_wrong  # a correct program may have any number of the others
            self._suspect(read_back, tuple(saved), is_wrong)

    @property
    def _has_room(self) -> bool:
        has_room = self._suspects < _MOST_SUSPECTS and self._saved_bytes < _MOST_SAVED_BYTES
        return has_room and self._findings.first_gap is None

    def _suspect(self, read_back: ReadBack, saved: tuple[int, ...], is_wrong: bool) -> None:
        call, name, gap = read_back.call, read_back.source.name, self._findings.first_gap
        if gap is not None:
            self._findings.skip(call, DiffersAfterGap(name=name, gap=gap))
            return
        if saved:
            self._findings.send(Suspect(call, read_back.address, saved, is_wrong))
        if not self._has_room:
            too_much = NotCompared(what=name, why="too much differs to examine it all")
            self._findings.skip(call, too_much, taints=False)


class ConfirmationPass(ReadBacks):
    def _check(self, read_back: ReadBack) -> None:
        suspect = self._waiting.pop((read_back.call, read_back.address), None)
        if suspect is None:
            return
        source, size = read_back.source, len(read_back.found)
        change = self._conditions.changed_set_up
        sums = (source.depends_on.bits() & self._conditions.unordered_launches).bit_count()
        dtype = self._tolerance.dtype or source.dtype()
        judge = Judge(dtype, self._tolerance, is_unordered=sums > 0, scale=0 if change else 1)
        unwritten = Difference(None)
        for start, expected, first, second in self._both_passes(read_back, set(suspect.chunks)):
            untouched = read_back.untouched(first, second)
            unwritten.add(start, np.zeros_like(first), untouched.view(np.uint8), Tolerance())
            judge.add(start, *(np.where(untouched, 0, each) for each in (expected, first, second)))
        writer = f"; last written by {source.writer}" if source.writer else ""
        finding = judge.finding(source.name, size, source.place, writer)
        if type(finding) is Differs:
            self._report_difference(read_back, finding, change, sums)
        elif finding := finding or self._unexplained(unwritten, read_back, change):
            self._findings.report(Skipped.of(read_back.call, finding))
        miscounted = unwritten.count if source.writer else 0
        self._findings.send(Judged(suspect, miscounted, miscounted == size))
        if not self._waiting:
            raise AllJudged

    def _both_passes(
        self, read_back: ReadBack, chunks: set[int]
    ) -> Iterator[tuple[int, Bytes, Bytes, Bytes]]:
        for number, expected, second in read_back.chunks():
            if number in chunks:
                flips = zstandard.decompress(self._saved_chunk(read_back, number).read_bytes())
                yield number * CHUNK_BYTES, expected, np.frombuffer(flips, "u1") ^ expected, second

    def _report_difference(
        self, read_back: ReadBack, differs: Differs, change: str | None, sums: int
    ) -> None:
        """With nothing changed, any other explanation is likelier than a faulty device."""
        source, is_excused = read_back.source, not change
        may_lack_input = source.writer and not source.has_inputs
        if cause := source.cause or (may_lack_input and self._conditions.hidden_input):
            differs = Uncaptured(name=differs.name, detail=differs.detail, cause=cause)
            is_excused |= source.is_uncaptured
        elif is_excused := is_excused and sums > 1:
            differs = Accumulated(name=differs.name, detail=differs.detail)
        self._findings.report((Skipped if is_excused else Mismatch).of(read_back.call, differs))

    def _unexplained(
        self, unwritten: Difference, read_back: ReadBack, change: str | None
    ) -> Unwritten | None:
        """On the recorded set-up, a kernel leaves out the same bytes as it did then."""
        source, size = read_back.source, len(read_back.found)
        if not (unwritten.first and source.writer):
            return None
        if change:
            why = f"{change} is not as recorded"
        elif (
            unwritten.count == size
            and not self._written_mark(source).exists()
            and self._conditions.is_asked_by_program(read_back.call)
        ):
            why = "here it wrote nothing"
        elif source.is_uncaptured:
            why = f"{source.cause}"
        else:
            return None
        place = source.place(unwritten.first.position)
        return Unwritten(
            name=source.name, count=unwritten.count, size=size, place=place, writer=source.writer,
            why=why,
        )  # fmt: skip
