"""`tune`: runs the search, and restarts the worker when a setting crashes or hangs."""

import math
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from offtrace.replay.backends.replaying import run_probes
from offtrace.replay.backends.shared.changes import Changes
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.messages import RanOn
from offtrace.replay.engine.picking import Kernels
from offtrace.replay.engine.report import Mismatch, Skipped
from offtrace.replay.engine.runner import default_watchdog
from offtrace.replay.tools.arguments import TraceOrPath, opened, options_from
from offtrace.replay.tools.tune.search import Point, Search
from offtrace.replay.tools.tune.trials import (
    Entrant,
    Final,
    Measured,
    Ready,
    Trials,
    Tried,
    Trying,
    Varying,
)
from offtrace.tracer.analysis.text import suggested
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

# A setting hangs after time enough to compile, plus this many runs of the recorded setting.
_HANG_SECONDS = 10
_HANG_RUNS = 30


@dataclass(frozen=True)
class Tuning:
    kernel: str | None
    launch: int | None
    device: str
    baseline: Entrant
    best: Entrant  # the baseline, unless a setting beat it by more than noise
    changes: Changes  # that make the best
    defines: dict[str, str]  # of the best
    fastest: tuple[Changes, Entrant] | None  # of those tried
    tried: int
    untried: int
    rejections: dict[Changes, str]
    other_inputs: int  # sets of random inputs on which the outputs were compared too

    @property
    def speedup(self) -> float:
        return self.best.times.speedup_over(self.baseline.times)

    @property
    def improved(self) -> bool:
        return bool(self.changes)

    @property
    def advice(self) -> list[str]:
        return self.best.advice

    def to_plain(self) -> dict[str, Any]:
        """As `tune --json` prints it."""

        def entrant(each: Entrant) -> dict[str, Any]:
            return {"time_ns": each.times.median_ns, **each.settings, **asdict(each.times)}

        same = ("kernel", "launch", "device", "improved", "advice", "tried", "untried")
        return {key: getattr(self, key) for key in (*same, "other_inputs")} | {
            "baseline": entrant(self.baseline),
            "best": entrant(self.best) | {"defines": self.defines},
            "speedup": round(self.speedup, 3),
            "rejected": len(self.rejections),
            "rejections": [{"flags": c.words, "reason": why} for c, why in self.rejections.items()],
        }


def tune(
    path: TraceOrPath,
    *,
    kernel: str | None = None,
    budget: float = 20,
    defines: Mapping[str, Iterable[object]] | None = None,
    device: str | int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    dtype: str | None = None,
    timeout: float | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Tuning:
    """Searches for the fastest settings of a kernel's first launch that keep its outputs.

    The keywords are the command's flags. `defines` gives the values to try for each macro, and
    `on_progress` gets the share of the work that is done. This runs the code that the trace holds.
    """
    if not 0 < budget < math.inf:
        raise OfftraceError("the budget must be a number of seconds above zero, such as 20")
    options = options_from(device, rtol, atol, dtype, timeout)
    search = Search({name: _values_of(name, values) for name, values in (defines or {}).items()})
    with opened(path) as trace:
        kernels = Kernels.of(trace)
        launch = trace.call(kernels.first_calls[kernels.only(kernel)])
        trials = Trials(launch.id, search, None, budget)
        return _Tuner(trace, launch, options, trials, on_progress).run()


def _values_of(macro: str, given: Iterable[object]) -> list[str]:
    listed = given.split(",") if isinstance(given, str) else given
    values = [*dict.fromkeys(str(value).strip() for value in listed)]
    is_name = re.fullmatch(r"[A-Za-z_]\w*", macro)
    if not (is_name and values and all(len(value.split()) == 1 for value in values)):
        raise OfftraceError(f"{macro!r} needs a list of values for a macro; write it as TILE=8,16")
    return values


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
        self._varying: str | None = None
        self._other_inputs = 0
        self._problem = "it was not replayed"

    def run(self) -> Tuning:
        trace, launch, trials = self._trace, self._launch, self._trials
        probed = replace(self._options, probes=(trials,))
        while not self._final:
            self._trying, self._varying, rejected = None, None, len(self._search.rejected)
            ending = run_probes(trace, launch.process, probed, self._receive, self._watchdog)
            if self._varying:
                trials.unfit.add(self._varying)
            elif self._trying and (what := ending.breakdown):
                self._search.note(self._trying, 0, f"it {what}")
            elif not self._final and len(self._search.rejected) == rejected:
                why = ending.breakdown or f"failed ({self._problem})"
                raise OfftraceError(
                    f"as recorded, launch {launch.launch} {why}; "
                    f"see {suggested('replay', trace.path)}"
                )
        return self._concluded(self._final)

    def _receive(self, message: Any) -> None:
        match message:
            case Varying(variation):
                self._varying = variation
            case Measured(seconds):
                self._hang_seconds = _HANG_SECONDS + _HANG_RUNS * seconds
            case Ready(shapes, other_inputs):
                self._search.shapes, self._other_inputs, self._varying = shapes, other_inputs, None
                self._trials.deadline = (
                    self._trials.deadline or time.monotonic() + self._trials.budget
                )
            case Trying(point):
                self._trying = point
            case Tried():
                self._search.note(*message)
            case Final():
                self._final = message
            case RanOn(device):
                self._devices[device] = None
            case Mismatch(_, text) | Skipped(_, text):
                self._problem = text

    def _watchdog(self, call: int, lasted: float, idle: float) -> str | None:
        if deadline := self._trials.deadline:
            spent = 1 - (deadline - time.monotonic()) / self._trials.budget
            self._on_progress(min(1, max(spent, self._search.tried / max(self._search.size, 1))))
        limit = self._options.timeout or round(self._hang_seconds)
        return default_watchdog(self._trace, limit if self._trying or self._varying else None)(
            call, lasted, idle
        )

    def _concluded(self, final: Final) -> Tuning:
        search, baseline, (_, point, winner) = self._search, final.baseline, final
        fastest = (search.changes(point), winner) if point and winner else None
        best, changes, defines = baseline, Changes(), {}
        is_faster = winner and winner.times.median_ns < baseline.times.median_ns
        if point and winner and is_faster and not winner.times.is_level_with(baseline.times):
            best, changes, defines = winner, search.changes(point), search.values(point)
        rejections = {search.changes(each): why for each, why in search.rejected.items()}
        launch, device = self._launch, ", ".join(self._devices)
        return Tuning(
            launch.kernel, launch.launch, device, baseline, best, changes, defines, fastest,
            search.tried, search.size - search.tried, rejections, self._other_inputs,
        )  # fmt: skip
