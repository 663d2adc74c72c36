"""Re-issues each call as it enters, and waits and checks as it returns."""

from collections.abc import Sequence
from functools import partial

from offtrace.replay.backends.opencl import (
    capabilities,
    commands,
    completions,
    contexts,
    emulation,
    failures,
    kernels,
    launches,
    maps,
    memory,
    programs,
    queries,
    queues,
    rebuilding,
    svm,
    transfers,
)
from offtrace.replay.backends.opencl.driver import FUNCTIONS, RefusedError
from offtrace.replay.backends.opencl.objects import Object
from offtrace.replay.backends.opencl.outstanding import first_outstanding
from offtrace.replay.backends.opencl.references import count_reference
from offtrace.replay.backends.opencl.state import Handler, OwnEvent, State
from offtrace.replay.backends.opencl.sync import synchronise
from offtrace.replay.engine.heartbeat import CURRENT_CALL, LAUNCHES
from offtrace.replay.engine.kinds import CommandFailed, NotReplayed, OtherResult, Remark
from offtrace.replay.engine.run import Run, UnreplayableError
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.api.vocabulary import Function
from offtrace.tracer.trace.call import ENTERS, RETURNS, WHOLE, Aside, Call

_SUBJECTS = (
    contexts, queues, memory, transfers, maps, svm, rebuilding, programs, kernels, launches,
    emulation, queries,
)  # fmt: skip
_WAITS = ("clFinish", "clFlush", "clWaitForEvents")


def handler_of(function: Function) -> Handler:
    for subject in _SUBJECTS:
        if function.name in subject.HANDLERS:
            handler: Handler = subject.HANDLERS[function.name]
            return handler
    for name, type_ in function.params.items():
        if type_.effect in ("retain", "release"):
            return partial(count_reference, name, type_.effect == "retain")
    if "event_wait_list" in function.params:
        return commands.enqueue
    is_hint = "pfn_notify" in function.params or function.name.startswith("clUnload")
    return _hint if is_hint else _plain


def _plain(s: State, call: Call) -> None:
    result = s.issue(call)
    if FUNCTIONS[call.function].result.effect == "new":
        s.objects[call.result] = Object(result)


def _hint(s: State, call: Call) -> None:
    """It changes no result, and another driver may not have it."""
    if s.devices.same_driver:
        s.issue(call)


def _bar(reason: str, s: State, call: Call) -> None:
    raise UnreplayableError(reason)


class Replayer:
    def __init__(self, run: Run) -> None:
        self.s = State(run)
        run.host.users.append(partial(completions.in_use, self.s))
        self._handlers = {name: handler_of(function) for name, function in FUNCTIONS.items()}
        if not self.s.devices.same_driver:
            self._handlers |= {
                name: partial(_bar, why) for name, why in capabilities.survey(self.s).items()
            }
        self._waits: dict[int, Sequence[OwnEvent] | None] = {}
        self._unfinished: list[Call] = []

    def step(self, step: int, call: Call) -> None:
        s = self.s
        if call.entry_notes and step & ENTERS:
            completions.take(s, call.entry_notes)
        try:
            if call.inner:
                pass
            elif call.entry_notes and not call.status and (missing := call.note("missing")):
                if step & ENTERS:
                    emulation.pass_over(s, call, missing["text"])
            elif step != WHOLE or call.status:
                self._irregular_step(step, call)
            elif events := self._handlers[call.function](s, call):
                self._wait(call, events)
            if s.run.options.sync and step & ENTERS and not (call.inner or call.status):
                synchronise(s, call)
        except RefusedError as refusal:
            self._report(call, refusal)
        except UnreplayableError as error:
            s.findings.skip(call.id, NotReplayed(function=call.function, why=str(error)))
        if (call.return_notes or s.pending) and step & RETURNS:
            completions.take(s, call.return_notes, call.id)

    def _irregular_step(self, step: int, call: Call) -> None:
        s, handler = self.s, self._handlers[call.function]
        if call.status:
            # What made it fail may lie between its entry and its return.
            if step & RETURNS:
                failures.repeat_failed(s, call, handler)
        elif step == RETURNS:
            if events := self._waits.pop(call.id, None):
                self._wait(call, events)
        elif call.duration_ns is not None:
            begin = queues.begin_finish if call.function == "clFinish" else handler
            self._waits[call.id] = begin(s, call)
        elif s.run.trace.index.ending in ("exit", "signal"):
            self._unfinished.append(call)

    def _wait(self, call: Call, events: Sequence[OwnEvent]) -> None:
        if status := commands.wait(self.s, events):
            self._report(call, RefusedError(status), is_fault=True)

    def _report(self, call: Call, refusal: RefusedError, *, is_fault: bool = False) -> None:
        """What another device refuses cannot replay there. A failed wait is a fault anywhere."""
        findings, log = self.s.findings, f"\n{refusal.detail}" if refusal.detail else ""
        refused = OtherResult(
            function=call.function, replayed=str(refusal), recorded="succeeded", log=log
        )
        is_fault = is_fault or call.function in _WAITS
        if is_fault or self.s.devices.same_device:
            findings.mismatch(call.id, refused, taints=True)
        else:
            findings.skip(call.id, refused)

    def aside(self, aside: Aside) -> None:
        completions.take(self.s, aside.notes)

    def outstanding(self) -> Call | None:
        return first_outstanding(self.s.run.trace, self.s.run.process)

    def finish(self) -> None:
        s = self.s
        for call in self._unfinished:
            s.run.heartbeat[CURRENT_CALL] = call.id
            failures.repeat_unfinished(s, call)
        if unseen := sorted(each.call for each in s.pending.values() if each.source):
            text = (
                f"the program never waited for {counted(len(unseen), 'read')} (the first is call "
                f"{unseen[0]}), so the trace holds nothing to compare there"
            )
            s.findings.note(Remark(text=text))
        s.run.beat()
        s.run.heartbeat[LAUNCHES] -= len(s.gated_launches)
        try:
            commands.finish_all(s)
        except RefusedError as refusal:
            what = "the commands that were left after this call"
            s.findings.mismatch(
                s.run.heartbeat[CURRENT_CALL], CommandFailed(what=what, status=str(refusal))
            )
