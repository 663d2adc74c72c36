"""Keeps a search going through crashes and hangs, each of which costs a worker."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from offtrace.replay.backends.replaying import run_probes
from offtrace.replay.backends.shared.changes import Changes
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.messages import RanOn
from offtrace.replay.engine.picking import Kernels
from offtrace.replay.engine.report import Mismatch, Skipped
from offtrace.replay.engine.runner import default_watchdog
from offtrace.replay.tools.edit.idle import Idle, rewritten_by
from offtrace.replay.tools.tune.search import Point, Search
from offtrace.replay.tools.tune.trials import Entrant, Final, Ready, Trials, Tried, Trying
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

_HANG_SECONDS = 10  # time enough to compile; and a multiple of the recorded setting's run
_HANG_RUNS = 30


@dataclass(frozen=True)
class Tuning:
    launch: Call
    device: str
    baseline: Entrant
    best: Entrant  # the baseline, unless a setting beat it by more than noise
    changes: Changes  # that make the best
    defines: dict[str, str]  # of the best
    fastest: tuple[Changes, Entrant] | None  # of those tried
    tried: int
    untried: int
    rejections: dict[Changes, str]

    @property
    def speedup(self) -> float:
        return self.best.times.speedup_over(self.baseline.times)


def tune(
    trace: Trace,
    options: Options,
    *,
    kernel: str | None,
    budget: float,
    defines: Mapping[str, Sequence[str]],
    on_progress: Callable[[float], None] = lambda share: None,
) -> Tuning:
    """Tunes the kernel's first launch. `on_progress` gets the share of the work that is done."""
    kernels = Kernels.of(trace)
    launch = trace.call(kernels.first_calls[kernels.only(kernel)])
    trials = Trials(launch.id, Search(defines), None, budget)
    return _Tuner(trace, launch, options, trials, on_progress).run()


class _Tuner:
    def __init__(
        self,
        trace: Trace,
        launch: Call,
        options: Options,
        trials: Trials,
        on_progress: Callable[[float], None],
    ) -> None:
        self._trace, self._launch, self._options = trace, launch, options
        self._trials, self._search, self._on_progress = trials, trials.search, on_progress
        self._devices: dict[str, None] = {}
        self._hang_seconds = float(_HANG_SECONDS)
        self._final: Final | None = None
        self._trying: Point | None = None
        self._is_idle = False
        self._problem = "it was not replayed"

    def run(self) -> Tuning:
        trace, launch, trials = self._trace, self._launch, self._trials
        probed = replace(self._options, probes=(trials,))
        while not self._final:
            self._trying, self._is_idle, rejected = None, False, len(self._search.rejected)
            ending = run_probes(trace, launch.process, probed, self._receive, self._watchdog)
            if self._is_idle and trials.spoilable is None:
                trials.spoilable = rewritten_by(trace, launch, self._options)
            elif self._is_idle:
                raise OfftraceError(
                    f"launch {launch.launch} leaves its memory as it was, so a setting that does "
                    "nothing would win; extract a launch that writes something"
                )
            elif self._trying and (what := ending.breakdown):
                self._search.note(self._trying, 0, f"it {what}")
            elif not self._final and len(self._search.rejected) == rejected:
                why = ending.breakdown or f"failed ({self._problem})"
                raise OfftraceError(
                    f"as recorded, launch {launch.launch} {why}; see `offtrace replay`"
                )
        return self._concluded(self._final)

    def _receive(self, message: Any) -> None:
        match message:
            case Ready(shapes, seconds):
                self._search.shapes = shapes
                self._hang_seconds = _HANG_SECONDS + _HANG_RUNS * seconds
                self._trials.deadline = (
                    self._trials.deadline or time.monotonic() + self._trials.budget
                )
            case Trying(point):
                self._trying = point
            case Tried():
                self._search.note(*message)
            case Final():
                self._final = message
            case Idle():
                self._is_idle = True
            case RanOn(device):
                self._devices[device] = None
            case Mismatch(_, text) | Skipped(_, text):
                self._problem = text

    def _watchdog(self, call: int, lasted: float, idle: float) -> str | None:
        if deadline := self._trials.deadline:
            spent = 1 - (deadline - time.monotonic()) / self._trials.budget
            self._on_progress(min(1, max(spent, self._search.tried / max(self._search.size, 1))))
        limit = self._options.timeout or round(self._hang_seconds)
        return default_watchdog(self._trace, limit if self._trying else None)(call, lasted, idle)

    def _concluded(self, final: Final) -> Tuning:
        search, baseline, (_, point, winner) = self._search, final.baseline, final
        fastest = (search.changes(point), winner) if point and winner else None
        best, changes, defines = baseline, Changes(), {}
        is_faster = winner and winner.times.median_ns < baseline.times.median_ns
        if point and winner and is_faster and not winner.times.is_level_with(baseline.times):
            best, changes, defines = winner, search.changes(point), search.values(point)
        rejections = {search.changes(each): why for each, why in search.rejected.items()}
        return Tuning(
            self._launch, ", ".join(self._devices), baseline, best, changes, defines, fastest,
            search.tried, search.size - search.tried, rejections,
        )  # fmt: skip
