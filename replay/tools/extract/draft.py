"""Writes a draft of a capsule: the chosen launches, with their memory exactly as it was."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from offtrace.replay.backends.replaying import replay_trace, run_probes
from offtrace.replay.backends.shared.devices import recorded_titles
from offtrace.replay.engine.heartbeat import CURRENT_CALL
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.kinds import Uncaptured
from offtrace.replay.engine.messages import RanOn, Suspect
from offtrace.replay.engine.report import Mismatch, Skipped
from offtrace.replay.engine.runner import default_watchdog
from offtrace.replay.engine.supervision import Ending
from offtrace.replay.tools.arguments import Progress
from offtrace.replay.tools.extract.snapshots import (
    Began,
    Ended,
    MayLackInput,
    Read,
    SnapshotProbe,
    Write,
)
from offtrace.tracer.analysis.text import counted, suggested
from offtrace.tracer.api import notes
from offtrace.tracer.api.notes import HOOKED
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.composer import Composer, composing
from offtrace.tracer.trace.reader import Trace

LAUNCH_SECONDS = 20


@dataclass
class DraftLaunch:
    """Where a launch's memory is in the draft. Transfers are call ids, by the operand's key."""

    keys: list[int] = field(default_factory=list)
    writes: dict[int, int] = field(default_factory=dict)
    reads: dict[int, int] = field(default_factory=dict)


@dataclass
class Draft:
    path: Path
    numbers: list[int] = field(default_factory=list)  # of its launches, in the source
    finished: dict[int, DraftLaunch] = field(default_factory=dict)  # by their ids in the draft
    origin: str = ""  # of the expected outputs
    changes_memory: bool = False
    warnings: list[str] = field(default_factory=list)


def write_draft(
    trace: Trace,
    launches: Sequence[Call],
    path: Path,
    options: Options,
    on_progress: Progress,
    *,
    hangs: bool = False,
) -> Draft:
    """Runs the trace's code up to the last of these launches. If that `hangs`, it does not wait."""
    if len({launch.process for launch in launches}) > 1:
        raise OfftraceError("those launches are of several processes; extract each one's alone")
    meta = {"timing": False, "keep_outputs": False, "sanitize": False}
    facts = map(dict, trace.facts(HOOKED))
    with composing(path, trace, meta=meta, facts=facts, is_capsule=True) as composer:
        composer.end_as("exit", 0)
        writer = _DraftWriter(trace, launches, composer, Draft(path))

        def watchdog(call: int, lasted: float, idle: float) -> str | None:
            on_progress(call)
            if hangs and writer.running is launches[-1]:
                return "it is known to hang"
            timeout = options.timeout or (LAUNCH_SECONDS if writer.running else None)
            return default_watchdog(trace, timeout)(call, lasted, idle)

        probed = replace(options, probes=(SnapshotProbe({launch.id for launch in launches}),))
        ending = run_probes(trace, launches[0].process, probed, writer.receive, watchdog)
        if writer.hidden_input and not _confirms_inputs(trace, launches[-1], options, on_progress):
            writer.report_unknown_inputs()
        return writer.conclude(ending)


def _confirms_inputs(trace: Trace, last: Call, options: Options, on_progress: Progress) -> bool:
    """A write that the trace lacks shows only in the results that come back afterwards."""
    if trace.meta.get("keep_outputs"):
        return True
    if not any(
        call.note(notes.OUTPUT) or call.note(notes.PENDING) for call in trace.calls(last.id)
    ):
        return False
    report = replay_trace(trace, options, on_progress=on_progress)
    return not any(each.kind == Uncaptured.kind for each in (*report.skipped, *report.mismatches))


class _DraftWriter:
    def __init__(
        self, trace: Trace, launches: Sequence[Call], composer: Composer, draft: Draft
    ) -> None:
        self._trace, self._composer, self._draft = trace, composer, draft
        self._waiting = {launch.id: launch for launch in launches}
        self._caller = launches[0]
        self.running: Call | None = None
        self.hidden_input: str | None = None
        self._launch, self._launch_id = DraftLaunch(), 0
        self._facts: list[Note] = []
        self._devices: dict[str, None] = {}
        self._origins: dict[bool, bool] = {}  # by whether recorded: whether any of those changed
        self._problems: dict[int, str] = {}  # by call

    def receive(self, message: object) -> None:
        match message:
            case Call():
                self._add(message)
            case Write(call, key):
                self._launch.writes[key] = self._add(call)
            case Began(source_call, call, keys, facts):
                self._launch_id, self._launch.keys = self._add(call), keys
                self._facts += [fact for fact in facts if fact not in self._facts]
                self.running = self._waiting.pop(source_call)
                self._draft.numbers.append(self.running.launch or 0)
            case Read(call, key, is_recorded, is_changed):
                self._launch.reads[key] = self._add(call)
                self._origins[is_recorded] = self._origins.get(is_recorded, False) or is_changed
            case Ended():
                self._draft.finished[self._launch_id] = self._launch
                self.running, self._launch = None, DraftLaunch()
            case MayLackInput(cause):
                self.hidden_input = cause
            case RanOn(device):
                self._devices[device] = None
            case Mismatch(call_id, text) | Skipped(call_id, text):
                self._problems.setdefault(call_id, text)
            case Suspect(call_id) if not self._trace.meta.get("keep_outputs"):
                self._problems.setdefault(call_id, "what it read back differs from the recording")

    def _add(self, call: Call) -> int:
        caller = self._caller
        thread: dict[str, Any] = {"process": 1, "pid": caller.pid, "tid": caller.tid, "depth": 0}
        at_once = replace(call, synthetic=True, start_ns=0, duration_ns=0, **thread)
        return self._composer.add_call(at_once)

    def conclude(self, ending: Ending) -> Draft:
        draft, composer = self._draft, self._composer
        if self.running:
            self._report_missing_outputs(self.running, ending)
        elif self._waiting:
            raise OfftraceError(self._why_unreached(next(iter(self._waiting.values())), ending))
        if self._problems:
            call, text = next(iter(self._problems.items()))
            others = len(self._problems) - 1
            more = f"; and {counted(others, 'more call')}" if others else ""
            draft.warnings.append(
                "the capsule's state may not be the program's, since the replay that made it "
                f"departed from the recording (call {call}: {text.splitlines()[0]}{more})"
            )
            composer.add_fact(notes.WARNING.new({"text": draft.warnings[-1]}))
        draft.origin, draft.changes_memory = self._origin(), any(self._origins.values())
        about: notes.Capsule = {
            "trace": self._trace.path.name,
            "launches": draft.numbers,
            "outputs": draft.origin,
        }
        for fact in (*self._facts, notes.CAPSULE.new(about)):
            composer.add_fact(fact)
        return draft

    def _origin(self) -> str:
        """Memory that no launch changed does not count, unless there is no other."""
        titles = {
            False: f"a replay on {', '.join(self._devices)}",
            True: f"the recording on {', '.join(recorded_titles(self._trace))}",
        }
        changed = [is_recorded for is_recorded, any_changed in self._origins.items() if any_changed]
        return " and ".join(titles[each] for each in sorted(changed) or sorted(self._origins)[-1:])

    def report_unknown_inputs(self) -> None:
        text = (
            f"the capsule's inputs may not be the program's: {self.hidden_input}. "
            "Record with --keep-outputs to get them"
        )
        self._composer.add_fact(notes.GAP.new({"text": text}))
        self._draft.warnings.append(text)

    def _report_missing_outputs(self, launch: Call, ending: Ending) -> None:
        what = ending.breakdown or f"failed ({self._problems.pop(launch.id, 'refused')})"
        text = f"the capsule has no outputs of launch {launch.launch}, which {what}"
        self._composer.add_fact(notes.GAP.new({"text": text}))
        later = "; the later launches are left out" if self._waiting else ""
        longer = "; --timeout waits longer" if ending.stall else ""
        self._draft.warnings.append(text + later + longer)

    def _why_unreached(self, launch: Call, ending: Ending) -> str:
        start = f"launch {launch.launch} cannot be extracted"
        if what := ending.breakdown:
            call, sync = ending.heartbeat[CURRENT_CALL], ("replay", self._trace.path, "--sync")
            return (
                f"{start}: the replay {what} before it ran, at call {call}. {suggested(*sync)} "
                "names the launch at fault, which can be extracted"
            )
        first = next(iter(self._problems.items()), (launch.id, "it never ran in the replay"))
        return f"{start}: {self._problems.get(launch.id, first[1])}" + (
            f" (first at call {first[0]}: {first[1]})" if first[0] != launch.id else ""
        )
