"""Compares a recording with its replay on a device."""

from dataclasses import replace

import numpy as np

from offtrace.replay.backends.replaying import replay_trace
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.report import Mismatch
from offtrace.replay.tools.arguments import Progress
from offtrace.replay.tools.diff.buffer_diff import BufferDiff
from offtrace.replay.tools.diff.capture_probes import ProvenanceProbe, ReadBackCapture
from offtrace.replay.tools.diff.inputs import add_input_differences
from offtrace.replay.tools.diff.narrowing import launches_of_bits, narrowed
from offtrace.replay.tools.diff.outcome import Diff, FirstDifference, NoResults
from offtrace.tracer.api.notes import DEVICE, KEPT
from offtrace.tracer.trace.reader import Trace


def against_device(trace: Trace, options: Options, on_progress: Progress) -> Diff:
    """The replay's own verdict counts: it tells wrong results from races and unwritten bytes."""
    explained: dict[int, FirstDifference | None] = {}  # by call

    def hear(message: object) -> None:
        if isinstance(message, ReadBackCapture) and not explained.get(call := message.key[0]):
            explained[call] = _explained(trace, options, message)

    watched = replace(options, probes=(ProvenanceProbe(),))
    report = replay_trace(trace, watched, on_message=hear, on_progress=on_progress)
    diff = Diff(recording_title(trace), f"its replay on {report.device}")
    diff.checks, diff.skipped, diff.notes = report.checks, report.skipped, report.notes
    if trace.meta.get("keep_outputs"):
        launches = trace.calls(where=lambda columns: columns.launch >= 0)
        diff.launches = min(report.launches, sum(bool(c.note(KEPT)) for c in launches))
    if report.mismatches:
        first = report.mismatches[0]
        diff.first_difference = explained.get(first.call) or _as_reported(trace, first)
    elif not (diff.checks or diff.skipped):
        diff.skip(len(trace) - 1, NoResults())
    return diff


def recording_title(trace: Trace) -> str:
    devices = ", ".join(dict.fromkeys(fact["name"] for fact in trace.facts(DEVICE)))
    return f"{trace.path}, recorded on {devices}" if devices else str(trace.path)


def _as_reported(trace: Trace, mismatch: Mismatch) -> FirstDifference:
    """A crash, or another return code."""
    call = trace.call(mismatch.call)
    return FirstDifference(mismatch.message, call.id, call.launch, call.kernel)


def _explained(trace: Trace, options: Options, seen: ReadBackCapture) -> FirstDifference | None:
    assert seen.recorded is not None
    buffer_diff = BufferDiff(options.tolerance.over(trace), ("recorded", "replayed"))
    versions = (seen.title, seen.recorded, seen.found, seen.dtype, seen.grid)
    poison = options.poisons[0]
    written = np.asarray(seen.found != poison)
    discrepancy = buffer_diff.compare(*versions, written) or buffer_diff.compare(*versions)
    if not discrepancy:
        return None
    suspects = launches_of_bits(trace, seen.depends_on.bits())
    found = narrowed(trace, seen.key[0], discrepancy, suspects)
    if len(suspects) == 1:  # a replay takes these from the trace
        found.differed = dict.fromkeys(("arguments", "source", "build_options"))
    else:
        found.advice.append("or, on a machine with both devices, compare them with --device-b")
    recorded = [each.as_recorded(trace.call(found.call)) for each in seen.inputs]
    add_input_differences(found, recorded, seen.inputs, buffer_diff, poison)
    if found.differed and not trace.meta.get("keep_outputs"):
        found.advice.append("its inputs were not compared: `record --keep-outputs` keeps them")
    return found
