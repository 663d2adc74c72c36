"""Replays one process's OpenCL calls on a device."""

from collections.abc import Iterator
from functools import partial

from offtrace.replay.backends.opencl import capabilities, commands, contents, queries
from offtrace.replay.backends.opencl.driver import FUNCTIONS, RefusedError
from offtrace.replay.backends.opencl.executor import LiveExecutor
from offtrace.replay.backends.opencl.lowering.emulation import uses_native_kernels
from offtrace.replay.backends.opencl.lowering.executor import Handler
from offtrace.replay.backends.opencl.lowering.lowering import Lowering
from offtrace.replay.backends.opencl.native.loans import OpenclRuns
from offtrace.replay.backends.opencl.native.plans import can_run_natively
from offtrace.replay.backends.opencl.objects import Memory
from offtrace.replay.backends.opencl.recorded import ENQUEUES
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.backends.opencl.whole_copies import download_part
from offtrace.replay.engine.heartbeat import CURRENT_CALL, LAUNCHES
from offtrace.replay.engine.kinds import Adapted, CommandFailed, Remark
from offtrace.replay.engine.launch import Extent
from offtrace.replay.engine.region import Bytes, Region
from offtrace.replay.engine.run import Run, Stop, UnreplayableError
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.api import effects
from offtrace.tracer.model.declared import functions_with
from offtrace.tracer.model.order import incomplete_calls
from offtrace.tracer.trace.call import Call


class Replayer(Lowering):
    def __init__(self, run: Run) -> None:
        self._s = s = State(run)
        self._live = LiveExecutor(s)
        super().__init__(run.trace, self._live, s.user_events)
        run.host.users.append(self._regions_in_use)
        if run.options.sync:
            for name in self.handlers.keys() & {*ENQUEUES, *functions_with(effects.Signal)}:
                self.handlers[name] = partial(self._synchronously, self.handlers[name])
        if uses_native_kernels(run.trace):
            run.conditions.allow_for("a native kernel wrote host memory that a transfer then read")
        barred = {} if s.devices.same_driver else capabilities.survey(s)
        self.handlers |= {name: partial(_bar, why) for name, why in barred.items()}
        asked = (each for each in FUNCTIONS.values() if each.role == "query")
        run.idle_functions |= {each.name for each in asked if queries.is_idle(each)}
        if can_run_natively(s):
            run.native_runs = OpenclRuns(s, self, self._live, barred)

    def _regions_in_use(self) -> Iterator[Region]:
        yield from (place.region for place in self.completions.places())
        yield from (source.region for source, *_ in self._live.staging.writes)

    def _synchronously(self, lower: Handler, call: Call) -> None:
        """Waits after the command, so that a fault shows in the call that caused it."""
        lower(call)
        s, is_launch = self._s, call.launch is not None
        if is_launch and s.user_events.of_queue(call.args["command_queue"]):
            how = f"--sync cannot wait for launch {call.launch}: a user event holds up its queue"
            s.findings.skip(call.id, Adapted(how=how), taints=False)
        try:
            commands.finish_all(s)
        except RefusedError as refusal:  # how a GPU reports a wild access
            what = call.function + f" (launch {call.launch}, kernel {call.kernel})" * is_launch
            s.findings.mismatch(call.id, CommandFailed(what=what, status=str(refusal)))
            raise Stop from None

    def outstanding(self) -> Call | None:
        """The oldest launch that the program had not seen to complete, or else such a command."""
        run = self._s.run
        left = map(run.trace.call, sorted(incomplete_calls(run.trace, run.process)))
        real = (call for call in left if call.function in self.handlers and not call.synthetic)
        return min(real, key=lambda call: (call.launch is None, call.id), default=None)

    def wait(self) -> bool:
        commands.finish_all(self._s)
        return not self._s.used_queues

    def read(self, extent: Extent) -> Bytes | None:
        s = self._s
        try:
            memory = s.svm.get(extent.key) or s.objects[extent.key]
        except (UnreplayableError, LookupError):
            return None
        if not isinstance(memory, Memory) or extent.start + extent.size > memory.size:
            return None
        contents.touch(s, memory)
        return download_part(s, memory, extent.start, extent.size)

    def finish(self) -> None:
        super().finish()
        s = self._s
        s.run.printing_call = self.programs.printing_call
        if unseen := sorted(each.call for each in self.completions.pending.values()):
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
            failed = CommandFailed(what=what, status=str(refusal))
            s.findings.mismatch(s.run.heartbeat[CURRENT_CALL], failed)


def _bar(reason: str, call: Call) -> None:
    raise UnreplayableError(reason)
