"""One quick pass over a trace, which adds up its times and bytes."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np

from offtrace.tracer.analysis.sites import Sites
from offtrace.tracer.analysis.tally import Coverage, Tally
from offtrace.tracer.model import effects
from offtrace.tracer.model.effects import DIRECTIONS, FROM_DEVICE, TO_DEVICE, Runs, Transfer
from offtrace.tracer.model.memory import Device, Memory
from offtrace.tracer.model.model import Detail, Model
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.columns import Column, Growing
from offtrace.tracer.trace.reader import Trace


@dataclass
class Sums:
    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


@dataclass
class Flow(Sums):
    """The transfers of one direction. Not all have a time, so each time has its own bytes."""

    count: int = 0
    bytes: int = 0
    waited_ns: int = 0
    waited_bytes: int = 0
    device_ns: int = 0
    device_bytes: int = 0


@dataclass
class Usage(Sums):
    """Of a source line or a variable."""

    calls: int = 0
    launches: int = 0
    total_ns: int = 0
    allocations: int = 0
    transfers: int = 0
    bytes_to_device: int = 0
    bytes_from_device: int = 0
    unknown_calls: int = 0  # whose transfers the trace does not give


@dataclass
class Progress:
    """What one batch brought."""

    runs: list[Runs] = field(default_factory=list)
    # The call, the memory, and what its device holds afterwards.
    changes: list[tuple[Call, Memory, int]] = field(default_factory=list)
    unknown: set[int] = field(default_factory=set)  # calls whose effects are not known


class Survey:
    def __init__(self, trace: Trace, detail: Detail = Detail.TOTALS) -> None:
        self.trace = trace
        self.model = Model(trace, detail)
        self.functions = Tally(len(trace.table.functions))
        self.failures = np.zeros(len(trace.table.functions), np.int64)
        self.in_calls_ns = 0
        labels = max(trace.labels, default=0) + 1
        self.launches, self.kernel_runs = Tally(labels), Tally(labels)
        self.clocks: dict[int, str] = {}
        self.flows = {direction: Flow() for direction in DIRECTIONS}
        self.busy: dict[Device, Coverage] = defaultdict(Coverage)
        self.held: Counter[Device] = Counter()
        self.peaks: Counter[Device] = Counter()
        self.lines: dict[str, Usage] = defaultdict(Usage)
        self.variables: dict[str, Usage] = defaultdict(Usage)
        self.declarations: dict[str, str] = {}  # of Fortran arrays, as they were last mapped
        self.sites = Sites(trace)
        self._timing = bool(trace.meta.get("timing"))
        self._line: tuple[int, Usage] = -1, Usage()
        self._progress = Progress()
        # Transfers, kept until their device times come.
        self._moves: list[Column] = []
        self._single_moves: list[tuple[int, int, int]] = []
        self._moved = Growing(np.int64), Growing(np.uint8), Growing(np.int64)

    def advance(self, batch: Batch) -> Progress:
        calls, real = batch.columns, ~batch.synthetic
        self.functions.add(calls.function[real], calls.duration_ns[real])
        np.add.at(self.failures, calls.function[calls.status != 0], 1)
        self.in_calls_ns += int(calls.duration_ns[real & (calls.depth == 0)].clip(0).sum())
        launches = calls.launch >= 0
        self.launches.add(calls.label[launches], calls.duration_ns[launches])
        self.sites.advance(batch)
        progress = self._progress = Progress()
        for effect in self.model.scan(batch):
            match effect:
                case Transfer():
                    self._add_transfer(effect)
                case effects.Allocated():
                    self._allocate(*effect)
                case effects.Freed():
                    self._free(*effect)
                case effects.Located():
                    self._locate(*effect)
                case effects.Transfers():
                    self._add_transfers(*effect)
                case effects.Unknown(call):
                    progress.unknown.add(call.id)
                    self._line[1].unknown_calls += not call.synthetic
        if self._timing:
            self._keep_moves()
            for api in self.model.apis.values():
                progress.runs += api.runs(batch)
            for runs in progress.runs:
                self._add_runs(runs)
        return progress

    def _keep_moves(self) -> None:
        moves = np.concatenate([*self._moves, np.reshape(self._single_moves, (-1, 3)).T], axis=1)
        for column, values in zip(self._moved, moves[:, np.argsort(moves[0])], strict=True):
            column.extend(values)
        self._moves, self._single_moves = [], []

    def _add_runs(self, runs: Runs) -> None:
        self.busy[runs.device].add(runs.start_ns, runs.start_ns + runs.duration_ns)
        kernels = runs.label > 0
        self.kernel_runs.add(runs.label[kernels], runs.duration_ns[kernels])
        self.clocks.update(
            dict.fromkeys(np.flatnonzero(np.bincount(runs.label[kernels])).tolist(), runs.clock)
        )
        calls, directions, sizes = (column.values for column in self._moved)
        if not len(calls):
            return
        at = np.searchsorted(calls, runs.call[~kernels]).clip(max=len(calls) - 1)
        moved = calls[at] == runs.call[~kernels]
        for number, flow in enumerate(self.flows.values()):
            chosen = moved & (directions[at] == number)
            flow.device_ns += int(runs.duration_ns[~kernels][chosen].sum())
            flow.device_bytes += int(sizes[at[chosen]].sum())

    def _locate(self, call: Call, line: str) -> None:
        if not call.synthetic:
            usage = self.lines[line]
            usage.calls += 1
            usage.launches += call.launch is not None
            usage.total_ns += call.duration_ns or 0
            self._line = call.id, usage

    def _usages(self, call: Call, variable: str) -> list[Usage]:
        located = [self._line[1]] if self._line[0] == call.id else []
        return [*located, self.variables[variable]] if variable and not call.synthetic else located

    def _allocate(self, call: Call, memory: Memory) -> None:
        held = self.held[memory.device] = self.held[memory.device] + memory.size
        self.peaks[memory.device] = max(self.peaks[memory.device], held)
        self._progress.changes.append((call, memory, held))
        if memory.type_text:
            self.declarations[memory.variable] = memory.type_text
        for usage in self._usages(call, memory.variable):
            usage.allocations += 1

    def _free(self, call: Call, memory: Memory) -> None:
        self.held[memory.device] -= memory.size
        self._progress.changes.append((call, memory, self.held[memory.device]))

    def _add_transfer(self, move: Transfer) -> None:
        call, size = move.call, move.section.size
        if call.synthetic and not move.is_node:
            return
        flow = self.flows[move.direction]
        flow.count += 1
        flow.bytes += size
        self.sites.add_transfer(move.direction, call.stack_number, size)
        if move.waited_ns is not None:
            flow.waited_ns += move.waited_ns
            flow.waited_bytes += size
        if self._timing:
            self._single_moves.append((call.id, DIRECTIONS.index(move.direction), size))
        for usage in self._usages(call, move.section.memory.variable):
            usage.transfers += 1
            usage.bytes_to_device += size * (move.direction == TO_DEVICE)
            usage.bytes_from_device += size * (move.direction == FROM_DEVICE)

    def _add_transfers(self, direction: str, calls: Column, sizes: Column, waited: Column) -> None:
        flow = self.flows[direction]
        flow.count += len(calls)
        flow.bytes += int(sizes.sum())
        self.sites.add_transfers(direction, calls, sizes)
        flow.waited_ns += int(waited[waited >= 0].sum())
        flow.waited_bytes += int(sizes[waited >= 0].sum())
        if self._timing:
            directions = np.full(len(calls), DIRECTIONS.index(direction))
            self._moves.append(np.array([calls, directions, sizes]))
