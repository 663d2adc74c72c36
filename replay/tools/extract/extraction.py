"""Writes a capsule from what a worker says as it replays up to the chosen launches."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from offtrace.replay.backends.replaying import replay_trace, run_probes
from offtrace.replay.backends.shared.devices import recorded_titles
from offtrace.replay.engine.heartbeat import CURRENT_CALL
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.messages import RanOn, Suspect
from offtrace.replay.engine.report import Mismatch, Skipped
from offtrace.replay.engine.runner import default_watchdog
from offtrace.replay.engine.supervision import Ending
from offtrace.replay.tools.extract.snapshots import Began, Cutting, Ended, Facts
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.composer import Composer, composing
from offtrace.tracer.trace.overwrite import check_capsule_output
from offtrace.tracer.trace.reader import Trace

LAUNCH_SECONDS = 20


@dataclass
class Capsule:
    launches: list[int] = field(default_factory=list)  # as the source numbers them
    origin: str = ""  # of the expected outputs, as a phrase
    is_whole: bool = True  # every chosen launch is there, with its outputs
    warnings: list[str] = field(default_factory=list)


def extract(
    trace: Trace,
    launches: Sequence[Call],
    path: str | os.PathLike[str],
    options: Options,
    on_progress: Callable[[int], None] = lambda call: None,
    *,
    force: bool = False,
) -> Capsule:
    """Runs the trace's code up to the last of these launches."""
    if len({launch.process for launch in launches}) > 1:
        raise OfftraceError("those launches are of several processes; extract each one's alone")
    check_capsule_output(path, trace, force=force)
    meta = {"timing": False, "keep_outputs": False}
    with composing(
        path, trace, meta=meta, facts=trace.facts("hooked"), is_capsule=True
    ) as composer:
        composer.end_as("exit", 0)
        scribe = _CapsuleWriter(trace, launches, composer, options.timeout, on_progress)
        probed = replace(options, probes=(Cutting({launch.id for launch in launches}),))
        ending = run_probes(trace, launches[0].process, probed, scribe.receive, scribe.watchdog)
        return scribe.conclude(ending)


class _CapsuleWriter:
    def __init__(
        self,
        trace: Trace,
        launches: Sequence[Call],
        composer: Composer,
        timeout: float | None,
        on_progress: Callable[[int], None],
    ) -> None:
        self._trace, self._composer, self._on_progress = trace, composer, on_progress
        self._waiting = {launch.id: launch for launch in launches}
        self._caller, self._timeout = launches[0], timeout
        self._capsule = Capsule()
        self._running: Call | None = None
        self._facts: list[Note] = []
        self._devices: dict[str, None] = {}
        self._origins: set[bool] = set()
        self._problems: dict[int, str] = {}  # by call

    def receive(self, message: Any) -> None:
        match message:
            case Call():
                self._add(message)
            case Facts(facts):
                self._facts += [fact for fact in facts if fact not in self._facts]
            case Began(call):
                self._running = self._waiting.pop(call)
                self._capsule.launches.append(self._running.launch or 0)
            case Ended(from_recording):
                self._running = None
                self._origins.add(from_recording)
            case RanOn(device):
                self._devices[device] = None
            case Mismatch(call, text) | Skipped(call, text):
                self._problems.setdefault(call, text)
            case Suspect(call) if not self._trace.meta.get("keep_outputs"):
                self._problems.setdefault(call, "what it read back differs from the recording")

    def _add(self, call: Call) -> None:
        caller = self._caller
        thread: dict[str, Any] = {"process": 1, "pid": caller.pid, "tid": caller.tid, "depth": 0}
        self._composer.add_call(replace(call, synthetic=True, start_ns=0, duration_ns=0, **thread))

    def watchdog(self, call: int, lasted: float, idle: float) -> str | None:
        self._on_progress(call)
        timeout = self._timeout or (LAUNCH_SECONDS if self._running else None)
        return default_watchdog(self._trace, timeout)(call, lasted, idle)

    def conclude(self, ending: Ending) -> Capsule:
        capsule, composer = self._capsule, self._composer
        if self._running:
            self._lack_outputs(self._running, ending)
        elif self._waiting:
            raise OfftraceError(self._why_unreached(next(iter(self._waiting.values())), ending))
        if self._problems:
            call, text = next(iter(self._problems.items()))
            others = len(self._problems) - 1
            more = f"; and {counted(others, 'more call')}" if others else ""
            capsule.warnings.append(
                "the capsule's state may not be the program's, since the replay that made it "
                f"departed from the recording (call {call}: {text.splitlines()[0]}{more})"
            )
            composer.add_fact({"fact": "warning", "text": capsule.warnings[-1]})
        origins = {
            True: f"the recording on {', '.join(recorded_titles(self._trace))}",
            False: f"a replay on {', '.join(self._devices)}",
        }
        capsule.origin = " and ".join(origins[each] for each in sorted(self._origins))
        source = {"trace": self._trace.path.name, "launches": capsule.launches}
        for fact in (*self._facts, {"fact": "capsule", **source, "outputs": capsule.origin}):
            composer.add_fact(fact)
        return capsule

    def _lack_outputs(self, launch: Call, ending: Ending) -> None:
        what = ending.breakdown or f"failed ({self._problems.pop(launch.id, 'refused')})"
        text = f"the capsule has no outputs of launch {launch.launch}, which {what}"
        self._composer.add_fact({"fact": "gap", "text": text})
        later = "; the later launches are left out" if self._waiting else ""
        longer = "; --timeout waits longer" if ending.stall else ""
        self._capsule.warnings.append(text + later + longer)
        self._capsule.is_whole = False

    def _why_unreached(self, launch: Call, ending: Ending) -> str:
        start = f"launch {launch.launch} cannot be extracted"
        if what := ending.breakdown:
            return (
                f"{start}: the replay {what} before it ran, at call "
                f"{ending.heartbeat[CURRENT_CALL]}. `offtrace replay --sync` names the launch at "
                "fault, which can be extracted"
            )
        first = next(iter(self._problems.items()), (launch.id, "it never ran in the replay"))
        return f"{start}: {self._problems.get(launch.id, first[1])}" + (
            f" (first at call {first[0]}: {first[1]})" if first[0] != launch.id else ""
        )


def trouble_alone(path: Path, options: Options) -> str | None:
    """Why a new capsule does not match, as when its kernel races or has state of its own."""
    with Trace(path) as capsule:
        report = replay_trace(capsule, options)
    found = [each.message for each in report.mismatches] + [each.reason for each in report.skipped]
    return found[0] if found else None
