"""Walks one process's calls in their recorded order, and hands each to its API's replayer."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from offtrace.replay.engine.conditions import use_recorded_variables
from offtrace.replay.engine.deaths import report_death
from offtrace.replay.engine.heartbeat import CALLS, CURRENT_CALL, IDLE_CALLS
from offtrace.replay.engine.job import Job
from offtrace.replay.engine.kinds import Gap, NotReplayed
from offtrace.replay.engine.launch_outputs import LaunchOutputs
from offtrace.replay.engine.messages import Send
from offtrace.replay.engine.printed_text import report_printed_text
from offtrace.replay.engine.read_backs import AllJudged
from offtrace.replay.engine.run import Probe, Replayer, Run, Stop, UnreplayableError
from offtrace.tracer.api.effects import Bind
from offtrace.tracer.api.notes import GAP
from offtrace.tracer.model.declared import effects_of
from offtrace.tracer.trace.call import ENTERS, Annotation, Call, Note, Step
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.decoder import CallColumns, Skip
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.records import HAS_NOTES


def replay_process(job: Job, send: Send, heartbeat: memoryview) -> None:
    with Trace(job.path) as trace, contextlib.suppress(Stop, AllJudged):
        options = job.options
        if options.as_recorded:
            use_recorded_variables(trace)
        run = Run(
            trace, job.process, options, options.probes, job.scratch, job.suspects, send, heartbeat
        )
        if trace.meta.get("keep_outputs"):
            run.probes.insert(0, LaunchOutputs())
        replayers = job.open_replayers(run)
        run.replayers = list(replayers.values())
        _walk(run, replayers)
        for replayer in replayers.values():
            replayer.finish()
        report_death(run, replayers.values())
        for probe in run.probes:
            probe.finish(run)
        report_printed_text(run)


def _walk(run: Run, replayers: Mapping[str, Replayer]) -> None:
    table, heartbeat = run.trace.table, run.heartbeat
    # A library above the API is not needed: the calls that it made are in the trace.
    # An API that has no replayer was only queried.
    steppers: dict[str, Callable[[int, Call], None]] = {
        f.name: replayers[api].step if api in replayers and f.role != "layer" else _pass_over
        for f, api in zip(table.functions, table.apis, strict=True)
    }
    for probe in run.probes:
        if probe.sees_steps:
            steppers = {name: partial(_seen_by, probe, run, s) for name, s in steppers.items()}
    passive = {f.name for f in table.functions if f.role == "query" or _only_binds(f.name)}
    gaps = {fact["text"] for fact in run.trace.facts(GAP)}

    def report_gaps(call_id: int, notes: Sequence[Note]) -> None:
        for note in notes:
            if note.get("fact") == "gap" and note["text"] in gaps:
                gaps.remove(note["text"])
                run.findings.skip(call_id, Gap(text=note["text"]))

    for step, call in _steps(run):
        if isinstance(call, Annotation):
            run.active_steps += 1
            report_gaps(min(call.next_call, len(run.trace) - 1), call.notes)
            for replayer in replayers.values():
                replayer.annotation(call)
            continue
        heartbeat[CURRENT_CALL] = call.id
        if gaps:
            report_gaps(call.id, [*call.entry_notes, *call.return_notes])
        heartbeat[CALLS] += step & ENTERS
        if call.function not in passive or call.entry_notes or call.return_notes:
            run.active_steps += 1
        try:
            steppers[call.function](step, call)
        except UnreplayableError as error:
            run.findings.skip(call.id, NotReplayed(function=call.function, why=str(error)))


def _only_binds(function: str) -> bool:
    return {*map(type, effects_of(function))} == {Bind}


def _steps(run: Run) -> Iterator[Step]:
    idle = _idle_calls(run)
    if run.native_runs:
        return run.native_runs.steps(run.process, idle)
    return run.trace.steps(run.process, idle)


def _idle_calls(run: Run) -> Skip | None:
    """Most of PyTorch's calls are queries, which would take longer to decode than the rest."""
    if not run.idle_functions or any(probe.sees_steps for probe in run.probes):
        return None
    is_idle = np.array([each.name in run.idle_functions for each in run.trace.table.functions])

    def skip(calls: CallColumns, allowed: Column) -> Column:
        is_plain = (calls.status == 0) & (calls.flags & HAS_NOTES == 0)
        skipped = np.asarray(allowed & is_plain & is_idle.take(calls.function))
        run.heartbeat[IDLE_CALLS] += int(skipped.sum())
        return skipped

    return skip


def _seen_by(
    probe: Probe, run: Run, stepper: Callable[[int, Call], None], step: int, call: Call
) -> None:
    probe.before_step(run, step, call)
    try:
        stepper(step, call)
    except UnreplayableError:
        probe.after_step(run, step, call)
        raise
    probe.after_step(run, step, call)


def _pass_over(step: int, call: Call) -> None:
    pass
