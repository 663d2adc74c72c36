"""Runs saved launches on Oclgrind in a worker, each for a bounded time."""

import os
import pickle
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from offtrace.replay.backends.opencl import oclgrind
from offtrace.replay.backends.opencl.driver import Driver, RefusedError
from offtrace.replay.backends.opencl.standalone import StandaloneLaunch
from offtrace.replay.engine.heartbeat import BEATS
from offtrace.replay.engine.messages import Send
from offtrace.replay.engine.supervision import supervise
from offtrace.replay.tools.sanitize.oclgrind.log import Entry, entries_in

_BUILD_SECONDS = 30
_ENOUGH_LOG_BYTES = 1 << 18  # each work-item may repeat a fault, and logging is slow


class Job(NamedTuple):
    call: int
    seconds: float  # for each run of the kernel
    check: oclgrind.Check | None
    read_only: int | None = None  # the position of an argument that must not be written
    cut: tuple[int, int] | None = None  # such a position, and the size to cut its memory to
    full_fences: bool = False  # each barrier orders all memory, whatever its flags


@dataclass
class Outcome:
    entries: list[Entry] = field(default_factory=list)
    has_run: bool = False  # its first and last work-groups at least
    why_partial: str = ""


class _Running(NamedTuple):
    pass


class _Ran(NamedTuple):
    why_partial: str


class _Refused(NamedTuple):
    why: str


def find_library() -> str | None:
    """The `oclgrind` command knows where its library is, and preloads it."""
    if not (command := shutil.which("oclgrind")):
        return None
    done = subprocess.run([command, "printenv", "LD_PRELOAD"], capture_output=True, check=False)
    found = re.search(rb"[^:\n]*liboclgrind-rt[^:\n]*", done.stdout)
    return os.fsdecode(found[0]) if found else None


def saved_launch(folder: Path, call: int) -> StandaloneLaunch:
    launch: StandaloneLaunch = pickle.loads((folder / str(call)).read_bytes())
    return launch


def _log_of(folder: Path, job: Job) -> Path:
    return folder / re.sub(r"\W+", "-", str(tuple(job)))


class Simulator:
    def __init__(self, library: str, folder: Path, on_progress: Callable[[float], None]) -> None:
        self._library, self._folder, self._on_progress = library, folder, on_progress
        self._outcomes: dict[Job, Outcome] = {}
        self._job: Job | None = None  # that the present worker began last
        self._is_running = False
        self._total = 0

    def run(self, jobs: Sequence[Job], seconds: float) -> dict[Job, Outcome]:
        """No job begins after so many seconds. A new worker goes on where one was stopped."""
        deadline, self._total = time.monotonic() + seconds, len(jobs)
        while (
            left := [j for j in jobs if j not in self._outcomes]
        ) and time.monotonic() < deadline:
            self._job, self._is_running = None, False
            task = partial(_work, self._library, self._folder, left, deadline)
            ending = supervise(task, self._receive, self._watch, quiet=True)
            if why := ending.stall or (ending.crash and f"Oclgrind crashed ({ending.crash})"):
                for job in [self._job] if self._job else left:
                    self._outcomes.setdefault(job, Outcome()).why_partial = why
        return {job: self._with_log(job, outcome) for job, outcome in self._outcomes.items()}

    def _receive(self, message: object) -> None:
        if isinstance(message, Job):
            self._job = message
        assert self._job
        self._is_running = isinstance(message, _Running)
        outcome = self._outcomes.setdefault(self._job, Outcome())
        if isinstance(message, _Ran):
            outcome.has_run, outcome.why_partial = True, message.why_partial
        elif isinstance(message, _Refused):
            outcome.why_partial = message.why

    def _watch(self, _call: int, lasted: float, _idle: float) -> str | None:
        self._on_progress((len(self._outcomes) - 1) / self._total)
        if not (self._job and self._is_running):
            return "Oclgrind took too long to build it" if lasted > _BUILD_SECONDS else None
        if _log_of(self._folder, self._job).stat().st_size > _ENOUGH_LOG_BYTES:
            return "Oclgrind was stopped after many reports"
        return "it is too slow on Oclgrind" if lasted > 2 * self._job.seconds else None

    def _with_log(self, job: Job, outcome: Outcome) -> Outcome:
        if (log := _log_of(self._folder, job)).exists():
            outcome.entries = list(entries_in(log.read_text(errors="replace")))
        if fatal := next((each for each in outcome.entries if each.kind == "fatal"), None):
            # Its other reports may come from the work-items that it gave up.
            cause = "".join(fatal.text.splitlines()[1:2]).strip()
            return Outcome(why_partial=f"Oclgrind cannot run it ({cause})")
        return outcome


def _work(
    library: str, folder: Path, jobs: Sequence[Job], end: float, send: Send, heartbeat: memoryview
) -> None:
    def tell(message: object) -> None:
        heartbeat[BEATS] += 1
        send(message)

    os.chdir(folder)
    cl = oclgrind.load(library)
    for job in jobs:
        if time.monotonic() > end:
            return
        tell(job)
        try:
            _simulate(cl, job, folder, tell)
        except RefusedError as refusal:
            errors = re.findall(r"error: (.*)", refusal.detail)
            tell(_Refused(f"Oclgrind cannot run it ({errors[0] if errors else refusal})"))


def _simulate(cl: Driver, job: Job, folder: Path, tell: Send) -> None:
    """The first and last work-groups have most faults, and tell how long the others would take."""
    launch, log = saved_launch(folder, job.call), _log_of(folder, job)
    log.touch()
    places = {each.position: place for place, each in enumerate(launch.memories)}
    if job.cut and (place := places.get(job.cut[0])) is not None:
        memory = launch.memories[place]
        launch.memories[place] = memory._replace(data=memory.data[: max(job.cut[1], 1)])
    simulation = oclgrind.Simulation(cl, launch, full_fences=job.full_fences)
    read_only = None if job.read_only is None else places.get(job.read_only)
    with simulation.prepared(log, job.check, read_only):
        tell(_Running())
        estimate = simulation.run(first_and_last=True) * simulation.groups / 2
        why = "Oclgrind ran only its first and last work-groups" * (simulation.groups > 2)
        tell(_Ran(why))
        if (
            why
            and job.check != "UNINITIALIZED"
            and estimate < job.seconds
            and not log.stat().st_size
        ):
            tell(_Running())
            simulation.run(first_and_last=False)
            tell(_Ran(""))
