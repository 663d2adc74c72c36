"""Replays a trace with changes to its launches, and checks those."""

from collections.abc import Callable
from dataclasses import replace

from offtrace.replay.backends.registry import backend_of
from offtrace.replay.backends.replaying import replay_trace
from offtrace.replay.backends.shared.changes import Edit
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.kinds import Breakdown, Finding
from offtrace.replay.engine.messages import Send
from offtrace.replay.engine.picking import Kernels
from offtrace.replay.engine.report import Report, Skipped
from offtrace.replay.engine.timings import Timing
from offtrace.replay.tools.edit.editor import Editor, RunningUnchanged
from offtrace.replay.tools.edit.idle import Idle, rewritten_by
from offtrace.tracer.trace.reader import Trace


class IdleKernel(Finding):
    template = (
        "{kernel} leaves its memory as it was, even unchanged, so a kernel that does nothing "
        "would match too; use a launch that writes something"
    )
    kernel: str | None


def replay_changed(
    trace: Trace, options: Options, edit: Edit, on_message: Send, on_progress: Callable[[int], None]
) -> Report:
    editor = Editor(frozenset(_chosen(trace, edit)), edit.changes, edit.repeat)
    probed = replace(options, probes=(editor, *options.probes))

    def attempt() -> tuple[Report, list[int]]:
        timings, idle, running = [], [], list[str]()

        def hear(message: object) -> None:
            match message:
                case Timing():
                    timings.append(message)
                case Idle(call):
                    idle.append(call)
                case RunningUnchanged(str(kernel)):
                    running.append(kernel)
                case RunningUnchanged(None):
                    running.pop()
            on_message(message)

        report = replay_trace(trace, probed, on_message=hear, on_progress=on_progress)
        if running:  # the edit may well be the fix for that
            ends = (f for f in (*report.mismatches, *report.skipped) if f.kind == Breakdown.kind)
            editor.broken[running[0]] = next((each.fields["what"] for each in ends), "fails")
            return attempt()
        report.timings = timings
        return report, idle

    report, idle = attempt()
    if idle and not report.mismatches:
        editor.scrubbable = {call: rewritten_by(trace, trace.call(call), options) for call in idle}
        report, idle = attempt()
    report.skipped += [Skipped.of(id_, IdleKernel(kernel=trace.call(id_).kernel)) for id_ in idle]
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
