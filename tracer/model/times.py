"""Finds the calls whose commands a `times` note has timed."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from offtrace.tracer.api.notes import TIMES
from offtrace.tracer.model.effects import Runs
from offtrace.tracer.model.memory import Device
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.reader import Trace

_MOST_TIES = 8  # calls that began in the same nanosecond


def runs_in(
    trace: Trace, batch: Batch, api: str, device_of: Callable[[int], Device]
) -> Iterator[Runs]:
    noted = defaultdict(list)
    for process, note in batch.notes(TIMES):
        noted[process, note["queue"], note["device"]].append(bytes(note["rows"]))
    if not noted:
        return
    is_ours = np.array([each == api for each in trace.table.apis])
    block_starts = np.array([place.start_ns for place in trace.index.blocks])
    for (process, queue, device), parts in noted.items():
        rows = np.frombuffer(b"".join(parts), "<i8").reshape(-1, 4)
        blocks = np.searchsorted(block_starts, rows[:, 1], "right") - 1
        for number in np.flatnonzero(np.bincount(blocks[blocks >= 0])).tolist():
            tid, called, delay, duration = rows[blocks == number].T
            earlier = batch if number == batch.number else Batch(trace, number)
            positions = _positions(earlier, process, tid, called)
            found, calls = positions >= 0, earlier.columns
            found[found] = is_ours[calls.function[positions[found]]]
            positions = positions[found]
            if len(positions):
                yield Runs(
                    trace.object_name(queue) if queue else "default stream",
                    device_of(device), "device",
                    calls.id[positions], calls.function[positions], calls.label[positions],
                    (called + delay)[found], duration[found],
                )  # fmt: skip


def _positions(batch: Batch, process: int, tid: Column, called: Column) -> Column:
    """-1 for a call that is not in the trace."""
    calls = batch.columns
    positions = np.full(len(called), -1)
    first = np.searchsorted(calls.start_ns, called)
    for tie in range(_MOST_TIES):
        rows = np.flatnonzero((positions < 0) & (first + tie < len(calls.id)))
        if not len(rows):
            break
        at = first[rows] + tie
        hit = (calls.start_ns[at] == called[rows]) & (calls.tid[at] == tid[rows])
        hit &= calls.process[at] == process
        positions[rows[hit]] = at[hit]
    return positions
