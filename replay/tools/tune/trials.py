"""In the worker: tries settings of one launch, and races the best against the recorded one."""

import statistics
import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from offtrace.replay.backends.protocols import Variant
from offtrace.replay.backends.shared.changes import Changes, UnfitError
from offtrace.replay.engine.compare import Difference
from offtrace.replay.engine.floats import guessed_dtype
from offtrace.replay.engine.judging import Drift
from offtrace.replay.engine.launch import Launch, title_of
from offtrace.replay.engine.pixels import places_in, position_namer
from offtrace.replay.engine.run import Probe, Run, Stop, UnreplayableError
from offtrace.replay.engine.settings import Tolerance
from offtrace.replay.engine.timings import Times
from offtrace.replay.tools.edit.bench import Bench, Contents, differing_keys
from offtrace.replay.tools.edit.variant_builders import VariantBuilders
from offtrace.replay.tools.tune.inputs import VARIATIONS, varied_inputs
from offtrace.replay.tools.tune.search import Point, Search
from offtrace.tracer.errors import OfftraceError

_TRIAL_RUNS, _FINAL_RUNS, _FEWEST_FINAL_RUNS = 5, 31, 5
_FINALISTS = 3
_FINAL_SECONDS = 2
_QUICK_SECONDS = 0.2  # a longer run is timed only once in the search
_HOPELESS = 3  # a setting this many times slower than the best is timed only once


class Ready(NamedTuple):
    shapes: list[Changes]
    other_inputs: int  # how many sets of them a setting must pass


class Varying(NamedTuple):
    """The recorded setting is about to run on other inputs. If the worker dies, they are unfit."""

    variation: str


class Measured(NamedTuple):
    seconds: float  # of one run as recorded, with the restoring of its inputs


class Trying(NamedTuple):
    """The setting to blame if the worker now dies, or None."""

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


class _Case(NamedTuple):
    """Inputs, and what the recorded setting makes of them."""

    title: str
    inputs: Contents
    expected: Contents
    tolerances: dict[int, Tolerance]  # by operand, where the user's is not enough


@dataclass
class Trials(Probe):
    call: int
    search: Search
    deadline: float | None  # on the monotonic clock; None until the first worker is ready
    budget: float
    unfit: set[str] = field(default_factory=set)  # variations that the kernel does not survive

    def before(self, run: Run, launch: Launch) -> None:
        if launch.call.id != self.call:
            return
        self._run, self._launch = run, launch
        self._builders = VariantBuilders()
        try:
            self._bench = Bench(run, launch)
        except UnreplayableError as error:
            raise OfftraceError(f"launch {launch.call.launch} cannot run alone: {error}") from None
        self._original = self._builders.variant(launch, Changes())
        self._recorded = self._recorded_case()
        self._last_inputs = self._bench.inputs
        self._others = [*filter(None, map(self._other_case, VARIATIONS))]
        if not any(differing_keys(c.inputs, c.expected) for c in (self._recorded, *self._others)):
            raise OfftraceError(
                f"launch {launch.call.launch} leaves its memory as it was, so a setting that does "
                "nothing would win; extract a launch that writes something"
            )
        self.search.shapes = self.search.shapes or self._builders.shapes(launch)
        run.send(Ready(self.search.shapes, len(self._others)))
        if self.search.defines:  # fails now, not for each value, where nothing can be built
            self._builders.variant(launch, Changes(build_options="-DOFFTRACE"))
        deadline = self.deadline or time.monotonic() + self.budget
        while (point := self.search.next()) and (
            not self.search.tried or time.monotonic() < deadline
        ):
            self._try(point)
        self._final()
        raise Stop

    def _recorded_case(self) -> _Case:
        case = _Case("", self._bench.inputs, self._bench.outputs_of(self._original), {})
        start = time.monotonic()
        difference = self._difference(self._original, case)
        self._seconds = time.monotonic() - start
        self._run.send(Measured(self._seconds))
        self._runs = _TRIAL_RUNS if self._seconds < _QUICK_SECONDS else 1
        if difference:
            raise OfftraceError(
                f"{self._launch.call.kernel} gives other results each time, even as recorded: "
                f"{difference}. If that is rounding, allow it with --rtol"
            )
        return case

    def _other_case(self, variation: str) -> _Case | None:
        """None unless the recorded setting gives repeatable results on such inputs."""
        bench, tolerance = self._bench, self._run.options.tolerance
        inputs = varied_inputs(bench, variation, tolerance.dtype)
        if variation in self.unfit or not differing_keys(inputs, self._last_inputs):
            return None
        self._last_inputs = inputs
        self._run.send(Varying(variation))
        try:
            first, second = (bench.outputs_of(self._original, inputs) for _ in range(2))
        except UnfitError:
            raise Stop from None  # the device may be unusable now
        if self._difference(self._original, self._recorded):
            raise Stop  # the inputs made it write elsewhere
        case = _Case(f"with random {variation} as input, ", inputs, first, {})
        for key in differing_keys(first, second):
            dtype = tolerance.dtype or bench.operands[key].dtype()
            dtype = dtype if dtype and "float" in dtype else guessed_dtype(first[key])
            noise = Drift.between(first[key], second[key], dtype)
            if noise.size > 1:
                return None
            rtol, atol = map(max, noise.bounds, (tolerance.rtol, tolerance.atol))
            case.tolerances[key] = Tolerance(rtol, atol, dtype)
        return case

    def _difference(self, variant: Variant, case: _Case) -> str | None:
        found = self._bench.outputs_of(variant, case.inputs)
        for key in differing_keys(case.expected, found):
            operand = self._bench.operands[key]
            tolerance = case.tolerances.get(key, self._run.options.tolerance)
            difference = Difference(tolerance.dtype or operand.dtype())
            difference.add(0, case.expected[key], found[key], tolerance)
            if difference.count:
                place = position_namer(places_in(operand))
                where = difference.text(operand.size, place, ("expected", "found"))
                return f"{case.title}{title_of(operand)} differs {where}"
        return None

    def _fault_of(self, variant: Variant, rounds: int = 1) -> str | None:
        """A setting that brings a race may be right most of the time, hence the rounds."""
        cases = [self._recorded, *self._others] * rounds
        return next(filter(None, (self._difference(variant, case) for case in cases)), None)

    def _variant(self, point: Point) -> Variant:
        self._run.beat()
        return self._builders.variant(self._launch, self.search.changes(point))

    def _try(self, point: Point) -> None:
        search, bench = self.search, self._bench
        self._run.send(Trying(point))
        try:
            variant = self._variant(point)
            rejection, taken = self._fault_of(variant), list[int]()
            limit = _HOPELESS * min(search.times.values(), default=float("inf"))
            bench.load(bench.inputs)
            while not rejection and len(taken) < self._runs and min(taken, default=0) <= limit:
                taken.append(bench.time(variant))
        except UnfitError as error:
            rejection = str(error)
        self._note(point, 0 if rejection else round(statistics.median(taken)), rejection)

    def _note(self, point: Point, time_ns: int, rejection: str | None) -> None:
        self.search.note(point, time_ns, rejection)
        self._run.send(Tried(point, time_ns, rejection))
        if rejection and self._difference(self._original, self._recorded):
            raise Stop  # it wrote where it should not; the next worker starts afresh

    def _final(self) -> None:
        """The minimum of many noisy times is biased low, so the winner is measured again."""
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
            rejection = self._fault_of(variants[0], self._runs) if variants else None
            if not rejection:
                break
            self._note(points[0], 0, rejection)
        baseline, *winner = (
            Entrant(each, dict(variant.settings()), variant.advice())
            for each, variant in zip(times, [self._original, *variants], strict=True)
        )
        self._run.send(Final(baseline, next(iter(points), None), next(iter(winner), None)))
