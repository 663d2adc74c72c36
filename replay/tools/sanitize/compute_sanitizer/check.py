"""Runs memcheck on every kernel, and racecheck and synccheck on those of the user."""

import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass

from offtrace.replay.engine.runner import default_watchdog
from offtrace.replay.tools.sanitize.compute_sanitizer import findings
from offtrace.replay.tools.sanitize.compute_sanitizer.log import Log, parse
from offtrace.replay.tools.sanitize.compute_sanitizer.probe import ExactBlocks, Launching
from offtrace.replay.tools.sanitize.experiment import ZERO
from offtrace.replay.tools.sanitize.report import Rule
from offtrace.replay.tools.sanitize.session import Session, title_of_launch
from offtrace.tracer.files import scratch_folder
from offtrace.tracer.trace.call import Call

TOOL = "compute-sanitizer"
_SECONDS = {"memcheck": 20, "racecheck": 10, "synccheck": 5}  # unless the user chose the launches
_RULES: dict[str, tuple[Rule, ...]] = {
    "memcheck": ("out-of-bounds",),
    "racecheck": ("kernel-race",),
    "synccheck": ("kernel-race",),
}
_MOST_FAULTY_KERNELS = 4  # each ends a replay
_SLOWDOWN = 5
_OPTIONS = (
    "--demangle", "no", "--show-backtrace", "device", "--report-api-errors", "no",
    "--check-exit-code", "no", "--print-limit", "20",
)  # fmt: skip
# Their kernels are written or generated with care, and use barriers that racecheck may misjudge.
_LIBRARIES = re.compile(r"^libcu(blas|dnn|fft|solver|sparse|rand|tensor)|nccl|torch|xla|triton")


def find_tool() -> str | None:
    toolkits = (os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"), "/usr/local/cuda")
    folders = [*os.get_exec_path(), *(f"{each}/bin" for each in toolkits if each)]
    return shutil.which(TOOL, path=os.pathsep.join(folders))


def check_under_compute_sanitizer(session: Session) -> None:
    if not (launches := session.launches_of("cuda")):
        return
    if not (path := find_tool() if session.uses_compute_sanitizer else None):
        why = "not installed" if session.uses_compute_sanitizer else "turned off"
        why = f"it needs {TOOL}, which is {why}"
        session.leave_unchecked(["kernel-race"], "every CUDA launch", why, optional=True)
        return
    for process, ids in launches.items():
        end, chosen = min(ids[-1], session.broke_down_at.get(process, ids[-1])), set(ids)
        if any(each.rule == "hang" and each.call == end for each in session.findings):
            end -= 1
        calls = [call for call in session.trace.calls(ids[0], end + 1) if call.id in chosen]
        if calls:
            _Process(session, path, process, calls).check()


@dataclass
class _Process:
    session: Session
    path: str
    process: int
    calls: list[Call]  # the launches to check
    _failure: str = ""

    def check(self) -> None:
        if not self._until_clean("memcheck", self.calls):
            self._leave("racecheck", self.calls, self._failure)
            return
        end = self.session.broke_down_at.get(self.process)
        broken = {call.kernel for call in self.calls if call.id == end}
        firsts = {call.kernel: call for call in reversed(self.calls)}
        skipped = {kernel for kernel, call in firsts.items() if self._is_a_librarys(call)}
        why = "a library's kernels are checked for races only if --kernel names them"
        self._leave("racecheck", [call for call in self.calls if call.kernel in skipped], why)
        own = [call for call in self.calls if call.kernel not in skipped | broken]
        if own and self._until_clean("synccheck", own):
            self._until_clean("racecheck", own)

    def _is_a_librarys(self, call: Call) -> bool:
        stack = self.session.trace.stack(call)
        return not self.session.is_narrowed and any(_LIBRARIES.search(f.module) for f in stack)

    def _until_clean(self, tool: str, calls: list[Call]) -> bool:
        """A report may end the replay, which then starts again without checking that kernel.

        Says whether the tool works here.
        """
        session = self.session
        for _ in range(_MOST_FAULTY_KERNELS):
            log, last, breakdown = self._replay(tool, calls)
            reached = [call for call in calls if last and call.id <= last.call]
            if not (last and reached) or (log.trouble and not log.reports):
                why = log.trouble or f"the replay {breakdown or 'ended early'}"
                self._failure = f"{TOOL} failed: {why}"
                self._leave(tool, calls, self._failure)
                return False
            faulty = findings.report(session, log.reports, reached, last)
            if len(reached) == len(calls) and not breakdown:
                return True
            if not faulty:
                why = f"the replay under {TOOL} {breakdown}" if breakdown else ""
                late = f"{TOOL}'s time was up; choose launches with --kernel or --launches"
                self._leave(tool, calls[len(reached) - bool(breakdown) :], why or late)
                return True
            if not (calls := [call for call in calls if call.kernel != faulty.kernel]):
                return True
        self._leave(tool, calls, f"{TOOL} stops after {_MOST_FAULTY_KERNELS} faulty kernels")
        return True

    def _replay(self, tool: str, calls: list[Call]) -> tuple[Log, Launching | None, str | None]:
        session, trace, heard = self.session, self.session.trace, list[Launching]()
        faults = [each.call for each in session.findings if each.kernel and tool == "memcheck"]
        needed = calls[-1].id if session.is_narrowed else min(max(faults, default=0), calls[-1].id)
        usual = default_watchdog(trace, session.options.timeout)

        def receive(message: object) -> None:
            if isinstance(message, Launching):
                heard[:] = [message]

        with scratch_folder() as folder:
            log = folder / "log"
            log.touch()
            command = [self.path, "--tool", tool, "--log-file", str(log).replace("%", "%%")]
            command += ("--padding", "4096") * (tool == "memcheck")
            ending = session.replay(
                self.process,
                [ExactBlocks(needed, calls[-1].id, _SECONDS[tool])],
                receive,
                lambda call, lasted, _idle: usual(call, lasted / _SLOWDOWN, 0),
                under=(*command, *_OPTIONS, *self._filters({call.kernel for call in calls})),
                poisons=(ZERO, ZERO),
                guard_bytes=0,
            )
            text = log.read_text(errors="replace")
        return parse(text), next(iter(heard), None), ending.breakdown

    def _filters(self, kernels: Iterable[str | None]) -> list[str]:
        symbols = sorted(self.session.trace.symbol_of(kernel or "") for kernel in kernels)
        return [word for symbol in symbols for word in ("--kernel-name", f"kne={symbol}")]

    def _leave(self, tool: str, calls: list[Call], why: str) -> None:
        if calls:
            first = title_of_launch(calls[0])
            self.session.leave_unchecked(_RULES[tool], first, why, len(calls), optional=True)
