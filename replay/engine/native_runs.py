"""Finds the runs of plain calls in each block, and has them issued natively in their turn."""

import sys
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from offtrace.replay.engine.heartbeat import CALLS, CURRENT_CALL
from offtrace.replay.engine.prepared_calls import Encoded, PreparedBlock, PreparedRun, progress_in
from offtrace.tracer.trace.block import Block
from offtrace.tracer.trace.call import WHOLE, Annotation, Call, Step
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.decoder import CallColumns, Skip
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.records import ENTRY, HAS_NOTES, INNER, RETURN

# Below these, Python is quicker than the preparation.
_SHORTEST_RUN, _FEWEST_CALLS = 4, 256


class NativeRuns(ABC):
    """A backend says which functions qualify, and keeps its own state in step."""

    def __init__(self, trace: Trace, heartbeat: memoryview, addresses: Mapping[str, int]) -> None:
        self._trace, self._heartbeat, self._addresses = trace, heartbeat, addresses
        self._progress = progress_in(heartbeat)
        self._qualifies = np.array([each.name in addresses for each in trace.table.functions])
        self._waiting: deque[tuple[PreparedRun, Any]] = deque()
        self._next_call = sys.maxsize

    @abstractmethod
    def summaries(self, block: PreparedBlock, runs: list[PreparedRun]) -> list[Any]:
        """For each run, what `begin` needs to know of it."""

    @abstractmethod
    def begin(self, block: PreparedBlock, run: PreparedRun, summary: Any) -> bool:
        """Fills the run's slots. False if its calls must be replayed one by one after all."""

    @abstractmethod
    def end(self, block: PreparedBlock, before_call: int) -> None:
        """The run's calls with lower ids have succeeded."""

    @abstractmethod
    def failed(self, call: Call, status: int) -> None: ...

    def steps(self, process: int, idle: Skip | None) -> Iterator[Step]:
        """The steps that are left for Python. Each comes once the runs before it are issued."""

        def skip(calls: CallColumns, allowed: Column) -> Column:
            passed = idle(calls, allowed) if idle else np.zeros_like(allowed)
            return np.asarray(passed | self._prepare(calls, allowed & ~passed, passed))

        for step in self._trace.steps(process, skip):
            item = step[1]
            place = item.next_call if isinstance(item, Annotation) else item.id
            while self._next_call < place:
                yield from self._issue_next()
            yield step

    def _prepare(self, calls: CallColumns, allowed: Column, idle: Column) -> Column:
        """Gives the calls that it takes."""
        chosen = allowed & self._qualifies.take(calls.function) & (calls.status == 0)
        chosen &= calls.flags & (HAS_NOTES | INNER) == 0
        if chosen.sum() < _FEWEST_CALLS:
            return np.zeros_like(allowed)
        blocks, decoder = self._trace.index.blocks, self._trace.decoder
        number = bisect_right(blocks, calls.id[0], key=lambda place: place.first_call) - 1
        records = decoder.block(number)
        chosen &= _runs_alone(records)
        chosen[np.flatnonzero(chosen)[-1:]] = False  # its step makes the block's last run due
        runs = _numbered_runs(records, chosen, idle)
        if (runs >= 0).sum() < _FEWEST_CALLS:
            return np.zeros_like(allowed)
        groups = {
            group.function.name: Encoded(group, self._addresses[group.function.name])
            for group in decoder.groups(number, np.flatnonzero(runs >= 0)).values()
        }
        for odd in (each.group.positions[~each.plain] for each in groups.values()):
            if len(odd):
                runs[odd] = -1
                runs = _numbered_runs(records, runs >= 0, idle)
        if (runs >= 0).any():
            self._number, self._block = number, PreparedBlock(groups, runs)
            self.__dict__.pop("_calls", None)
            found = [*self._block.runs()]
            self._waiting.extend(zip(found, self.summaries(self._block, found), strict=True))
            self._next_call = found[0].first_call
        return runs >= 0

    @cached_property
    def _calls(self) -> list[Call]:
        """The prepared ones of the block in hand."""
        return [*self._trace.decoder.calls(self._number, self._block.positions)]

    def _issue_next(self) -> Iterator[Step]:
        (run, summary), block = self._waiting.popleft(), self._block
        self._next_call = self._waiting[0][0].first_call if self._waiting else sys.maxsize
        if not self.begin(block, run, summary):
            yield from ((WHOLE, call) for call in self._calls[run.start : run.end])
            return
        before = self._heartbeat[CALLS]
        status = block.issue(run, self._progress)
        self.end(block, self._heartbeat[CURRENT_CALL] + (not status))
        if status:
            culprit, *rest = self._calls[run.start + self._heartbeat[CALLS] - before - 1 : run.end]
            self.failed(culprit, status)
            yield from ((WHOLE, call) for call in rest)


def _runs_alone(records: Block) -> Column:
    """By call: whether no other call is under way from its entry to its return."""
    changes = (records.kinds == ENTRY).astype(np.int32) - (records.kinds == RETURN)
    under_way = np.cumsum(changes) + (len(records.summary["open"]) - changes.sum())
    entries = records.entries
    return np.asarray(
        (under_way.take(entries) == 1) & (records.partners.take(entries) == entries + 1)
    )


def _numbered_runs(records: Block, chosen: Column, idle: Column) -> Column:
    """By call: the number of its run, or -1. Any other record ends a run."""
    ends_run = np.ones(len(records.kinds), np.int32)
    entries = records.entries[chosen | idle]
    ends_run[entries] = ends_run[records.partners.take(entries)] = 0
    numbers = np.cumsum(ends_run).take(records.entries)
    is_long = np.bincount(numbers[chosen], minlength=numbers[-1] + 1) >= _SHORTEST_RUN
    return np.where(chosen & is_long.take(numbers), numbers, -1)
