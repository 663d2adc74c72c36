"""Replays each process of a trace in a worker, and sums up what they found."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from offtrace.replay.engine import heartbeat as words
from offtrace.replay.engine import kinds
from offtrace.replay.engine.job import Job, OpenReplayers, Options
from offtrace.replay.engine.messages import Hazard, Judged, RanOn, Send, Suspect, Tainted
from offtrace.replay.engine.report import Mismatch, Note, Report, Skipped
from offtrace.replay.engine.runner import default_watchdog, require_data, watchdog_under_tool, work
from offtrace.replay.engine.supervision import Ending, supervise
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.api.notes import CAPSULE, GAP
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import scratch_folder
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.stacks import plain_site
from offtrace.tracer.trace.symbols import short_name

_IDLE_SECONDS = 20
_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE)


def replay_trace(
    open_replayers: OpenReplayers,
    trace: Trace,
    options: Options,
    *,
    on_message: Send = lambda message: None,
    on_progress: Callable[[int], None] = lambda call: None,
) -> Report:
    """`on_message` gets all that the workers send, their probes' findings too, as it comes."""
    require_data(trace)
    asked, options = options.tolerance, replace(options, tolerance=options.tolerance.over(trace))
    tally = _Tally(trace, options, on_message, on_progress)
    if asked.is_exact and not (carried := options.tolerance).is_exact:
        bounds = f"rtol {carried.rtol:g}, atol {carried.atol:g}"
        text = f"the trace carries a tolerance ({bounds}); --rtol 0 is exact"
        tally.receive(Note.of(kinds.Remark(text=text)))
    for process in trace.index.processes:
        with scratch_folder() as scratch:
            tally.replay_process(Job(trace.path, process, options, scratch, open_replayers))
    report = tally.concluded()
    if options.under and (report.mismatches or tally.unconfirmed):
        plain = Report(report.file)
        with contextlib.suppress(OfftraceError):  # the tool may be the only driver here
            without = replace(options, under=())
            plain = replay_trace(open_replayers, trace, without, on_progress=on_progress)
        _confirm_without_tool(report, tally.unconfirmed, plain, options.under[0])
    return report


def _confirm_without_tool(report: Report, suspects: list[int], plain: Report, tool: str) -> None:
    """A tool may be the cause of what goes wrong under it, so only a plain replay can blame."""
    seen = dict.fromkeys(suspects, "a result differs")
    seen |= {each.call: each.message for each in report.mismatches}
    report.mismatches = plain.mismatches
    report.skipped += [each for each in plain.skipped if each.call in suspects]
    explained = {each.call for each in plain.skipped}
    for call in () if plain.mismatches else sorted(seen.keys() - explained):
        report.skipped.append(Skipped.of(call, kinds.OnlyUnderTool(what=seen[call], tool=tool)))


class _Tally:
    def __init__(
        self, trace: Trace, options: Options, on_message: Send, on_progress: Callable[[int], None]
    ) -> None:
        self._trace, self._options = trace, options
        self._on_message, self._on_progress = on_message, on_progress
        self._report = Report(str(trace.path))
        self._devices: dict[str, None] = {}
        self._suspects: dict[tuple[int, int], Suspect] = {}
        self._hazards: dict[str | None, str] = {}
        self._first_gap: int | None = None  # of the process in hand
        self._results = 0
        self._crashed = False
        self.unconfirmed: list[int] = []  # calls whose results differed under a tool
        make = watchdog_under_tool if options.under else default_watchdog
        self._limits = make(trace, options.timeout, _IDLE_SECONDS)

    def replay_process(self, job: Job) -> None:
        report, under, self._first_gap = self._report, job.options.under, None
        ending = supervise(partial(work, job), self.receive, self._watchdog, under=under)
        report.calls += ending.heartbeat[words.CALLS] + ending.heartbeat[words.IDLE_CALLS]
        report.launches += ending.heartbeat[words.LAUNCHES]
        report.checks += ending.heartbeat[words.CHECKS]
        report.bytes_checked += ending.heartbeat[words.BYTES_CHECKED]
        report.bytes_not_compared += ending.heartbeat[words.BYTES_NOT_COMPARED]
        self._results += ending.heartbeat[words.RESULTS]
        if ending.breakdown:
            self._crashed |= bool(ending.crash)
            self._add(self._breakdown(ending))
        if under:
            self.unconfirmed += [call for call, _ in self._suspects]
        elif self._suspects:
            second = partial(work, replace(job, suspects=dict(self._suspects)))
            supervise(second, self.receive, self._watchdog, quiet=True)
            lost = kinds.NonDeterministic(name="a result", detail="which did not get this far")
            report.skipped += [Skipped.of(call, lost) for call, _ in self._suspects]
        self._suspects.clear()

    def _add(self, finding: Mismatch | Skipped) -> None:
        if isinstance(finding, Mismatch):
            site = plain_site(self._trace.site(finding.call))
            self._report.mismatches.append(replace(finding, site=site))
        else:
            self._report.skipped.append(finding)

    def receive(self, message: Any) -> None:
        report = self._report
        match message:
            case Mismatch() | Skipped():
                self._add(message)
            case Suspect():
                self._suspects[message.call, message.address] = message
            case Judged(suspect, unwritten, is_blank):
                del self._suspects[suspect.call, suspect.address]
                report.checks -= is_blank
                self._results -= is_blank
                report.bytes_checked -= unwritten
                report.bytes_not_compared += unwritten
            case Tainted(call):
                self._first_gap = call
            case Hazard(kernel, cause):
                self._hazards[kernel] = cause
            case RanOn(device):
                self._devices[device] = None
            case Note(text):
                if text in report.notes:
                    return
                report.notes.append(text)
        self._on_message(message)

    def _watchdog(self, call_id: int, lasted: float, idle: float) -> str | None:
        if not self._options.under:  # a progress bar would draw over a debugger
            self._on_progress(call_id)
        return self._limits(call_id, lasted, idle)

    def _breakdown(self, ending: Ending) -> Mismatch | Skipped:
        what, call_id = ending.breakdown or "", ending.heartbeat[words.CURRENT_CALL]
        if call_id == words.STARTING:
            suspect = self._options.under[0] if self._options.under else "a driver"
            raise OfftraceError(
                f"the replay {what} before its first call; {suspect} may be at fault, see "
                "`offtrace devices`"
            )
        call, advice = self._trace.call(call_id), ""
        kernel = f", kernel {short_name(call.kernel)}" if call.kernel else ""
        where = call.function + f" (launch {call.launch}{kernel})" * (call.launch is not None)
        is_excused = ending.is_inconclusive
        if cause := self._hazards.get(call.kernel):
            advice = f". Likely cause: {cause}"
            is_excused |= call.duration_ns is not None  # unless the program died here too
        elif self._first_gap is not None:
            advice, is_excused = f", which may follow from call {self._first_gap}", True
        elif ending.heartbeat[words.LAUNCHES] and not (self._options.sync or is_excused):
            advice = "; if an earlier launch is the cause, --sync names it"
        breakdown = kinds.Breakdown(what=what, where=where, advice=advice)
        return (Skipped if is_excused else Mismatch).of(call_id, breakdown)

    def concluded(self) -> Report:
        report, index = self._report, self._trace.index
        report.device = ", ".join(self._devices)
        last = max(0, index.calls - 1)
        report.skipped += [Skipped.of(last, kinds.Gap(text=gap)) for gap in self._unreported_gaps()]
        if report.status == "match" and report.launches and not self._results:
            launches = counted(report.launches, "launch", "launches")
            report.skipped.append(Skipped.of(last, kinds.NothingCompared(launches=launches)))
        _unify_tolerances(report)
        report.notes += self._remarks()
        report.mismatches.sort(key=lambda mismatch: mismatch.call)
        report.skipped.sort(key=lambda skipped: skipped.call)
        return report

    def _unreported_gaps(self) -> list[str]:
        said = {each.fields["text"] for each in self._report.skipped if each.kind == kinds.Gap.kind}
        gaps = [fact["text"] for fact in self._trace.facts(GAP) if fact["text"] not in said]
        if self._trace.truncated:
            gaps.append("the trace is truncated: the calls after this one are missing")
        elif not len(self._trace):
            gaps.append("the trace holds no call, so there is nothing to replay")
        return gaps

    def _remarks(self) -> Iterator[str]:
        report, number = self._report, self._trace.index.signal
        is_told = any(each.kind == kinds.Died.kind for each in report.skipped)
        if number and number in signal.valid_signals() and not is_told:
            death = f"the program died of signal {number} ({signal.strsignal(number)})"
            outcome = "came again" if self._crashed else "did not come again"
            crash = "the crash" if number in _FAULTS or self._crashed else "a crash"
            yield f"{death}, and {crash} {outcome}"
        for mismatch in report.mismatches[:1] if self._trace.run_numbers else ():
            if (launch := self._trace.call(mismatch.call).launch) is not None:
                yield f"launch {launch} is launch {self._trace.run_launch(launch):,} of the run"
        for capsule in self._trace.facts(CAPSULE):
            if capsule["outputs"]:
                yield f"the expected outputs come from {capsule['outputs']}"
        if report.status == "match" and not (report.checks or report.launches):
            yield (
                f"no output was compared: none came back from {counted(report.calls, 'call')}, "
                "so only their return codes were checked"
            )


def _unify_tolerances(report: Report) -> None:
    """Each finding of rounding gets the one tolerance with which all of them would pass."""
    found = {i: each for i, each in enumerate(report.skipped) if each.kind == kinds.Rounding.kind}
    rtol, atol = (max((f.fields[k] for f in found.values()), default=0) for k in ("rtol", "atol"))
    for position, each in found.items():
        rounding = kinds.Rounding(name=each.fields["name"], rtol=rtol, atol=atol)
        report.skipped[position] = Skipped.of(each.call, rounding)
