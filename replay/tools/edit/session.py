"""Replays a trace with changes to its launches, and holds those to the recorded results."""

import re
from collections.abc import Callable
from dataclasses import replace

from offtrace.replay.backends.registry import backend_of
from offtrace.replay.backends.replaying import replay_trace
from offtrace.replay.backends.shared.changes import Edit
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.messages import Send
from offtrace.replay.engine.picking import Kernels
from offtrace.replay.engine.report import Mismatch, Report, Skipped
from offtrace.replay.engine.timings import Timing
from offtrace.replay.tools.edit.editor import Editor
from offtrace.replay.tools.edit.idle import Idle, rewritten_by
from offtrace.tracer.trace.reader import Trace

_UNDEFINED = re.compile(r"is non-deterministic|left [\d,]+ of [\d,]+ bytes unwritten")


def replay_changed(
    trace: Trace, options: Options, edit: Edit, on_message: Send, on_progress: Callable[[int], None]
) -> Report:
    editor = Editor(frozenset(_chosen(trace, edit)), edit.changes, edit.repeat)

    def attempt() -> tuple[Report, list[int]]:
        heard: list[Timing | Idle] = []

        def hear(message: object) -> None:
            if isinstance(message, Timing | Idle):
                heard.append(message)
            on_message(message)

        probed = replace(options, probes=(editor, *options.probes))
        report = replay_trace(trace, probed, on_message=hear, on_progress=on_progress)
        report.timings = [each for each in heard if isinstance(each, Timing)]
        return report, [each.call for each in heard if isinstance(each, Idle)]

    report, idle = attempt()
    if idle and not report.mismatches:
        editor.spoilable = {call: rewritten_by(trace, trace.call(call), options) for call in idle}
        report, idle = attempt()
    if edit.changes and any(map(_undefined, report.skipped)):
        _blame(report, replay_trace(trace, replace(options, probes=())))
    report.skipped += [
        Skipped(
            call,
            f"{trace.call(call).kernel} leaves its memory as it was, even unchanged, so a kernel "
            "that does nothing would match too; use a launch that writes something",
        )
        for call in idle
    ]
    if edit.repeat and not report.timings:
        report.notes.append("nothing was timed: no launch of the kernel could be run on its own")
    return report


def _chosen(trace: Trace, edit: Edit) -> list[str]:
    kernels, changes = Kernels.of(trace), edit.changes
    if edit.kernel is not None:
        return kernels.named(edit.kernel)
    if changes.flags().keys() & {"--arg", "--global", "--local"}:
        return [kernels.only(None)]
    if not changes.source or len(kernels.first_calls) == 1:
        return list(kernels.first_calls)
    defined = [
        name
        for name, call in kernels.first_calls.items()
        if backend_of(trace.call(call)).defines(changes.source, name)
    ]
    return defined or [kernels.only(None)]


def _blame(report: Report, unchanged: Report) -> None:
    """What one replay cannot tell from an undefined result, the unchanged kernel's can."""
    if unchanged.mismatches:
        return
    excused = {(each.call, _undefined(each)) for each in unchanged.skipped}
    for skipped in list(report.skipped):
        if (how := _undefined(skipped)) and (skipped.call, how) not in excused:
            report.skipped.remove(skipped)
            said = skipped.reason.partition(", and the rest matches")[0]
            report.mismatches.append(Mismatch(skipped.call, f"{said}. Unchanged, it does not"))


def _undefined(skipped: Skipped) -> str | None:
    found = _UNDEFINED.search(skipped.reason)
    return found[0] if found else None
