"""All that the browser learns from one quick pass over a trace."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from offtrace.tracer.analysis.call_tree import CallTree, Node
from offtrace.tracer.analysis.cuda import CudaDetails
from offtrace.tracer.analysis.details import Details
from offtrace.tracer.analysis.omp.details import OmpDetails
from offtrace.tracer.analysis.opencl import OpenCLDetails
from offtrace.tracer.analysis.stats import Totals
from offtrace.tracer.analysis.survey import Survey
from offtrace.tracer.analysis.timeline import Timeline
from offtrace.tracer.model.api_model import ApiModel
from offtrace.tracer.model.cuda import CudaModel
from offtrace.tracer.model.memory import Memory
from offtrace.tracer.model.model import Detail
from offtrace.tracer.model.omp.model import OmpModel
from offtrace.tracer.model.opencl.model import OpenCLModel
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.batch import batches
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.columns import Growing
from offtrace.tracer.trace.reader import Trace


@dataclass(slots=True)
class BlockHistory:
    """Of memory without a handle."""

    memory: Memory
    number: int
    made: int
    freed: int | None = None  # the last time
    allocations: int = 0


class BrowserIndex:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.calls = trace, len(trace)
        self._survey, self.timeline = Survey(trace, Detail.OBJECTS), Timeline(trace)
        self._details = {api: details_of(api) for api in self._survey.model.apis.values()}
        self.blocks: dict[str, BlockHistory] = {}
        self._changes = Growing(np.int32), Growing(np.int32)  # call; block, or its complement
        self.first_memory = ""
        self.call_tree = Node()
        self.stats = Totals().stats()

    def run(self) -> Steps[None]:
        tree = CallTree(self.trace)
        for batch in batches(self.trace):
            tree.advance(batch)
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
        self.stats, self.call_tree = totals.stats(), tree.root()

    def _change(self, call: Call, memory: Memory) -> int:
        block = self.blocks.setdefault(memory.name, BlockHistory(memory, len(self.blocks), call.id))
        if block.allocations and block.freed is None:
            block.freed = call.id
            return ~block.number
        block.allocations, block.freed = block.allocations + 1, None
        return block.number

    def details(self, call: Call) -> Details:
        return self._details[self._survey.model.api_of(call.function)]

    def blocks_during(self, call: int) -> Iterator[Memory]:
        """The memory without a handle that was on a device while this call ran."""
        calls, changes = (column.values for column in self._changes)
        made = changes[(changes >= 0) & (calls <= call)]
        freed = ~changes[(changes < 0) & (calls < call)]
        count = len(self.blocks)
        live = np.bincount(made, minlength=count) > np.bincount(freed, minlength=count)
        return (block.memory for block in self.blocks.values() if live[block.number])


def details_of(api: ApiModel) -> Details:
    if isinstance(api, OpenCLModel):
        return OpenCLDetails(api)
    if isinstance(api, CudaModel):
        return CudaDetails(api.trace)
    return OmpDetails(api.trace) if isinstance(api, OmpModel) else Details()
