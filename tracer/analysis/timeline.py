"""What threads and queues were doing, at any scale from nanoseconds to the whole trace."""

import itertools
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from offtrace.tracer.analysis.survey import Progress
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.columns import Column, Growing
from offtrace.tracer.trace.reader import Trace

_BINS = 64  # that a block's spans are merged into for a wide view
_EXACT_BLOCKS = 6
_EXACT_RUNS = 100_000

# `name` is a kernel's label, or else -1 minus a function's number.
_RUN = np.dtype([("start", "i8"), ("duration", "f4"), ("call", "i4"), ("name", "i4")])
# One call or command; or several, of which the longest gives `call` and `name`.
SPAN = np.dtype(
    [
        ("start", "i8"),
        ("end", "i8"),
        ("busy", "i8"),
        ("call", "i4"),
        ("name", "i4"),
        ("failed", "?"),
    ]
)


class Lane(NamedTuple):
    is_queue: bool
    title: str
    process: int = 0
    tid: int = 0


class Run(NamedTuple):
    lane: Lane
    clock: str
    start_ns: int
    duration_ns: int


class _Piece(NamedTuple):
    """A queue's runs that came together."""

    clock: str
    runs: Column
    merged: Column
    calls: range
    start: int
    end: int


class Cells(NamedTuple):
    """A lane as columns of the screen."""

    busy: Column  # from 0 to 1
    spans: Column  # the longest in each; its `call` is -1 if there is none


class Timeline:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._threads: dict[Lane, dict[int, Column]] = defaultdict(dict)  # merged, by block
        self._queues: dict[Lane, list[_Piece]] = defaultdict(list)
        self._memory_times, self._memory = Growing(np.int64), Growing(np.int64)
        self._held: dict[object, int] = {}
        self._blocks, self._end_ns = 0, trace.index.end_ns

    @property
    def lanes(self) -> list[Lane]:
        return [*self._threads, *sorted(self._queues, key=lambda q: (len(q.title), q.title))]

    @property
    def extent(self) -> tuple[int, int]:
        index = self._trace.index
        ends = [piece.end for pieces in self._queues.values() for piece in pieces]
        return self._trace.call(0).start_ns if index.calls else 0, max([self._end_ns, *ends])

    def add(self, batch: Batch, progress: Progress) -> None:
        self._blocks = batch.number + 1
        for lane, spans in self._thread_spans(batch):
            self._threads[lane][batch.number] = _merged(spans)
        for runs in progress.runs:
            kept = np.empty(len(runs.call), _RUN)
            kept["start"], kept["duration"], kept["call"] = (
                runs.start_ns,
                runs.duration_ns,
                runs.call,
            )
            kept["name"] = _names(runs.label, runs.function)
            kept = kept[np.argsort(runs.start_ns, kind="stable")]
            spans, calls = _spans_of(kept), range(runs.call.min(), runs.call.max() + 1)
            extent = int(spans["start"][0]), int(spans["end"].max())
            piece = _Piece(runs.clock, kept, _merged(spans), calls, *extent)
            self._queues[Lane(True, runs.queue)].append(piece)
        totals = []
        for _, memory, held in progress.changes:
            self._held[memory.device] = held
            totals.append(sum(self._held.values()))
        times = [call.start_ns for call, _, _ in progress.changes]
        self._memory_times.extend(np.array(times))
        self._memory.extend(np.array(totals))

    def _thread_spans(self, batch: Batch) -> Iterator[tuple[Lane, Column]]:
        calls = batch.columns
        threads = np.where(calls.depth == 0, calls.process << 32 | calls.tid, -1)
        changes = np.append(True, threads[1:] != threads[:-1])[: len(threads)]
        for thread in np.unique(threads[changes & (threads >= 0)]).tolist():
            at = np.flatnonzero(threads == thread)
            start, duration = calls.start_ns[at], calls.duration_ns[at]
            spans = np.empty(len(at), SPAN)
            spans["start"], spans["call"] = start, calls.id[at]
            spans["end"] = np.where(duration < 0, self._trace.index.end_ns, start + duration)
            spans["busy"] = spans["end"] - start
            spans["name"] = _names(calls.label[at] * (calls.launch[at] >= 0), calls.function[at])
            spans["failed"] = calls.status[at] != 0
            process, tid = divmod(thread, 1 << 32)
            yield Lane(False, f"thread {tid}", process, tid), spans

    def run_of(self, call: int) -> Run | None:
        for lane, pieces in self._queues.items():
            for piece in pieces:
                if call in piece.calls and len(run := piece.runs[piece.runs["call"] == call]):
                    return Run(lane, piece.clock, int(run["start"][0]), int(run["duration"][0]))
        return None

    def device_times(self, calls: Column) -> Column:
        """For calls in ascending order: how long each one's command ran, or -1."""
        times = np.full(len(calls), -1, np.int64)
        for piece in itertools.chain(*self._queues.values()) if len(calls) else ():
            if piece.calls.start <= calls[-1] and calls[0] < piece.calls.stop:
                at = np.searchsorted(calls, piece.runs["call"]).clip(max=len(calls) - 1)
                is_there = calls[at] == piece.runs["call"]
                times[at[is_there]] = piece.runs["duration"][is_there]
        return times

    def cells(self, start: float, end: float, count: int) -> dict[Lane, Cells]:
        edges = np.linspace(start, end, count + 1)
        parts: dict[Lane, list[Column]] = {lane: [np.empty(0, SPAN)] for lane in self.lanes}
        starts = [place.start_ns for place in self._trace.index.blocks[: self._blocks]]
        shown = range(max(0, bisect_right(starts, start) - 1), bisect_right(starts, end))
        exact = shown if len(shown) <= _EXACT_BLOCKS else range(0)
        for lane, by_block in self._threads.items():
            # Of the blocks before, only a thread's last can reach this far.
            before = max((number for number in by_block if number < shown.start), default=-1)
            numbers = [before] if exact else [before, *shown]
            parts[lane] += [by_block[number] for number in numbers if number in by_block]
        for number in exact:
            for lane, spans in self._thread_spans(Batch(self._trace, number)):
                parts[lane].append(spans)
        for lane, pieces in self._queues.items():
            seen = [piece for piece in pieces if piece.start <= end and piece.end >= start]
            few = sum(len(piece.runs) for piece in seen) <= _EXACT_RUNS
            parts[lane] += [_spans_of(piece.runs) if few else piece.merged for piece in seen]
        return {lane: _cells(np.concatenate(spans), edges) for lane, spans in parts.items()}

    def memory(self, start: float, end: float, count: int) -> tuple[Column, int]:
        """The most that the devices held in each column, and in the whole trace."""
        held = np.append(0, self._memory.values)
        bounds = np.searchsorted(self._memory_times.values, np.linspace(start, end, count + 1))
        most = [held[a : b + 1].max() for a, b in itertools.pairwise(bounds)]
        return np.array(most), int(held.max())


def _names(labels: Column, functions: Column) -> Column:
    return np.where(labels > 0, labels, -1 - functions.astype(np.int32))


def _spans_of(runs: Column) -> Column:
    spans = np.zeros(len(runs), SPAN)
    spans["start"], spans["busy"] = runs["start"], runs["duration"]
    spans["end"] = spans["start"] + spans["busy"]
    spans["call"], spans["name"] = runs["call"], runs["name"]
    return spans


def _merged(spans: Column) -> Column:
    """Joins short neighbours. The spans are sorted by their start."""
    if len(spans) <= 2 * _BINS:
        return spans
    starts, busy = spans["start"].copy(), spans["busy"].copy()
    width = (starts[-1] - starts[0]) // _BINS + 1
    bins, long = (starts - starts[0]) // width, busy > width
    first = np.flatnonzero(np.append(True, (bins[1:] != bins[:-1]) | long[1:] | long[:-1]))
    ranked = busy.clip(max=1 << 40) << 22 | np.arange(len(busy))
    merged = spans[np.maximum.reduceat(ranked, first) & (1 << 22) - 1]
    merged["start"], merged["end"] = starts[first], np.maximum.reduceat(starts + busy, first)
    merged["busy"] = np.add.reduceat(busy, first)
    merged["failed"] = np.logical_or.reduceat(spans["failed"], first)
    return np.asarray(merged)


def _cells(spans: Column, edges: Column) -> Cells:
    count = len(edges) - 1
    owners = np.zeros(count, SPAN)
    owners["call"] = -1
    spans = spans[(spans["end"] >= edges[0]) & (spans["start"] < edges[-1])]
    if not len(spans):
        return Cells(np.zeros(count), owners)
    spans = spans[np.argsort(spans["start"], kind="stable")]
    starts, ends = spans["start"], spans["end"]
    points = np.maximum.accumulate(np.column_stack([starts, ends]).ravel())
    busy = np.minimum(spans["busy"], points[1::2] - points[::2])  # overlaps count once
    sums = np.column_stack([np.cumsum(busy) - busy, np.cumsum(busy)]).ravel()
    shares = np.diff(np.interp(edges, points, sums)) / np.diff(edges)

    scale = count / (edges[-1] - edges[0])
    left, right = (starts - edges[0]) * scale, (ends - edges[0]) * scale
    by_length = np.argsort(spans["busy"], kind="stable")
    owners[left[by_length].clip(0, count - 1).astype(int)] = spans[by_length]
    # A span owns the columns whose middle it covers.
    first, last = (np.ceil(side - 0.5).clip(0, count).astype(int) for side in (left, right))
    for wide in np.flatnonzero((last > first) & (right - left >= 0.5)):
        owners[first[wide] : last[wide]] = spans[wide]
    owners["failed"][left[spans["failed"]].clip(0, count - 1).astype(int)] = True
    return Cells(shares.clip(0, 1), owners)
