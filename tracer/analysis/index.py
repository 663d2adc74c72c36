"""All that the browser learns from one quick pass over a trace."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from offtrace.tracer.analysis.stats import Totals
from offtrace.tracer.analysis.survey import Survey
from offtrace.tracer.analysis.tally import Growing
from offtrace.tracer.analysis.timeline import Timeline
from offtrace.tracer.analysis.work import Follower, Memory, Steps
from offtrace.tracer.trace.batch import batches
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace


@dataclass(slots=True)
class Block:
    """Memory without a handle."""

    memory: Memory
    number: int
    made: int
    freed: int | None = None  # the last time
    allocations: int = 0


class Study:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.calls = trace, len(trace)
        self._survey, self.timeline = Survey(trace), Timeline(trace)
        self._apis = {
            f.name: api for f, api in zip(trace.table.functions, trace.table.apis, strict=True)
        }
        self.blocks: dict[str, Block] = {}
        self._changes = Growing(np.int32), Growing(np.int32)  # call; block, or its complement
        self.first_memory = ""
        self.stats = Totals().stats()

    def run(self) -> Steps[None]:
        for batch in batches(self.trace):
            progress = self._survey.advance(batch)
            self.timeline.add(batch, progress)
            self.first_memory = self.first_memory or next(
                (m.name for _, m, _ in progress.changes), ""
            )
            changes = [(c.id, self._change(c, m)) for c, m, _ in progress.changes if not m.key]
            for column, values in zip(self._changes, np.reshape(changes, (-1, 2)).T, strict=True):
                column.extend(values)
            yield
        totals = Totals()
        totals.add(self._survey)
        self.stats = totals.stats()

    def _change(self, call: Call, memory: Memory) -> int:
        block = self.blocks.setdefault(memory.name, Block(memory, len(self.blocks), call.id))
        if block.allocations and block.freed is None:
            block.freed = call.id
            return ~block.number
        block.allocations, block.freed = block.allocations + 1, None
        return block.number

    def follower(self, call: Call) -> Follower:
        return self._survey.followers[self._apis[call.function]]

    def blocks_during(self, call: int) -> Iterator[Memory]:
        """The memory without a handle that was on a device while this call ran."""
        calls, changes = (column.values for column in self._changes)
        made = changes[(changes >= 0) & (calls <= call)]
        freed = ~changes[(changes < 0) & (calls < call)]
        count = len(self.blocks)
        live = np.bincount(made, minlength=count) > np.bincount(freed, minlength=count)
        return (block.memory for block in self.blocks.values() if live[block.number])
