"""`replay` of a reduced trace: says whether its fault is still there."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from offtrace.replay.engine import kinds
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.report import Mismatch, Report, Skipped
from offtrace.replay.tools.find_nan.findings import EarlierNan
from offtrace.replay.tools.reduce.fault import Fault
from offtrace.replay.tools.reduce.observer import DEVICE_FAULTS, Observer
from offtrace.tracer.trace.reader import Trace

# The trace's results are those of the faulty run, and so a fix changes them.
_ABOUT_RESULTS = (
    kinds.Differs, kinds.UnknownType, kinds.NonDeterministic, kinds.Rounding, kinds.Unwritten,
    kinds.NothingCompared, EarlierNan,
)  # fmt: skip


R = TypeVar("R", bound=Report)


class KnownFault(kinds.Finding):
    template = "{text}"
    text: str


def recheck(
    trace: Trace, fault: Fault, options: Options, replay: Callable[[], R], *, is_edited: bool
) -> R:
    """`replay` must be in the manner that shows a NaN, a crash or a hang, if that is the fault."""
    for _ in range(2 * fault.runs - 1):
        report = replay()
        if fault.kind != "mismatch":
            _keep_only_faults(report)
        if report.mismatches:
            break
    about = f"this trace was reduced to one fault ({fault.title})"
    if fault.is_rule and is_edited:
        why = "`sanitize` cannot check a changed kernel; edit it in the trace's `repro`"
        report.skipped.append(Skipped.of(fault.call, kinds.NotCompared(what="the fault", why=why)))
    elif fault.is_rule:
        seen = Observer(options, lambda share: None).look_for(trace, fault)
        found = [each for each in seen.faults if each.kind == fault.kind]
        findings = (Mismatch.of(f.call, KnownFault(text=f"{f.kind}: {f.message}")) for f in found)
        report.mismatches[:0] = findings
    if fault.kind != "mismatch":
        report.checks = report.bytes_checked = 0
    if report.mismatches:
        report.notes.append(f"{about}, and it still fails")
    else:
        report.notes.append(f"{about}, which {'may be' if report.skipped else 'is'} gone")
    return report


def _keep_only_faults(report: Report) -> None:
    """A kernel's fault is no accident of the replay here, though the trace has no failed call."""
    about_results = {kind.kind for kind in _ABOUT_RESULTS}
    faults = [each for each in report.skipped if each.kind in DEVICE_FAULTS]
    report.mismatches = [each for each in report.mismatches if each.kind not in about_results]
    for each in faults:
        text = "launch {launch} ({kernel}) ended in {status}".format_map(each.fields)
        report.mismatches.append(replace(Mismatch(each.call, text), kind=each.kind))
    report.skipped = [s for s in report.skipped if s.kind not in {*about_results, *DEVICE_FAULTS}]
