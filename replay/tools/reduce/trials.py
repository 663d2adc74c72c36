"""Tries smaller traces, and keeps those that show the same fault."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from offtrace.replay.tools.reduce.fault import Fault
from offtrace.replay.tools.reduce.observer import Observer
from offtrace.replay.tools.reduce.results import write_with_results
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.reader import Trace

_SAMPLES, _FLAKY_SAMPLES = 3, 8
_MOST_RUNS = 30
_MISS_CHANCE = 0.02

# Writes a smaller trace to the path, and gives the fault with the ids that its calls have there.
Write = Callable[[Path], Fault]


class Candidate(NamedTuple):
    path: Path
    fault: Fault


class Outcome(Enum):
    SAME = auto()
    CLEAN = auto()
    OTHER = auto()  # another fault, or the trace does not replay


class Trials:
    def __init__(
        self, start: Candidate, observer: Observer, folder: Path, runs: int | None
    ) -> None:
        """Without `runs`, it measures how many runs the fault needs in order to show."""
        self.kept = [start]  # each is smaller than the one before
        self.observer = observer
        self.reference: Observer | None = None  # a set-up that gives the right results
        self.count = 0
        self.errors: list[str] = []  # why some trials could not be made
        self.runs = runs or start.fault.runs
        self._is_measured = bool(runs) or start.fault.is_rule  # sanitize makes its own repeats
        self._paths = (folder / f"{number}.offtrace" for number in itertools.count())

    @property
    def best(self) -> Candidate:
        return self.kept[-1]

    def new_path(self) -> Path:
        return next(self._paths)

    def attempt(self, write: Write) -> bool:
        """Says whether the trace shows the fault, and so is now the best."""
        outcome, candidate = self.examine(write)
        if candidate:
            self.kept.append(candidate)
        return outcome == Outcome.SAME

    def examine(self, write: Write) -> tuple[Outcome, Candidate | None]:
        path = self.new_path()
        self.count += 1
        try:
            fault = write(path)
            if self.reference:
                with Trace(old := path) as trace:
                    write_with_results(trace, fault, path := self.new_path(), self.reference)
                old.unlink()
            outcome, seen = self.look(Candidate(path, fault))
            if not seen and self.measure():
                outcome, seen = self.look(Candidate(path, fault))
        except OfftraceError as error:  # such as a launch that cannot be cut out
            self.errors.append(str(error))
            outcome, seen = Outcome.OTHER, None
        if not seen:
            path.unlink(missing_ok=True)
        return outcome, seen

    def look(
        self, candidate: Candidate, observer: Observer | None = None
    ) -> tuple[Outcome, Candidate | None]:
        """A flaky fault must show twice, so that it does not become ever rarer."""
        outcome, hits, wanted = Outcome.CLEAN, 0, min(2, self.runs)
        for run in range(self.runs * wanted):
            if run >= self.runs and not hits:
                break
            once, seen = self._look_once(candidate, observer or self.observer)
            hits += bool(seen)
            if seen and hits == wanted:
                return once, candidate._replace(fault=seen)
            outcome = outcome if once == Outcome.CLEAN else Outcome.OTHER
        return outcome, None

    def _look_once(self, candidate: Candidate, observer: Observer) -> tuple[Outcome, Fault | None]:
        fault = replace(candidate.fault, runs=self.runs)
        with Trace(candidate.path) as trace:
            sighting = observer.look_for(trace, fault)
        if seen := next(filter(fault.is_shown_by, sighting.faults), None):
            return Outcome.SAME, seen
        return Outcome.CLEAN if sighting.is_clean else Outcome.OTHER, None

    def measure(self) -> bool:
        """Repeats the best trace, the first time. Says whether its fault turns out to be flaky."""
        if self._is_measured:
            return False
        self._is_measured, hits, samples = True, 0, _SAMPLES
        for run in range(_FLAKY_SAMPLES):
            if run < samples:
                hits += bool(self._look_once(self.best, self.observer)[1])
                samples = samples if hits > run else _FLAKY_SAMPLES
        if hits == samples:
            return False
        misses = 1 - max(hits, 1) / (samples + 1)
        self.runs = min(_MOST_RUNS, max(self.runs, math.ceil(math.log(_MISS_CHANCE, misses))))
        return True
