"""Counts what each segment of a `--last` recording holds, and says which are still needed.

agent/core/segments.h says what a segment is.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from offtrace.tracer.agent import layout
from offtrace.tracer.recorder import procfs
from offtrace.tracer.recorder.last import Last
from offtrace.tracer.recorder.ring import Batch
from offtrace.tracer.trace.records import ENTRY, INNER, KIND_MASK, RETURN

_MOST_SEGMENTS_IN_A_SIZE = 4  # each costs a replay its own start-up
_FILLED_SHARE = 0.9  # of a size limit, since each part's stored bytes are only an estimate


@dataclass
class Part:
    """One process's share of a segment."""

    segment: int
    pid: int
    first_ns: int
    last_ns: int = 0
    launches: int = 0
    raw_bytes: int = 0
    stored_bytes: float = 0  # its share of what the file grew by
    is_continued: bool = False


class Segments:
    def __init__(self, last: Last, session: layout.Session, roles: Sequence[str]) -> None:
        self._last, self._session = last, session
        self._is_launch = np.array([role == "launch" for role in roles])
        self.parts: dict[int, Part] = {}  # by the number of their process
        self.shared_bytes = 0.0  # of the file, which no one part accounts for

    def add(self, batch: Batch) -> None:
        heads, process = batch.heads, batch.thread.process
        first_ns, last_ns = int(heads["time"].min()), int(heads["time"].max())
        if process not in self.parts:
            self.parts[process] = Part(batch.segment, batch.thread.pid, first_ns)
        part = self.parts[process]
        part.first_ns = min(part.first_ns, first_ns)
        part.last_ns = max(part.last_ns, last_ns)
        part.raw_bytes += batch.raw_bytes
        launches = heads[self._is_launch.take(heads["function"])]
        kinds = launches["flags"] & (KIND_MASK | INNER)
        refused = (kinds == RETURN) & (launches["value"] != 0)
        part.launches += int(np.count_nonzero(kinds == ENTRY) - np.count_nonzero(refused))
        if batch.follows in self.parts and batch.follows < process:
            self.parts[batch.follows].is_continued = True

    def of(self, segment: int) -> list[Part]:
        return [part for part in self.parts.values() if part.segment == segment]

    def recent(self) -> set[int]:
        """The numbers of the fewest newest segments that hold what was asked for."""
        by_segment: dict[int, list[Part]] = {}
        for part in self.parts.values():
            by_segment.setdefault(part.segment, []).append(part)
        numbers = sorted(by_segment, reverse=True)
        if self._last.launches:  # long stretches without any would fill the disk
            numbers[2:] = [n for n in numbers[2:] if any(p.launches for p in by_segment[n])]
        # A NaN that comes back early in a segment was made in the one before.
        least = 2 if self._last.size or self._session.stop_on & layout.STOP_ON_NAN else 1
        kept = [part for number in numbers[:least] for part in by_segment[number]]
        for count, number in enumerate(numbers[least:], least):
            if self._is_enough(kept, by_segment[number], count):
                return set(numbers[:count])
            kept += by_segment[number]
        return set(numbers)

    def _is_enough(self, kept: list[Part], older: list[Part], count: int) -> bool:
        last = self._last
        if last.size:
            size = self.shared_bytes + sum(part.stored_bytes for part in (*kept, *older))
            return size > _FILLED_SHARE * last.size or count >= _MOST_SEGMENTS_IN_A_SIZE
        if last.launches:
            return sum(part.launches for part in kept) >= last.launches
        span_ns = max(part.last_ns for part in kept) - min(part.first_ns for part in kept)
        return span_ns >= last.time_ns

    def nan_origins(self) -> set[int]:
        return set(self._session.nan_segments) - {0}

    def outdated(self, in_rings: Collection[int] | None = None) -> Iterator[int]:
        """The processes that the window does without.

        Given those that rings still write to, it spares each that may have more to come.
        """
        recent = self.recent()
        needed = recent | self.nan_origins()
        start_ns = min((p.first_ns for p in self.parts.values() if p.segment in recent), default=0)
        for process, part in self.parts.items():
            # A process whose threads would not pause is still in an older segment.
            if part.launches and not part.is_continued and part.last_ns >= start_ns:
                continue
            if part.segment not in needed and (
                in_rings is None
                or part.is_continued
                or not (process in in_rings or procfs.is_running(part.pid))
            ):
                yield process

    def forget(self, processes: Iterable[int], file_bytes: int) -> None:
        for process in processes:
            del self.parts[process]
        self.shared_bytes = max(0, file_bytes - sum(p.stored_bytes for p in self.parts.values()))
