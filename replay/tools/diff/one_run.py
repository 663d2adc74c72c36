"""Holds a recording against its replay on a device."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from offtrace.replay.backends.replaying import replay_trace
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.report import Mismatch
from offtrace.replay.engine.settings import POISON
from offtrace.replay.tools.diff.buffer_diff import Contrast, Gap
from offtrace.replay.tools.diff.capture_probes import CameBack, FeedFollower
from offtrace.replay.tools.diff.narrowing import feeding_launches, narrowed
from offtrace.replay.tools.diff.outcome import FirstDifference, Outcome
from offtrace.tracer.trace.reader import Trace


def against_device(trace: Trace, options: Options, on_progress: Callable[[int], None]) -> Outcome:
    """The replay's own verdict counts: it tells wrong results from races and unwritten bytes."""
    contrast = Contrast(options.tolerance.over(trace), ("recorded", "replayed"))
    gaps: dict[int, tuple[str, Gap, int]] = {}

    def hear(message: object) -> None:
        if isinstance(message, CameBack) and message.key[0] not in gaps:
            assert message.recorded is not None
            sides = message.title, message.recorded, message.found, message.dtype
            written = np.asarray(message.found != POISON)
            if gap := contrast.gap(*sides, written) or contrast.gap(*sides):
                gaps[message.key[0]] = message.title, gap, message.depends_on

    watched = replace(options, probes=(FeedFollower(),))
    report = replay_trace(trace, watched, on_message=hear, on_progress=on_progress)
    outcome = Outcome(recording_title(trace), f"its replay on {report.device}")
    outcome.checks, outcome.skipped, outcome.notes = report.checks, report.skipped, report.notes
    if trace.meta.get("keep_outputs"):
        launches = trace.calls(where=lambda columns: columns.launch >= 0)
        outcome.launches = min(report.launches, sum(bool(c.note("kept")) for c in launches))
    if report.mismatches:
        outcome.first_difference = _explained(trace, report.mismatches[0], gaps)
    return outcome


def recording_title(trace: Trace) -> str:
    devices = ", ".join(dict.fromkeys(fact["name"] for fact in trace.facts("device")))
    return f"{trace.path}, recorded on {devices}" if devices else str(trace.path)


def _explained(
    trace: Trace, first: Mismatch, gaps: dict[int, tuple[str, Gap, int]]
) -> FirstDifference:
    if first.call not in gaps:  # a crash, or a return code
        call = trace.call(first.call)
        return FirstDifference(first.message, first.call, call.launch, call.kernel)
    title, gap, depends_on = gaps[first.call]
    found = narrowed(trace, first.call, title, gap, feeding_launches(trace, depends_on))
    if len(found.suspects) == 1:
        found.differed = dict.fromkeys(("inputs", "arguments", "source", "build_options"))
    else:
        found.advice.append("or, on a machine with both devices, compare them with --device-b")
    return found
