"""Trace Event JSON, as Perfetto and chrome://tracing open it."""

import heapq
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from offtrace.tracer.analysis.listing import value_text
from offtrace.tracer.analysis.naming import Names
from offtrace.tracer.analysis.survey import Survey
from offtrace.tracer.analysis.text import printable, shell_words
from offtrace.tracer.model.effects import CLOCKS, Runs
from offtrace.tracer.trace.batch import batch_holding, batches
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.symbols import short_name

Event = dict[str, Any]


def json_pieces(traces: Sequence[Trace], start: int = 0, stop: int | None = None) -> Iterator[str]:
    """The file's text. The traces share one timeline, by their hosts' wall clocks."""
    origins = [trace.meta.get("wall_origin_ns") for trace in traces]
    zero = min(filter(None, origins), default=0)
    numbers = itertools.count(1)
    yield '{"displayTimeUnit": "ns", "traceEvents": ['
    separator = "\n"
    for trace, origin in zip(traces, origins, strict=True):
        calls = range(start, len(trace) if stop is None else stop)
        exporter = _Exporter(trace, (origin or zero) - zero, numbers, calls, len(traces) > 1)
        for event in exporter.events():
            # Perfetto shows a \u escape as it is written.
            yield separator + json.dumps(event, ensure_ascii=False, separators=(",", ":"))
            separator = ",\n"
    yield "\n]}\n"


class _Exporter:
    def __init__(
        self, trace: Trace, offset_ns: int, numbers: Iterator[int], calls: range, several: bool
    ) -> None:
        """`numbers` gives pids, tids and flow ids: the real ones repeat between hosts."""
        self._trace, self._names, self._calls = trace, Names(trace.table), calls
        self._offset_ns, self._numbers = offset_ns, numbers
        rank = trace.meta.get("rank")
        self._prefix = f"rank {rank}: " if rank is not None else f"{trace.path.name}: " * several
        self._pids: dict[object, int] = {}
        self._tids: dict[tuple[int, str], int] = {}
        self._metadata: list[Event] = []
        self._lanes: dict[str, list[tuple[int, int]]] = {}

    def events(self) -> Iterator[Event]:
        survey = Survey(self._trace)
        for batch in batches(self._trace):
            progress = survey.advance(batch)
            ids = batch.columns.id
            chosen = (ids >= self._calls.start) & (ids < self._calls.stop)
            for call in batch.calls(np.flatnonzero(chosen)):
                yield self._call(call, is_unknown=call.id in progress.unknown)
            for runs in progress.runs:
                yield from self._runs(runs)
            for call, memory, held in progress.changes:
                if call.id in self._calls:
                    yield {
                        "ph": "C",
                        "name": "device memory",
                        "pid": self._device(*memory.device),
                        "ts": self._time(call.start_ns),
                        "args": {"bytes": held},
                    }
        yield from self._metadata

    def _time(self, nanoseconds: int) -> float:
        return (nanoseconds + self._offset_ns) / 1000

    def _process(self, key: object, name: str) -> int:
        if key not in self._pids:
            pid = self._pids[key] = next(self._numbers)
            title = {"name": printable(self._prefix + name)}
            self._metadata.append({"ph": "M", "name": "process_name", "pid": pid, "args": title})
        return self._pids[key]

    def _device(self, label: str, name: str) -> int:
        return self._process(label, name if name.endswith(label) else f"{name} ({label})")

    def _track(self, pid: int, name: str) -> Event:
        if (pid, name) not in self._tids:
            tid = self._tids[pid, name] = next(self._numbers)
            self._metadata.append(
                {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}
            )
        return {"pid": pid, "tid": self._tids[pid, name]}

    def _thread(self, process: int, pid: int, tid: int) -> Event:
        if process not in self._pids:
            program = shell_words(self._trace.meta.get("command", [])[:1])
            self._process(process, f"{program} (pid {pid})")
        return self._track(self._pids[process], f"thread {tid}")

    def _call(self, call: Call, *, is_unknown: bool) -> Event:
        args = {name: value_text(value) for name, value in self._names.args(call).items()}
        args["result"] = value_text(self._names.result(call))
        if is_unknown:
            args["transfers"] = "unknown"
        if site := self._trace.site(call):
            args["site"] = printable(str(site))
        duration = call.duration_ns
        if duration is None:
            duration, args["result"] = self._trace.index.end_ns - call.start_ns, "never returned"
        launch = {} if call.launch is None else {"launch": call.launch, "kernel name": call.kernel}
        return {
            "ph": "X",
            "name": call.function,
            "cat": "call",
            **self._thread(call.process, call.pid, call.tid),
            "ts": self._time(call.start_ns),
            "dur": duration / 1000,
            "args": {"call": call.id, **launch, **args},
        }

    def _lane(self, queue: str, start: int, end: int) -> str:
        """Slices on one track must not overlap, and those of an out-of-order queue do."""
        lanes = self._lanes.setdefault(queue, [])
        number = heapq.heappop(lanes)[1] if lanes and lanes[0][0] <= start else len(lanes)
        heapq.heappush(lanes, (end, number))
        return f"{queue} ({number + 1})" if number else queue

    def _runs(self, runs: Runs) -> Iterator[Event]:
        trace = self._trace
        calls = batch_holding(trace, int(runs.call[0])).columns
        at = runs.call - calls.id[0]
        columns = (
            runs.start_ns, runs.duration_ns, runs.call, runs.function, runs.label,
            calls.start_ns[at], calls.process[at], calls.pid[at], calls.tid[at],
        )  # fmt: skip
        for row in sorted(zip(*(column.tolist() for column in columns), strict=True)):
            start, duration, call, function, label, called, *thread = row
            if call not in self._calls:
                continue
            lane = self._lane(runs.queue, start, start + duration)
            track = self._track(self._device(*runs.device), lane)
            yield {
                "ph": "X",
                "name": short_name(trace.labels.get(label)) or trace.table.functions[function].name,
                "cat": "kernel" if label else "command",
                **track,
                "ts": self._time(start),
                "dur": duration / 1000,
                "args": {"call": call, "time": CLOCKS[runs.clock]},
            }
            flow = {"name": "enqueue", "cat": "flow", "id": next(self._numbers)}
            yield {"ph": "s", **flow, **self._thread(*thread), "ts": self._time(called)}
            yield {"ph": "f", "bp": "e", **flow, **track, "ts": self._time(start)}
