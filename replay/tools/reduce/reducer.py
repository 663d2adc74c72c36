"""`reduce`: writes the smallest trace that it can find with the same fault."""

import contextlib
import math
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from offtrace.replay.backends.replaying import list_devices
from offtrace.replay.engine.runner import require_data
from offtrace.replay.tools.arguments import TraceOrPath, opened, options_from
from offtrace.replay.tools.reduce import cutting
from offtrace.replay.tools.reduce.blanking import Blanker
from offtrace.replay.tools.reduce.fault import Fault
from offtrace.replay.tools.reduce.kernels import drop_unused_kernels
from offtrace.replay.tools.reduce.observer import Observer
from offtrace.replay.tools.reduce.results import write_with_results
from offtrace.replay.tools.reduce.search import KINDS, find_fault, hang_seconds
from offtrace.replay.tools.reduce.trials import Candidate, Trials
from offtrace.tracer.api import notes
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import AnyPath, scratch_folder, written_whole
from offtrace.tracer.trace.composer import composing
from offtrace.tracer.trace.overwrite import check_derived_output
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.stacks import plain_site, site_text

BUDGET_SECONDS = 300

_LEAST_CALL_SECONDS = 60
_TRIAL_HANG_SECONDS = 3  # the result is checked with the full limit
_NO_REFERENCE = (
    "nothing here computes the right results for other inputs, so all input and every launch that "
    "feeds the wrong result stay"
)
_NO_REFERENCE_ADVICE = "; record with --keep-outputs, or reduce where the recorded device is too"


@dataclass
class Reduction:
    path: Path
    fault: Fault  # with the new trace's numbers
    launches: int
    calls: int
    size: int  # of the file
    input_bytes: int | None  # how many of the program's input bytes remain; None if all
    trials: int
    is_finished: bool  # otherwise the budget ran out, or it was interrupted
    notes: list[str] = field(default_factory=list)

    def to_plain(self) -> dict[str, Any]:
        return asdict(self) | {"path": str(self.path)}


def reduce(
    path: TraceOrPath,
    output: AnyPath,
    *,
    budget: float = BUDGET_SECONDS,
    fault: str | None = None,
    runs: int | None = None,
    allow_nan: Sequence[str] = (),
    device: str | int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    dtype: str | None = None,
    timeout: float | None = None,
    force: bool = False,
    on_progress: Callable[[float], None] = lambda share: None,
    on_written: Callable[[Reduction], None] = lambda reduction: None,
) -> Reduction:
    """Writes a small trace that shows the same fault, and remembers it. This runs the trace's code.

    The keywords are the command's flags. If an exception such as KeyboardInterrupt ends the work,
    the best trace so far is still written and given to `on_written`.
    """
    if fault not in (None, *KINDS):
        raise OfftraceError(f"{fault} is no kind of fault; use one of {', '.join(KINDS)}")
    if not budget > 0 or (runs is not None and runs < 1):
        raise OfftraceError("the budget and the number of runs must be above zero")
    options, clock = options_from(device, rtol, atol, dtype, timeout), _Clock(budget, on_progress)
    with opened(path) as trace, scratch_folder() as scratch:
        require_data(trace)
        _check_output(output, trace, force=force)
        allowed = (allow_nan,) if isinstance(allow_nan, str) else tuple(allow_nan)
        # The timeout is for launches, and a build may take much longer.
        of_calls = timeout and max(timeout, _LEAST_CALL_SECONDS)
        options = replace(options, tolerance=options.tolerance.over(trace), timeout=of_calls)
        observer = Observer(options, clock.tick, timeout or hang_seconds(trace), allowed)
        found = find_fault(trace, observer, fault, runs)
        reducer = _Reducer(trace, found, observer, scratch, runs, clock)
        try:
            reducer.run()
        finally:
            on_written(reduction := reducer.write(Path(output)))
    return reduction


def _check_output(output: AnyPath, trace: Trace, *, force: bool) -> None:
    def is_reduced(old: Trace) -> bool:
        return bool(old.facts(notes.FAULT))

    check_derived_output(output, trace, "a reduced one", is_reduced, force=force)
    if not (folder := Path(output).parent).is_dir() or Path(output).is_dir():
        problem = "it is a folder" if folder.is_dir() else f"there is no folder {folder}"
        raise OfftraceError(f"cannot write {output}: {problem}; choose another place")


def _origin(trace: Trace, call_id: int) -> str:
    """Where the fault was in the recording."""
    if earlier := Fault.of(trace):
        return earlier.origin
    call, site = trace.call(call_id), plain_site(trace.site(call_id))
    what = f"call {call.id}" if call.launch is None else f"launch {call.launch}"
    is_part = call.launch is not None and trace.run_numbers
    in_run = f" (launch {trace.run_launch(call.launch or 0):,} of the run)" if is_part else ""
    where = f", made {site_text(site)}" if site and site["line"] else ""
    return f"{what} of {trace.path.name}{in_run}{where}"


class _OutOfTime(BaseException):
    pass


class _Clock:
    """Reports progress, and ends the trial in hand when the budget is spent."""

    def __init__(self, budget: float, on_progress: Callable[[float], None]) -> None:
        self._start, self._budget, self._on_progress = time.monotonic(), budget, on_progress
        self.is_binding: Callable[[], bool] = lambda: False
        self._stage, self._since, self._shown = (0.0, 0.3), self._start, 0.0

    def begin(self, end: float) -> None:
        """The next stage takes the progress up to `end`."""
        self._stage, self._since = (self._stage[1], end), time.monotonic()
        self.tick(0)

    def tick(self, share_of_replay: float) -> None:
        now, (start, end) = time.monotonic(), self._stage
        spent = (now - self._start) / self._budget
        if self.is_binding() and spent > 1:
            raise _OutOfTime
        # How many trials a stage needs is not known, so its share only nears the end.
        within = max(1 - math.exp((self._since - now) / 10), share_of_replay / 2)
        self._shown = max(self._shown, start + (end - start) * within, spent * self.is_binding())
        self._on_progress(self._shown)


class _Reducer:
    def __init__(
        self,
        trace: Trace,
        fault: Fault,
        observer: Observer,
        scratch: Path,
        runs: int | None,
        clock: _Clock,
    ) -> None:
        self._source, self._fault, self._observer, self._clock = trace, fault, observer, clock
        self._culprit = fault.call
        seconds = min(observer.hang_seconds or math.inf, _TRIAL_HANG_SECONDS)
        quick = replace(observer, hang_seconds=seconds) if fault.kind == "hang" else observer
        self._trials = Trials(Candidate(trace.path, fault), quick, scratch, runs)
        self._input_bytes: dict[Path, int] = {}
        self._notes: list[str] = []
        self._is_finished = False
        self._final: Candidate | None = None

    def run(self) -> None:
        with contextlib.suppress(_OutOfTime):
            self._shrink()
            self._is_finished = True
        self._clock.is_binding = lambda: False
        self._clock.begin(1)
        kept = self._trials.kept
        while len(kept) > 1 and not self._confirm(kept[-1]):
            kept.pop()

    def _shrink(self) -> None:
        trials, clock = self._trials, self._clock
        clock.begin(0.6)
        trials.reference = cutting.find_reference(trials)
        clock.is_binding = lambda: len(trials.kept) > 1  # the first cut is made in any case
        if launch := cutting.cut_to_one_launch(trials):
            self._culprit = launch.id
        else:
            cutting.cut_by_dependencies(trials)
        clock.is_binding = lambda: True
        cutting.keep_one_result(trials)
        drop_unused_kernels(trials)
        clock.begin(0.95)
        with Trace(trials.best.path) as trace:
            if self._fault.is_wrong_result and not trials.reference:
                advice = _NO_REFERENCE_ADVICE * (trace.index.launches > 1)
                self._notes.append(_NO_REFERENCE + advice)
            else:
                blanker = Blanker(trace, trials)
                self._input_bytes = blanker.bytes_kept
                blanker.run()
        if self._fault.kind != "hang":  # each sample would take seconds
            trials.measure()

    def _with_results(self, candidate: Candidate) -> Candidate:
        """The recorded results would show data that is gone, and no longer match."""
        if candidate.fault.is_wrong_result:
            return candidate
        path = self._trials.new_path()
        with Trace(candidate.path) as trace:
            write_with_results(trace, candidate.fault, path, self._observer)
        return candidate._replace(path=path)

    def _confirm(self, candidate: Candidate) -> bool:
        """Checks the very trace that will be written."""
        self._final = self._trials.look(self._with_results(candidate), self._observer)[1]
        return bool(self._final)

    def write(self, output: Path) -> Reduction:
        trials, self._clock.is_binding = self._trials, lambda: False
        is_smaller = len(trials.kept) > 1
        path, fault = self._final or (
            self._with_results(trials.best) if is_smaller else trials.best
        )
        seconds = self._observer.hang_seconds if fault.kind == "hang" else 0
        fault = replace(
            fault,
            origin=_origin(self._source, self._culprit),
            runs=trials.runs,
            seconds=math.ceil(seconds),
        )
        fault = replace(fault, device=_with_driver(fault.device))
        with Trace(path) as trace:
            facts = [fact for fact in trace.index.facts if fact["fact"] != notes.FAULT]
            if fault.is_wrong_result and len(kernels := set(trace.labels.values())) == 1:
                fault = replace(fault, kernel=kernels.pop())
            tolerance = self._observer.options.tolerance
            meta = {"tolerance": tolerance.to_plain()} if any(tolerance.to_plain().values()) else {}
            draft = trials.new_path()
            with composing(draft, trace, meta=meta, facts=facts, is_capsule=True) as composer:
                composer.extend(trace.steps())
                composer.add_fact(fault.to_fact())
            counts = trace.index.launches, len(trace), draft.stat().st_size
        with written_whole(output) as file, draft.open("rb") as source:
            shutil.copyfileobj(source, file)
        said = [*self._notes, *(f"a step failed: {text}" for text in trials.errors[:1])]
        if not is_smaller:
            said.append("no smaller trace was seen to show the fault")
        if trials.runs > 1:
            said.append(f"the fault does not show in every run, so it gets {trials.runs} runs")
        input_bytes = self._input_bytes.get(trials.best.path)
        return Reduction(output, fault, *counts, input_bytes, trials.count, self._is_finished, said)


def _with_driver(title: str) -> str:
    with contextlib.suppress(OfftraceError):  # another driver may be broken
        for device in list_devices():
            if device.title == title:
                return f"{title}; {device.version}; driver {device.driver}"
    return title
