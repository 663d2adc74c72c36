"""Moves records from all rings into one order in the file, with no Python work per call."""

import itertools
import time
from bisect import bisect_right
from collections.abc import Callable
from typing import TYPE_CHECKING

from offtrace.tracer.agent import layout
from offtrace.tracer.recorder.ring import Batch, Ring
from offtrace.tracer.recorder.shared_memory import SharedMemory
from offtrace.tracer.recorder.size_limit import SizeLimit
from offtrace.tracer.recorder.stacks import StackNamer
from offtrace.tracer.trace import native
from offtrace.tracer.trace.limits import BLOCK_RECORDS
from offtrace.tracer.trace.writer import Writer

if TYPE_CHECKING:
    from offtrace.tracer.recorder.rolling import RollingFile

_LEAST_SHARE, _LARGEST_SHARE = 1 << 11, 1 << 16  # of a block's records, for one thread
_FLUSH_SECONDS = 0.2  # the most that a killed recorder loses, or a live view lags


class Drain:
    def __init__(
        self,
        memory: SharedMemory,
        writer: Writer,
        stacks: StackNamer,
        max_size: int | None,
        rolling: "RollingFile | None",
    ) -> None:
        self._memory, self._stacks, self.rolling = memory, stacks, rolling
        self.writer = writer  # a rolling file replaces it from time to time
        self._limit = SizeLimit(writer, max_size)
        self.is_full = False
        self._rings: dict[int, Ring] = {}
        self._thread_numbers = itertools.count()

    def run(self, finished: Callable[[], bool], pace: float = _FLUSH_SECONDS) -> None:
        """Drains until `finished`, and then all that had been published by then."""
        due = time.monotonic() + pace
        while not finished():
            rings = self._open_rings()
            if self.rolling:
                self._write_to(self.rolling.shrink(self.writer, rings))
            for ring in rings:
                if not ring.store_bulk(self._limit):
                    self._write_backlog()
                    self.writer.flush()
                    self.is_full = True
                    return
                ring.relieve_payload()
            crowded = len(rings) > layout.RING_COUNT // 2
            if any(ring.is_filling for ring in rings):
                self._write_block()
                continue
            if crowded or time.monotonic() >= due:
                # Only older blocks are awaited: a new one waits for its data, and rings would fill.
                self.writer.flush()
                self._write_backlog()
                due = time.monotonic() + pace
                if self.rolling:
                    self.writer.flush()
                    self._write_to(self.rolling.shrink(self.writer, self._open_rings()))
            self._memory.wait_for_doorbell(max(0, due - time.monotonic()))
        self._write_backlog()
        self.writer.flush()

    def keep_only_window(self) -> None:
        if self.rolling:
            self._write_to(self.rolling.finish(self.writer))

    def close(self) -> None:
        if self.rolling:
            self.rolling.close()
        self.writer.close()

    def _write_to(self, writer: Writer) -> None:
        if writer is not self.writer:
            self.writer, self._limit = writer, SizeLimit(writer, None)

    def running_pids(self) -> set[int]:
        self._open_rings()
        ended = self._memory.thread_has_ended
        return {ring.thread.pid for index, ring in self._rings.items() if not ended(index)}

    def _open_rings(self) -> list[Ring]:
        session = self._memory.session
        for index in range(session.rings_used):
            if index not in self._rings and session.ring_states[index] == layout.RING_OPEN:
                self._rings[index] = Ring(self._memory, index, self._thread_numbers, self._stacks)
        return list(self._rings.values())

    def write_stacks(self) -> None:
        if fact := self._stacks.take_fact():
            self._limit.add_fact(fact)

    def _write_backlog(self) -> None:
        self.write_stacks()
        goals = [(ring, ring.control.heads_written) for ring in self._open_rings()]
        while not self.is_full and any(ring.heads_taken < goal for ring, goal in goals):
            self._write_block()
        for index, ring in list(self._rings.items()):
            if self._memory.thread_has_ended(index) and not ring.backlog:
                self.writer.flush()  # a worker may still be reading the ring
                del self._rings[index]
                self._memory.free_ring(index)

    def _write_block(self) -> None:
        """Writes the records up to a cut-off time, so that none comes before its cause.

        The cut-off is the time of a record already seen. Whatever caused a record that old was
        published before the second read of the rings, which therefore has it.
        """
        busy = [ring for ring in self._open_rings() if ring.backlog]
        if not busy:
            self.writer.flush()  # a long record can be relieved once those before it are released
            return
        share = min(max(_LEAST_SHARE, BLOCK_RECORDS // len(busy)), _LARGEST_SHARE)
        moment = max(ring.published(share)["time"][-1] for ring in busy)
        seen = []
        for ring in self._open_rings():
            backlog, heads = ring.backlog, ring.published(share)
            if len(heads):
                seen.append((ring, heads, heads["time"]))
            if len(heads) < backlog:
                moment = min(moment, seen[-1][2][-1])
        moment = max(moment, min(times[0] for _, _, times in seen))
        fitting = []
        for ring, heads, times in seen:
            ring.store_bulk(self._limit)
            fitting.append(ring.fitting(heads, self._limit.room / len(seen)))
            if fitting[-1] < len(heads):
                moment = min(moment, times[fitting[-1]] - 1)
        taken = {
            ring: ring.take(heads[:count], has_marks=bool(self.rolling))
            for (ring, heads, times), most in zip(seen, fitting, strict=True)
            if (count := bisect_right(times, moment, hi=most))
        }
        self.is_full |= not taken
        self._add_block([*itertools.chain(*taken.values())], [ring.releaser() for ring in taken])

    def _add_block(self, batches: list[Batch], releasers: list[Callable[[], None]]) -> None:
        def release() -> None:
            for each in releasers:
                each()

        if self.rolling:
            # A thread that returns to an older segment has two batches, whose payloads must adjoin.
            batches = sorted(self.rolling.admit(batches), key=lambda batch: batch.thread.number)
        if not batches:
            self.writer.flush()
            release()
            return
        threads = {thread: n for n, thread in enumerate(dict.fromkeys(b.thread for b in batches))}
        lanes = [native.Lane(b.heads, b.payload_start, threads[b.thread]) for b in batches]
        pieces = [piece for batch in batches for piece in batch.payload]
        self.writer.add_block_later(
            lambda: (native.merged(lanes), native.joined(pieces)),
            (sum(len(batch.heads) for batch in batches), sum(map(len, pieces))),
            list(threads),
            {number: blob for batch in batches for number, blob in batch.blobs.items()},
            release,
        )
        if self.rolling:
            self.rolling.count_stored(batches, self.writer)
