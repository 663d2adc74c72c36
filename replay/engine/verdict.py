"""Replays each process of a trace in a worker, and sums up what they found."""

import signal
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from offtrace.replay.engine.heartbeat import (
    BYTES_CHECKED,
    CALLS,
    CHECKS,
    CURRENT_CALL,
    LAUNCHES,
    STARTING,
)
from offtrace.replay.engine.job import Job, OpenReplayers, Options
from offtrace.replay.engine.kinds import Breakdown, Gap, NonDeterministic, Remark
from offtrace.replay.engine.messages import Hazard, Judged, RanOn, Send, Suspect
from offtrace.replay.engine.report import Mismatch, Note, Report, Skipped
from offtrace.replay.engine.runner import default_watchdog, require_data, work
from offtrace.replay.engine.supervision import Ending, supervise
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import scratch_folder
from offtrace.tracer.trace.reader import Trace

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
        tally.receive(Note.of(Remark(text=text)))
    with scratch_folder() as scratch:
        for process in trace.index.processes:
            tally.replay_process(Job(trace.path, process, options, scratch, open_replayers))
    return tally.concluded()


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
        self._crashed = False

    def replay_process(self, job: Job) -> None:
        report = self._report
        ending = supervise(
            partial(work, job), self.receive, self._watchdog, under=job.options.under
        )
        report.calls += ending.heartbeat[CALLS]
        report.launches += ending.heartbeat[LAUNCHES]
        report.checks += ending.heartbeat[CHECKS]
        report.bytes_checked += ending.heartbeat[BYTES_CHECKED]
        if ending.breakdown:
            self._crashed |= bool(ending.crash)
            report.mismatches.append(self._breakdown(ending))
        if self._suspects:
            second = partial(work, replace(job, suspects=dict(self._suspects)))
            supervise(second, self.receive, self._watchdog, quiet=True)
            unconfirmed = NonDeterministic(name="a result", detail="which did not get this far")
            report.skipped += [Skipped.of(call, unconfirmed) for call, _ in self._suspects]
            self._suspects.clear()

    def receive(self, message: Any) -> None:
        match message:
            case Mismatch():
                self._report.mismatches.append(message)
            case Skipped():
                self._report.skipped.append(message)
            case Suspect():
                self._suspects[message.call, message.address] = message
            case Judged(suspect):
                del self._suspects[suspect.call, suspect.address]
            case Hazard(kernel, cause):
                self._hazards[kernel] = f". Likely cause: {cause}"
            case RanOn(device):
                self._devices[device] = None
            case Note(text):
                if text in self._report.notes:
                    return
                self._report.notes.append(text)
        self._on_message(message)

    def _watchdog(self, call_id: int, lasted: float, idle: float) -> str | None:
        if self._options.under and not self._options.timeout:
            return None
        self._on_progress(call_id)
        return default_watchdog(self._trace, self._options.timeout, _IDLE_SECONDS)(
            call_id, lasted, idle
        )

    def _breakdown(self, ending: Ending) -> Mismatch:
        what, call_id = ending.breakdown, ending.heartbeat[CURRENT_CALL]
        if call_id == STARTING:
            raise OfftraceError(f"the driver {what} as it started; see `offtrace devices`")
        call = self._trace.call(call_id)
        kernel = f", kernel {call.kernel}" if call.kernel else ""
        launch = f" (launch {call.launch}{kernel})" if call.launch is not None else ""
        advice = self._hazards.get(call.kernel, "")
        if not (advice or self._options.sync) and ending.heartbeat[LAUNCHES]:
            advice = "; if an earlier launch is the cause, --sync names it"
        where = call.function + launch
        return Mismatch.of(call_id, Breakdown(what=what or "", where=where, advice=advice))

    def concluded(self) -> Report:
        report, index = self._report, self._trace.index
        report.device = ", ".join(self._devices)
        last = max(0, index.calls - 1)
        said = {each.fields["text"] for each in report.skipped if each.kind == Gap.kind}
        gaps = [fact["text"] for fact in self._trace.facts("gap") if fact["text"] not in said]
        if self._trace.truncated:
            gaps.append("the trace is truncated: the calls after this one are missing")
        elif not index.calls:
            gaps.append("the trace holds no call, so there is nothing to replay")
        report.skipped += [Skipped.of(last, Gap(text=gap)) for gap in gaps]
        if index.signal and index.signal in signal.valid_signals():
            death = f"the program died of signal {index.signal} ({signal.strsignal(index.signal)})"
            outcome = "came again" if self._crashed else "did not come again"
            crash = "the crash" if index.signal in _FAULTS or self._crashed else "a crash"
            report.notes.append(f"{death}, and {crash} {outcome}")
        for capsule in self._trace.facts("capsule"):
            if capsule["outputs"]:
                report.notes.append(f"the expected outputs come from {capsule['outputs']}")
        if report.status == "match" and not report.checks:
            report.notes.append(
                f"no output was compared: none came back from {counted(report.calls, 'call')}, "
                "so only their return codes were checked"
            )
        report.mismatches.sort(key=lambda mismatch: mismatch.call)
        report.skipped.sort(key=lambda skipped: skipped.call)
        return report
