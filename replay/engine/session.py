"""Walks one process's calls in their recorded order, and hands each to its API's replayer."""

import contextlib
from collections.abc import Callable, Sequence

from offtrace.replay.backends.registry import apis_called, part
from offtrace.replay.engine.job import CALLS, CURRENT_CALL, Job
from offtrace.replay.engine.launch_outputs import KeptOutputs
from offtrace.replay.engine.read_backs import AllJudged
from offtrace.replay.engine.run import Replayer, Run, Stop, UnreplayableError
from offtrace.replay.engine.supervision import Send
from offtrace.tracer.trace.call import ENTERS, Aside, Call, Note
from offtrace.tracer.trace.reader import Trace


def replay_process(job: Job, send: Send, pulse: memoryview) -> None:
    with Trace(job.path) as trace, contextlib.suppress(Stop, AllJudged):
        run, apis = Run(trace, job, send, pulse), apis_called(trace, job.process)
        if trace.meta.get("keep_outputs"):
            run.probes.insert(0, KeptOutputs())
        replayers = {api: part(api, "replayer").Replayer(run) for api in apis}
        _walk(run, replayers)
        for replayer in replayers.values():
            replayer.finish()
        for probe in run.probes:
            probe.finish(run)


def _walk(run: Run, replayers: dict[str, Replayer]) -> None:
    table, pulse = run.trace.table, run.pulse
    # A library above the API is not needed: the calls that it made are in the trace.
    steppers: dict[str, Callable[[int, Call], None]] = {
        function.name: _pass_over if function.role == "layer" else replayers[api].step
        for function, api in zip(table.functions, table.apis, strict=True)
        if function.role == "layer" or api in replayers
    }
    gaps = {fact["text"] for fact in run.trace.facts("gap")}

    def report_gaps(call_id: int, notes: Sequence[Note]) -> None:
        for note in notes:
            if note.get("fact") == "gap" and note["text"] in gaps:
                gaps.remove(note["text"])
                run.findings.skip(call_id, note["text"])

    for step, call in run.trace.steps(run.process):
        if isinstance(call, Aside):
            report_gaps(min(call.next_call, len(run.trace) - 1), call.notes)
            for replayer in replayers.values():
                replayer.aside(call)
            continue
        pulse[CURRENT_CALL] = call.id
        if gaps:
            report_gaps(call.id, [*call.entry_notes, *call.return_notes])
        pulse[CALLS] += step & ENTERS
        try:
            steppers[call.function](step, call)
        except UnreplayableError as error:
            run.findings.skip(call.id, f"{call.function}: {error}")


def _pass_over(step: int, call: Call) -> None:
    pass
