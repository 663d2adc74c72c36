"""Replays a trace with the probe that looks for NaNs, and says what came of it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from offtrace.replay.engine.kinds import NothingCompared
from offtrace.replay.engine.messages import Send
from offtrace.replay.engine.report import Report, Skipped
from offtrace.replay.engine.run import Probe
from offtrace.replay.engine.settings import DTYPES
from offtrace.replay.tools.find_nan.findings import EarlierNan, FirstNan, NothingSearched, Searched
from offtrace.replay.tools.find_nan.probe import NanFinder
from offtrace.tracer.analysis.text import shell_words
from offtrace.tracer.api.notes import FAULT, SEGMENT
from offtrace.tracer.model.snapshots import has_snapshot
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.stacks import plain_site
from offtrace.tracer.trace.symbols import short_name


def search(
    trace: Trace, allowed: Sequence[str], replay: Callable[[Probe, Send], Report]
) -> tuple[Report, FirstNan | None]:
    heard: list[FirstNan | Searched] = []

    def hear(message: object) -> None:
        if isinstance(message, FirstNan | Searched):
            heard.append(message)

    is_partial = has_snapshot(trace)
    faults = trace.facts(FAULT)
    types = {f["key"] or 0: f["dtype"] or "" for f in faults if f["dtype"] in DTYPES}
    report = replay(NanFinder(allowed, is_partial, types), hear)
    found = [each for each in heard if isinstance(each, FirstNan)]  # each process may have one
    first = min(found, key=lambda each: each.call, default=None)
    first = first and replace(first, site=plain_site(trace.site(first.call)))
    if first and trace.facts(SEGMENT):  # the later segments begin with what that launch made
        report.skipped = [
            each
            for each in report.skipped
            if each.kind != EarlierNan.kind or each.call < first.call
        ]
    if first and first.kernel:
        flag = shell_words(["--allow-nan", short_name(first.kernel)])
        report.notes.append(f"if that is on purpose, add {flag}")
    elif report.status == "match" and not heard:
        report.skipped.append(Skipped.of(len(trace) - 1, NothingSearched()))
    elif (
        heard
        and all(each.kind == NothingCompared.kind for each in report.skipped)
        and not report.mismatches
    ):
        other = " outside --allow-nan" if allowed else ""
        report.notes.append(f"no launch{other} made a NaN or an infinity from finite inputs")
    return report, first
