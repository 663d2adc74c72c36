"""In the worker: tries settings of one launch, and races the best against the recorded one."""

import statistics
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from offtrace.replay.backends.protocols import Variant
from offtrace.replay.backends.shared.changes import Changes, UnfitError
from offtrace.replay.engine.launch import Launch
from offtrace.replay.engine.run import Probe, Run, Stop, UnreplayableError
from offtrace.replay.engine.timings import Times
from offtrace.replay.tools.edit.bench import Bench, Contents
from offtrace.replay.tools.edit.idle import Idle
from offtrace.replay.tools.edit.variant_builders import VariantBuilders
from offtrace.replay.tools.tune.search import Point, Search
from offtrace.tracer.errors import OfftraceError

_TRIAL_RUNS, _FINAL_RUNS, _FEWEST_FINAL_RUNS = 5, 31, 5
_FINALISTS = 3
_FINAL_SECONDS = 2
_QUICK_SECONDS = 0.2  # a run that takes longer is repeated only where that decides
_HOPELESS = 3  # times the best: one run is then enough


class Ready(NamedTuple):
    shapes: list[Changes]
    seconds: float  # of one run as recorded, with the restoring of its inputs


class Trying(NamedTuple):
    """If the worker now dies, this is why. None if no setting is to blame."""

    point: Point | None


class Tried(NamedTuple):
    point: Point
    time_ns: int
    rejection: str | None = None


class Entrant(NamedTuple):
    times: Times
    settings: dict[str, Any]
    advice: list[str]


class Final(NamedTuple):
    baseline: Entrant
    point: Point | None
    winner: Entrant | None


@dataclass
class Trials(Probe):
    call: int
    search: Search
    deadline: float | None  # on the monotonic clock; None until the first worker is ready
    budget: float
    spoilable: list[int] | None = None

    def before(self, run: Run, launch: Launch) -> None:
        if launch.call.id != self.call:
            return
        self._run, self._launch = run, launch
        self._builders = VariantBuilders()
        try:
            self._bench = Bench(run, launch)
        except UnreplayableError as error:
            raise OfftraceError(f"launch {launch.call.launch} cannot run alone: {error}") from None
        self._fixed = [(each, each.read()) for each in launch.operands() if not each.writable]
        self._original = self._builders.variant(launch, Changes())
        self._expected = self._baseline()
        deadline = self.deadline or time.monotonic() + self.budget
        while (point := self.search.next()) and (
            not self.search.tried or time.monotonic() < deadline
        ):
            self._try(point)
        self._final()
        raise Stop

    def _baseline(self) -> Contents:
        bench, name = self._bench, self._launch.call.kernel
        for key in self.spoilable or ():
            bench.scrub(self._original, key)
        bench.run(self._original)
        if bench.is_as_before():
            self._run.send(Idle(self.call))
            raise Stop
        expected, start = bench.contents(), time.monotonic()
        bench.run(self._original)
        self._seconds = time.monotonic() - start
        self._runs = _TRIAL_RUNS if self._seconds < _QUICK_SECONDS else 1
        if difference := bench.difference(expected):
            raise OfftraceError(
                f"{name} gives other results each time, even as recorded: {difference}. If that is "
                "rounding, allow it with --rtol"
            )
        self.search.shapes = self.search.shapes or self._builders.shapes(self._launch)
        if self.search.defines:  # fails now, not for each value, where nothing can be built
            self._builders.variant(self._launch, Changes(build_options="-DOFFTRACE"))
        self._run.send(Ready(self.search.shapes, self._seconds))
        return expected

    def _variant(self, point: Point) -> Variant:
        self._run.beat()
        return self._builders.variant(self._launch, self.search.changes(point))

    def _try(self, point: Point) -> None:
        search, bench = self.search, self._bench
        self._run.send(Trying(point))
        try:
            variant = self._variant(point)
            bench.run(variant)
            rejection, taken = bench.difference(self._expected), list[int]()
            limit = _HOPELESS * min(search.times.values(), default=float("inf"))
            while not rejection and len(taken) < self._runs and min(taken, default=0) <= limit:
                taken.append(bench.run(variant))
            rejection = rejection or bench.difference(self._expected)
        except UnfitError as error:
            rejection = str(error)
        self._note(point, 0 if rejection else round(statistics.median(taken)), rejection)

    def _note(self, point: Point, time_ns: int, rejection: str | None) -> None:
        self.search.note(point, time_ns, rejection)
        self._run.send(Tried(point, time_ns, rejection))
        if rejection:  # it may have written where it should not
            for operand, data in self._fixed:
                if (operand.read() != data).any():
                    operand.write(data)
            self._bench.run(self._original)
            if self._bench.difference(self._expected):
                raise Stop  # the next worker starts afresh

    def _final(self) -> None:
        """The least of many noisy times flatters, so the winner is measured afresh."""
        bench, runs = self._bench, round(_FINAL_SECONDS / max(self._seconds, 1e-6) / 2)
        runs = min(max(runs, _FEWEST_FINAL_RUNS), _FINAL_RUNS)
        while True:
            points = self.search.ranking()[: _FINALISTS if self._runs > 1 else 1]
            self._run.send(Trying(points[0] if points else None))
            variants = [*map(self._variant, points)]
            if len(points) > 1:
                medians = [Times.of(t).median_ns for t in bench.race(variants, max(runs // 3, 3))]
                best = medians.index(min(medians))
                points, variants = [points[best]], [variants[best]]
            times = [*map(Times.of, bench.race([self._original, *variants], runs))]
            rejection = self._fault_of(variants[0]) if variants else None
            if not rejection:
                break
            self._note(points[0], 0, rejection)
        baseline, *winner = (
            Entrant(each, dict(variant.settings()), variant.advice())
            for each, variant in zip(times, [self._original, *variants], strict=True)
        )
        self._run.send(Final(baseline, next(iter(points), None), next(iter(winner), None)))

    def _fault_of(self, variant: Variant) -> str | None:
        """A setting that brings a race may be right most of the time."""
        for _ in range(self._runs):
            self._bench.run(variant)
            if difference := self._bench.difference(self._expected):
                return difference
        return None
