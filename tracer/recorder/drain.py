"""Moves records from all rings into one order in the file, with no Python work per call."""

import itertools
import time
from collections.abc import Callable, Sequence

import numpy as np

from offtrace.tracer.agent import layout
from offtrace.tracer.recorder.ring import Batch, Ring
from offtrace.tracer.recorder.shared_memory import SharedMemory
from offtrace.tracer.recorder.size_limit import SizeLimit
from offtrace.tracer.recorder.stacks import StackNamer
from offtrace.tracer.trace.columns import Column, Columns
from offtrace.tracer.trace.limits import BLOCK_RECORDS
from offtrace.tracer.trace.writer import Writer

_LEAST_SHARE, _LARGEST_SHARE = 1 << 11, 1 << 16  # of a block's records, for one thread
_FLUSH_SECONDS = 0.2  # the most that a killed recorder loses, or a live view lags


class Drain:
    def __init__(
        self, memory: SharedMemory, writer: Writer, stacks: StackNamer, max_size: int | None
    ) -> None:
        self._memory, self._writer, self._stacks = memory, writer, stacks
        self._limit = SizeLimit(writer, max_size)
        self.is_full = False
        self._rings: dict[int, Ring] = {}
        self._thread_numbers = itertools.count()

    def run(self, finished: Callable[[], bool], pace: float = _FLUSH_SECONDS) -> None:
        """Drains until `finished`, and then all that had been published by then."""
        due = time.monotonic() + pace
        while not finished():
            rings = self._open_rings()
            for ring in rings:
                if not ring.store_bulk(self._limit):
                    self._write_backlog()
                    self.is_full = True
                    return
                ring.relieve_payload()
            crowded = len(rings) > layout.RING_COUNT // 2
            if any(ring.is_filling for ring in rings):
                self._write_block()
                continue
            if crowded or time.monotonic() >= due:
                self._write_backlog()
                due = time.monotonic() + pace
            self._memory.wait_for_doorbell(max(0, due - time.monotonic()))
        self._write_backlog()

    def running_pids(self) -> set[int]:
        self._open_rings()
        ended = self._memory.thread_has_ended
        return {ring.thread.pid for index, ring in self._rings.items() if not ended(index)}

    def _open_rings(self) -> list[Ring]:
        session = self._memory.session
        for index in range(session.rings_used):
            if index not in self._rings and session.ring_states[index] == layout.RING_OPEN:
                number = next(self._thread_numbers)
                self._rings[index] = Ring(self._memory.ring(index), number, self._stacks)
        return list(self._rings.values())

    def write_stacks(self) -> None:
        if fact := self._stacks.take_fact():
            self._limit.add_fact(fact)

    def _write_backlog(self) -> None:
        self.write_stacks()
        goals = [(ring.control, ring.control.heads_written) for ring in self._open_rings()]
        while not self.is_full and any(control.heads_read < goal for control, goal in goals):
            self._write_block()
        self._writer.flush()
        for index, ring in list(self._rings.items()):
            if self._memory.thread_has_ended(index) and not ring.backlog:
                del self._rings[index]
                self._memory.free_ring(index)

    def _write_block(self) -> None:
        """Writes the records up to a cut-off time, so that none comes before its cause.

        The cut-off is the time of a record already seen. Whatever caused a record that old was
        published before the second read of the rings, which therefore has it.
        """
        busy = [ring for ring in self._open_rings() if ring.backlog]
        if not busy:
            return
        share = min(max(_LEAST_SHARE, BLOCK_RECORDS // len(busy)), _LARGEST_SHARE)
        moment = max(ring.published(share)["time"][-1] for ring in busy)
        seen = []
        for ring in self._open_rings():
            backlog, heads = ring.backlog, ring.published(share)
            if len(heads):
                seen.append((ring, heads, _never_decreasing(heads["time"])))
            if len(heads) < backlog:
                moment = min(moment, seen[-1][2][-1])
        moment = max(moment, min(times[0] for _, _, times in seen))
        for ring, heads, times in seen:
            ring.store_bulk(self._limit)
            if (fitting := ring.fitting(heads, self._limit.room / len(seen))) < len(heads):
                moment = min(moment, times[fitting] - 1)
        taken = [
            (ring, ring.take(heads[:count]), times[:count])
            for ring, heads, times in seen
            if (count := np.searchsorted(times, moment, "right"))
        ]
        if not taken:
            self.is_full = True
            return
        rings, batches, taken_times = zip(*taken, strict=True)
        columns = _merged(batches, taken_times)
        for ring, batch in zip(rings, batches, strict=True):
            ring.release(batch)
        self._writer.add_block(
            columns,
            [batch.thread for batch in batches],
            b"".join(batch.payload for batch in batches),
            {number: blob for batch in batches for number, blob in batch.blobs.items()},
        )


def _never_decreasing(times: Column) -> Column:
    """Keeps a thread's order even if it moved to a core whose counter is slightly behind."""
    return np.maximum.accumulate(times)


def _merged(batches: Sequence[Batch], times: Sequence[Column]) -> Columns:
    copied = {
        name: np.concatenate([batch.heads[name] for batch in batches])
        for name in ("lag", "value", "function", "flags", "depth")
    }
    columns = Columns(
        time=np.concatenate(times),
        thread=np.concatenate([np.full(len(b.heads), n, np.uint16) for n, b in enumerate(batches)]),
        size=np.concatenate([batch.sizes for batch in batches]),
        **copied,
    )
    return columns.take(np.argsort(columns.time, kind="stable")) if len(batches) > 1 else columns
