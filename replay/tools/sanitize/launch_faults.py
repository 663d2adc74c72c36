"""The rules that are found by replaying with guard zones and a filling in unwritten memory.

A filling may crash a faulty kernel. The replay then starts again, with a plan that narrows down the
cause and avoids it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

from offtrace.replay.backends.cuda.replayer import KernelFault
from offtrace.replay.backends.registry import API_OF
from offtrace.replay.engine import heartbeat, kinds
from offtrace.replay.engine.launch import Launch
from offtrace.replay.engine.messages import Hazard, Refusal, Send, Suspect, Tainted
from offtrace.replay.engine.printed_text import TextNotCompared
from offtrace.replay.engine.report import Mismatch, Skipped
from offtrace.replay.engine.run import Probe, Run, Stop
from offtrace.replay.engine.supervision import Ending
from offtrace.replay.tools.sanitize import experiment, wording
from offtrace.replay.tools.sanitize.breakdowns import Breakdowns
from offtrace.replay.tools.sanitize.experiment import FILLING, ZERO, Dependence, Plan, Running
from offtrace.replay.tools.sanitize.failed_calls import report_failed_launches
from offtrace.replay.tools.sanitize.first_nan import find_first_nan
from offtrace.replay.tools.sanitize.guarding_probe import GuardingProbe
from offtrace.replay.tools.sanitize.launch_probe import LaunchProbe
from offtrace.replay.tools.sanitize.report import Finding, Rule
from offtrace.replay.tools.sanitize.session import Session, title_of_launch
from offtrace.replay.tools.sanitize.unwritten import UnwrittenReads
from offtrace.tracer.api.effects import Copy
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.model.declared import functions_with
from offtrace.tracer.model.snapshots import has_snapshot
from offtrace.tracer.trace.call import Call

RULES: tuple[Rule, ...] = (
    "out-of-bounds",
    "uninitialised-read",
    "read-only-write",
    "crash",
    "hang",
)

_COPIES = functions_with(Copy)
_FEW_LAUNCHES = 32  # up to so many all get trials
_MOST_REPLAYS = 12
_MOST_SKIPS = 3  # are listed with their reasons; most later ones follow from those
# A short trace can afford wide guards. After a crash they are widened, to catch a long jump.
_GUARD_BUDGET, _LEAST_GUARD, _MOST_GUARD, _WIDENING = 1 << 27, 1 << 14, 1 << 22, 16
# These are reported in another way, or only say that a result was not compared.
_HARMLESS_SKIPS = (kinds.NotCompared.kind, kinds.Gap.kind, kinds.Died.kind, TextNotCompared.kind)


def check_launches(session: Session) -> None:
    refusals: dict[int, Refusal] = {}
    for process in session.trace.index.processes:
        _Search(session, process, refusals).run()
    report_failed_launches(session, refusals)
    if session.chosen and has_snapshot(session.trace):
        why = "the trace has its contents, but not which of them the program wrote"
        session.leave_unchecked(["uninitialised-read"], "memory from before the recording", why)


@dataclass
class _Replay:
    """What one worker said."""

    running: Running | None = None
    fault: str | None = None
    examined: set[int] = field(default_factory=set)
    has_untried: bool = False
    skimmed: list[int] | None = None  # None if it did not begin to
    is_damaged: bool = False
    departs: bool = False  # some results are not the recorded ones
    saw_non_finite: bool = False
    digests: dict[tuple[int, int], int] = field(default_factory=dict)  # of read-backs
    hazards: dict[str | None, str] = field(default_factory=dict)
    others: list[Any] = field(default_factory=list)

    def receive(self, message: object) -> None:
        match message:
            case Running():
                self.running = message
            case experiment.Examined(call, had_trials):
                self.running = None
                self.examined.add(call)
                self.has_untried |= not had_trials
            case experiment.Skimmed(calls):
                self.skimmed = self.skimmed or []
                self.skimmed += calls
                self.examined.update(calls)
                self.has_untried = True
            case experiment.GuardDamaged():
                self.is_damaged = True
            case experiment.CameBack(call, address, digest):
                self.digests[call, address] = digest
            case experiment.DeviceFault(status):
                self.fault = status
            case Mismatch() if message.kind == KernelFault.kind:
                self.fault = message.fields["status"]
            case experiment.SawNonFinite():
                self.saw_non_finite = True
            case Suspect():
                self.departs = True
            case Hazard(kernel, cause):
                self.hazards[kernel] = cause
            case _:
                self.others.append(message)

    @property
    def has_stray_access(self) -> bool:
        return any(
            isinstance(each, experiment.Overrun)
            or (isinstance(each, Dependence) and each.zone.part != "unwritten")
            for each in self.others
        )


def _ignore(message: object) -> None:
    pass


@dataclass
class _Limit(Probe):
    launches: int

    def waits_for(self, call: Call) -> bool:
        return True

    def before(self, run: Run, launch: Launch) -> None:
        if not self.launches:
            raise Stop
        self.launches -= 1


class _Search:
    def __init__(self, session: Session, process: int, refusals: dict[int, Refusal]) -> None:
        self._session, self._trace, self._process = session, session.trace, process
        self._refusals, self._breakdowns = refusals, Breakdowns(session, process)
        mine = (c.id[(c.process == process) & (c.status == 0)] for c in self._trace.columns())
        chosen = frozenset(i for ids in mine for i in session.chosen.intersection(ids.tolist()))
        self._plan = Plan(chosen, session.is_narrowed or len(chosen) <= _FEW_LAUNCHES)
        is_whole_run = not (self._trace.index.unfinished or self._trace.index.signal)
        self._plan.skims = is_whole_run and not self._plan.tries_all
        affordable = 1 << (_GUARD_BUDGET // len(self._trace) or 1).bit_length() - 1
        self._guard_bytes = min(max(affordable, _LEAST_GUARD), _MOST_GUARD)
        self._is_widened = False
        self._skips = 0
        self._fatal: list[Dependence] = []  # zones whose filling crashed a kernel

    def run(self) -> None:
        for _ in range(_MOST_REPLAYS):
            replay, ending = self._replay()
            if not self._changed_plan(replay, ending):
                break
        self._session.guard_bytes[self._process] = self._guard_bytes
        rerun = partial(self._rerun, len(replay.examined))
        unwritten = UnwrittenReads(self._session, self._plan, rerun)
        for message in (*self._fatal, *replay.others):
            self._report(message, unwritten)
        unwritten.report(replay.digests)
        for message in replay.others:
            if isinstance(message, experiment.UnwrittenResult):
                self._report_unwritten_result(message)
        if replay.saw_non_finite:
            find_first_nan(self._session, self._plan, rerun)
        if calls := replay.skimmed:
            first = title_of_launch(self._trace.call(calls[0]))
            why = "in a long trace, only some repeats get it; --launches examines those chosen"
            self._session.leave_unchecked(
                ["read-only-write"], first, why, len(calls), optional=True
            )
        self._report_end(replay, ending)
        self._report_death(replay)

    def _replay(self) -> tuple[_Replay, Ending]:
        replay = _Replay()
        ending = self._session.replay(
            self._process,
            [LaunchProbe(self._plan)],
            replay.receive,
            lambda *times: self._breakdowns.stall(replay.running, *times),
            poisons=(FILLING, ZERO),
            guard_bytes=self._guard_bytes,
        )
        if ending.breakdown and ending.heartbeat[heartbeat.CURRENT_CALL] == heartbeat.STARTING:
            raise OfftraceError(
                f"the replay {ending.breakdown} before its first call; a driver may be at fault, "
                "see `offtrace devices`"
            )
        return replay, ending

    def _rerun(self, launches: int, probes: Sequence[Probe], receive: Send, filling: int) -> bool:
        """It stops after as many launches as the first replay got through."""
        ending = self._session.replay(
            self._process,
            [_Limit(launches), *probes],
            receive,
            poisons=(filling, ZERO),
        )
        return ending.heartbeat[heartbeat.LAUNCHES] >= launches and not ending.breakdown

    def _changed_plan(self, replay: _Replay, ending: Ending) -> bool:
        """Whether another replay would show more."""
        plan, running = self._plan, replay.running
        has_failed = replay.is_damaged or any(isinstance(m, Mismatch) for m in replay.others)
        if replay.skimmed is not None and (ending.breakdown or replay.fault or has_failed):
            plan.skims = False
            return True
        if not (ending.breakdown or replay.fault):
            # A launch with no trials had the filling too, so the recorded results vouch for it.
            is_vouched = ending.heartbeat[heartbeat.RESULTS] and not replay.departs
            if plan.tries_all or not replay.has_untried or is_vouched or replay.has_stray_access:
                return False
            plan.tries_all, plan.skims = True, False
            return True
        if ending.is_inconclusive and ending.crash:
            return False
        if running and running.zones and running.usual_seconds is not None:
            return self._narrow_down(running)
        if running and running.zones and running.call not in plan.forced:
            plan.forced.add(running.call)
            return True
        if ending.stall or self._is_widened or not (running or replay.examined):
            return False
        wider, probes = self._guard_bytes * _WIDENING, [GuardingProbe(plan)]
        self._session.guard_bytes[self._process] = wider
        launches = len(replay.examined) + bool(running)
        self._is_widened = self._rerun(launches, probes, _ignore, FILLING)
        self._guard_bytes = wider if self._is_widened else self._guard_bytes
        return self._is_widened

    def _narrow_down(self, running: Running) -> bool:
        """The kernel has run with zeros in all zones, and broke down with another filling."""
        plan, kernel = self._plan, self._trace.call(running.call).kernel
        if len(running.zones) > 1 and running.call not in plan.one_by_one:
            plan.one_by_one.add(running.call)
            return True
        if len(running.zones) == 1:
            zone = running.zones[0]
            self._fatal.append(Dependence(running.call, zone, ZERO, None, holes=running.holes))
        else:
            why = "it breaks down unless they hold zeros, and no one argument is the cause"
            self._leave(running.call, ("out-of-bounds", "uninitialised-read"), why)
        plan.one_by_one.discard(running.call)
        plan.zeroed |= {(kernel, zone.role) for zone in running.zones}
        return True

    def _report(self, message: object, unwritten: UnwrittenReads) -> None:
        session, call_of = self._session, self._trace.call
        match message:
            case experiment.Overrun(call, zone):
                session.add(wording.overrun(call_of(call), message), same=zone.part)
            case experiment.ReadOnlyWrite(call):
                session.add(wording.read_only_write(call_of(call), message))
            case Dependence(call, zone) if zone.part != "unwritten":
                session.add(wording.guard_read(call_of(call), message), same=("read", zone.part))
            case Dependence():
                unwritten.suspects.append(message)
            case experiment.NotChecked(call, rules, why):
                self._leave(call, cast(tuple[Rule, ...], rules), why)
            case Refusal(call):
                self._refusals[call] = message
            case Mismatch(call, text) if message.kind == kinds.Deadlock.kind:
                advice = "Set the user event before this call, or from another thread."
                session.add(Finding("hang", "error", call, text, advice))
            case Mismatch(call) if message.kind == kinds.OtherResult.kind and call_of(call).status:
                pass  # guard zones may change how an invalid call fails
            case Skipped(call, text) | Mismatch(call, text) if message.kind not in _HARMLESS_SKIPS:
                self._skips += 1
                why = text if self._skips <= _MOST_SKIPS else "they could not be replayed either"
                session.leave_unchecked(RULES, f"call {call}", why)

    def _report_unwritten_result(self, seen: experiment.UnwrittenResult) -> None:
        """Only of OpenCL's reads, which the program asks for: a map may come before its writes."""
        call, session = self._trace.call(seen.call), self._session
        is_read = API_OF[call.function] == "opencl" and call.function in _COPIES
        is_partly_uploaded = seen.unwritten < seen.size and not seen.writer
        if not is_read or is_partly_uploaded or session.is_narrowed:
            return
        # An earlier fault may have left those bytes out, or copied them there.
        earlier = (each for each in session.findings if each.call < call.id)
        launches = [each for each in earlier if each.kernel]
        if not any(f.rule == "uninitialised-read" or f.object == seen.name for f in launches):
            session.add(wording.unwritten_result(call, seen))

    def _leave(self, call: int, rules: tuple[Rule, ...], why: str) -> None:
        self._session.leave_unchecked(rules, title_of_launch(self._trace.call(call)), why)

    def _first_error(self, call: int) -> Finding | None:
        """An overrun up to this call, which may have damaged other memory."""
        earlier = (each for each in self._session.findings if each.call <= call)
        return next((each for each in earlier if each.rule == "out-of-bounds"), None)

    def _report_end(self, replay: _Replay, ending: Ending) -> None:
        session, why = self._session, "it was not replayed"
        left = set(self._plan.chosen - replay.examined)
        if ending.breakdown or replay.fault:
            running = replay.running
            call = self._trace.call(
                running.call if running else ending.heartbeat[heartbeat.CURRENT_CALL]
            )
            session.broke_down_at[self._process] = call.id
            cause, finding = replay.fault or ending.crash or "", None
            why = f"the replay {ending.breakdown or f'ended in {cause}'} in call {call.id}"
            if ending.stall and running:
                finding = self._breakdowns.hang(call, ending.stall)
                why += "; --timeout waits longer" * (not finding)
            elif cause and not ending.is_inconclusive and (running or call.duration_ns is None):
                finding = self._breakdowns.crash(call, cause, replay.hazards.get(call.kernel))
            if finding and not self._may_be_the_replays_fault(replay, call.id):
                overflowed = any(getattr(each, "fills_guard", False) for each in replay.others)
                session.add(finding, cause=self._first_error(call.id) if overflowed else None)
                left.discard(call.id)
            elif not left:
                session.leave_unchecked(RULES, "the rest of the trace", why)
        if left:
            first = title_of_launch(self._trace.call(min(left)))
            session.leave_unchecked(RULES, first, why, len(left))

    def _report_death(self, replay: _Replay) -> None:
        """The program died of something that the replay, with its guards, survived."""
        skips = (each for each in replay.others if isinstance(each, Skipped))
        for death in (each for each in skips if each.kind == kinds.Died.kind):
            fatal = {each.call for each in self._fatal}
            found = (each for each in self._session.findings if each.call in fatal)
            if cause := next(found, None) or self._first_error(len(self._trace)):
                crash = Finding("crash", "error", death.call, death.reason, "")
                self._session.add(crash, cause=cause)
            else:
                self._session.leave_unchecked(["crash", "hang"], "the program's end", death.reason)

    def _may_be_the_replays_fault(self, replay: _Replay, call: int) -> bool:
        """A kernel may break down because a call before it could not be replayed."""
        return any(isinstance(each, Tainted) and each.call <= call for each in replay.others)
