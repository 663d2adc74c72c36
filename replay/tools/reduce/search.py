"""Finds the fault to keep: the one that was asked for, or else the likeliest cause of the rest."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from offtrace.replay.backends.replaying import replay_trace
from offtrace.replay.engine import kinds
from offtrace.replay.tools.reduce.differences import DifferenceFinder
from offtrace.replay.tools.reduce.fault import Fault
from offtrace.replay.tools.reduce.observer import Observer, Sighting
from offtrace.replay.tools.sanitize.report import EVERY_RULE
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.api import notes
from offtrace.tracer.api.effects import Build
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.model.declared import functions_with
from offtrace.tracer.trace.reader import Trace

KINDS = tuple(dict.fromkeys(("crash", "hang", "mismatch", "nan", "sanitize", *EVERY_RULE)))
ERRATIC_RUNS = 5

_BUILDS = functions_with(Build)
_HANG_SECONDS, _HANG_FACTOR = 15, 20


def hang_seconds(trace: Trace) -> float:
    """How long a launch may last. 0 if the program ended by itself, so that none hung there."""
    index = trace.index
    if known := Fault.of(trace):
        return known.seconds
    if index.ending == "exit" and not (index.exit_status or index.unfinished):
        return 0
    is_build = np.array([each.name in _BUILDS for each in trace.table.functions])
    waits = (calls.duration_ns[~is_build.take(calls.function)] for calls in trace.columns())
    longest = max((int(each.max(initial=0)) for each in waits), default=0)
    return _HANG_SECONDS + round(_HANG_FACTOR * 1e-9 * longest)


def find_fault(trace: Trace, observer: Observer, kind: str | None, runs: int | None) -> Fault:
    """A fault that the program had, or that the user names, gets several runs to show."""
    if (known := Fault.of(trace)) and kind in (None, known.kind):
        for _ in range(runs or 2 * known.runs - 1):
            for seen in filter(known.is_shown_by, observer.look_for(trace, known).faults):
                return replace(seen, runs=known.runs)
    runs = runs or (ERRATIC_RUNS if kind or trace.index.signal else 1)
    observer = replace(observer, is_recording=True)
    doubts: list[str] = []
    for run in range(runs):
        search = _Search(trace, observer, doubts, is_repeat=run > 0)
        for fault in search.faults(kind):
            return replace(fault, runs=max(fault.runs, ERRATIC_RUNS if run else 1))
    what = {None: "fault", "sanitize": "finding of sanitize"}.get(kind, kind)
    why = f"; the replay is incomplete ({doubts[0]})" if doubts else ""
    raise OfftraceError(
        f"{trace.path} shows no {what} here in {counted(runs, 'run')}, so there is nothing to "
        f"reduce{why}. Try the device that had it with --device, or more --runs if it is rare"
    )


class _Search:
    """Replays only as far as it is iterated."""

    def __init__(
        self, trace: Trace, observer: Observer, doubts: list[str], *, is_repeat: bool
    ) -> None:
        self._trace, self._observer, self._doubts = trace, observer, doubts
        self._is_repeat = is_repeat

    def faults(self, kind: str | None) -> Iterator[Fault]:
        ways: dict[str, Callable[[], Iterable[Fault]]] = {
            "crash": self._breakdowns,
            "hang": self._breakdowns,
            "mismatch": lambda: self._mismatches,
            "nan": lambda: self._nans,
        }
        if kind:
            found = ways.get(kind, self._all_findings)()
            yield from (fault for fault in found if kind in (fault.kind, "sanitize"))
            return
        if any(stop["cause"] == "nan" for stop in self._trace.facts(notes.STOP)):
            yield from self._nans
        yield from self._breakdowns()
        yield from (fault for fault in self._findings if not fault.is_warning)
        yield from (fault for fault in self._mismatches if fault.runs == 1)
        yield from self._nans
        yield from (fault for fault in self._findings_of_tools if not fault.is_warning)
        yield from self._mismatches
        yield from self._findings
        yield from self._findings_of_tools

    def _noted(self, sighting: Sighting) -> list[Fault]:
        self._doubts += sighting.doubts
        return sighting.faults

    @cached_property
    def _seen(self) -> list[Fault]:
        """Waiting after each command names the launch at fault, but may hide a race."""
        probes = [DifferenceFinder()]
        return self._noted(self._observer.replay(self._trace, probes, sync=not self._is_repeat))

    def _breakdowns(self) -> list[Fault]:
        found = [fault for fault in self._seen if fault.is_breakdown]
        if found and self._is_repeat:
            named = self._observer.replay(self._trace, [], sync=True).faults
            return [fault for fault in named if fault.is_breakdown] or found
        return found

    def _sanitize(self, *, with_tools: bool) -> list[Fault]:
        if self._is_repeat:  # its rules make their own repeats
            return []
        return self._noted(self._observer.sanitize(self._trace, with_tools=with_tools))

    @cached_property
    def _findings(self) -> list[Fault]:
        return self._sanitize(with_tools=False)

    @cached_property
    def _findings_of_tools(self) -> list[Fault]:
        """Oclgrind and compute-sanitizer are slow, so they come last."""
        return self._sanitize(with_tools=True)

    def _all_findings(self) -> Iterator[Fault]:
        for is_warning in (False, True):
            yield from (each for each in self._findings if each.is_warning == is_warning)
            yield from (each for each in self._findings_of_tools if each.is_warning == is_warning)

    @cached_property
    def _mismatches(self) -> list[Fault]:
        """Only a full replay tells a wrong result from rounding and from unwritten bytes."""
        trace, observer = self._trace, self._observer
        suspects = {fault.call: fault for fault in self._seen[::-1] if fault.kind == "mismatch"}
        if not suspects:
            return []
        report = replay_trace(
            trace,
            observer.options,
            on_progress=lambda call: observer.on_progress(call / len(trace)),
        )
        wrong = [suspects[each.call] for each in report.mismatches if each.call in suspects]
        erratic = [
            replace(suspects[each.call], runs=ERRATIC_RUNS)
            for each in report.skipped
            if each.kind == kinds.NonDeterministic.kind and each.call in suspects
        ]
        self._doubts += [f"call {each.call}: {each.reason}" for each in report.skipped[:1]]
        return wrong + erratic

    @cached_property
    def _nans(self) -> list[Fault]:
        found = self._noted(self._observer.find_nan(self._trace))
        return sorted((each for each in found if each.kind == "nan"), key=lambda each: each.call)
