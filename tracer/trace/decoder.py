"""Turns blocks of records into calls, in either of the trace's two orders."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from offtrace.tracer.api.table import Table
from offtrace.tracer.trace.block import Block
from offtrace.tracer.trace.call import BESIDE, ENTERS, RETURNS, WHOLE, Aside, Call, Note, Step
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.frames import FrameReader
from offtrace.tracer.trace.index import Index
from offtrace.tracer.trace.records import ENTRY, HAS_NOTES, INNER, KIND_MASK, RETURN, SYNTHETIC

_CACHED_BLOCKS = 4


@dataclass(frozen=True)
class CallColumns:
    """The calls that begin in one block, one row each, without their arguments."""

    id: Column
    function: Column  # index into the table's functions
    label: Column  # key of `Trace.labels`, or 0
    launch: Column  # -1 for other calls
    start_ns: Column
    duration_ns: Column  # -1 if the call never returned
    status: Column
    process: Column
    pid: Column
    tid: Column
    depth: Column
    flags: Column  # of the entry; HAS_NOTES if either record has some


# Picks calls by their columns, before any argument is decoded. Gives a mask.
Selector = Callable[[CallColumns], Column]


class Decoder:
    def __init__(
        self, reader: FrameReader, index: Index, table: Table, labels: Mapping[int, str]
    ) -> None:
        self._index, self._labels = index, labels
        self._is_launch = np.array([function.role == "launch" for function in table.functions])
        self._shapes = [(f.name, tuple(f.params), f.outputs) for f in table.functions]
        self.block = lru_cache(_CACHED_BLOCKS)(lambda number: Block(reader, index.blocks[number]))
        self.columns = lru_cache(_CACHED_BLOCKS)(self._columns)

    def _late_return(self, call: int) -> tuple[Block, int] | None:
        if call not in self._index.closed_in:
            return None
        block = self.block(self._index.closed_in[call])
        return block, block.return_rows[call]

    def _columns(self, number: int) -> CallColumns:
        block = self.block(number)
        records, entries = block.columns, block.entries
        ids = block.place.first_call + np.arange(len(entries))
        returns, starts = block.partners[entries], records.time[entries]
        durations, statuses = block.end_times[returns] - starts, records.value[returns]
        noted = records.flags[returns] & HAS_NOTES
        for position in np.flatnonzero(returns < 0):
            durations[position], statuses[position], noted[position] = -1, 0, 0
            if late := self._late_return(int(ids[position])):
                later, row = late
                durations[position] = later.end_times[row] - starts[position]
                statuses[position] = later.columns.value[row]
                noted[position] = later.columns.flags[row] & HAS_NOTES
        _, process, pid, tid = np.array(block.threads)[records.thread[entries]].T
        return CallColumns(
            id=ids,
            function=records.function[entries],
            label=records.value[entries],
            launch=block.launch_numbers(self._is_launch, self._index.rejected),
            start_ns=starts,
            duration_ns=durations,
            status=statuses,
            process=process,
            pid=pid,
            tid=tid,
            depth=records.depth[entries],
            flags=records.flags[entries] | noted,
        )

    def calls(self, number: int, chosen: Column) -> Iterator[Call]:
        """The block's calls at these positions, each with its return wherever that is."""
        block, c = self.block(number), self.columns(number)
        entries = block.entries[chosen]
        returns = block.partners[entries]
        returned = block.payloads(returns[returns >= 0])
        wanted = (c.id, c.function, c.label, c.launch, c.start_ns, c.duration_ns, c.status,
                  c.process, c.pid, c.tid, c.depth, c.flags)  # fmt: skip
        rows = zip(*(column[chosen].tolist() for column in wanted), strict=True)
        shapes, labels = self._shapes, self._labels
        for row, (values, notes), nearby in zip(
            rows, block.payloads(entries), (returns >= 0).tolist(), strict=True
        ):
            (
                id_,
                function,
                label,
                launch,
                start,
                duration,
                status,
                process,
                pid,
                tid,
                depth,
                flags,
            ) = row
            name, params, outputs = shapes[function]
            args = dict(zip(params, values))  # noqa: B905 - strict costs a tenth of the decoding
            call = Call(
                id_, name, process, pid, tid, depth, flags & SYNTHETIC != 0, flags & INNER != 0,
                start, args, labels.get(label), launch if launch >= 0 else None, notes,
            )  # fmt: skip
            if duration >= 0:
                values, call.return_notes = next(returned) if nearby else self._late_payload(id_)
                call.result, call.duration_ns, call.status = values[0], duration, status
                if outputs:
                    args.update(zip(outputs, values[1:], strict=True))
            yield call

    def _late_payload(self, call: int) -> tuple[list[Any], Sequence[Note]]:
        late = self._late_return(call)
        assert late
        return next(late[0].payloads(np.array([late[1]])))

    def steps(self, process: int | None) -> Iterator[Step]:
        waiting: dict[tuple[int, int], Call] = {}
        for number in range(len(self._index.blocks)):
            block = self.block(number)
            records = block.columns
            mine = np.array([process in (None, thread.process) for thread in block.threads])
            rows = np.flatnonzero(mine[records.thread])
            calls = self.calls(number, np.flatnonzero(mine[records.thread[block.entries]]))
            whole = np.append(block.partners[rows[:-1]] == rows[1:], False)[: len(rows)]
            kept = ~np.roll(whole, 1)
            rows, whole = rows[kept], whole[kept]
            kinds = records.flags[rows] & KIND_MASK
            for row, kind, is_whole in zip(
                rows.tolist(), kinds.tolist(), whole.tolist(), strict=True
            ):
                if is_whole:
                    yield WHOLE, next(calls)
                    continue
                thread = block.threads[records.thread[row]]
                lane = thread.number, int(records.depth[row])
                if kind == ENTRY:
                    waiting[lane] = next(calls)
                    yield ENTERS, waiting[lane]
                elif kind == RETURN:
                    yield RETURNS, waiting.pop(lane)
                else:
                    _, notes = next(block.payloads(np.array([row])))
                    next_call = block.place.first_call + int(np.searchsorted(block.entries, row))
                    yield BESIDE, Aside(thread.process, int(records.time[row]), next_call, notes)

    def notes(self) -> Iterator[Note]:
        for number in range(len(self._index.blocks)):
            block = self.block(number)
            for _, notes in block.payloads(np.flatnonzero(block.columns.flags & HAS_NOTES)):
                yield from notes
