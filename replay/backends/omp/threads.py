"""Restores what a kernel on the host plugin inherits: libomp's settings, a stack, a float mode."""

import ctypes
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from offtrace.replay.engine.kinds import Adapted
from offtrace.replay.engine.messages import Hazard
from offtrace.replay.engine.process_state import allow_stack, in_float_mode
from offtrace.replay.engine.run import Run
from offtrace.tracer.api import notes
from offtrace.tracer.api.omp.notes import THREAD, Thread
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

# Those that shape a kernel's run. Others could write files or load code.
REPLAYED_VARIABLES = (
    "OMP_NUM_THREADS", "OMP_NUM_TEAMS", "OMP_THREAD_LIMIT", "OMP_TEAMS_THREAD_LIMIT",
    "OMP_DYNAMIC", "OMP_SCHEDULE", "OMP_STACKSIZE", "OMP_MAX_ACTIVE_LEVELS", "OMP_WAIT_POLICY",
    "OMP_CANCELLATION", "KMP_DEVICE_THREAD_LIMIT", "KMP_TEAMS_THREAD_LIMIT", "KMP_BLOCKTIME",
    "KMP_DETERMINISTIC_REDUCTION", "KMP_FORCE_REDUCTION", "KMP_SCHEDULE", "KMP_INHERIT_FP_CONTROL",
    "LIBOMP_NUM_HIDDEN_HELPER_THREADS", "LIBOMPTARGET_STACK_SIZE", "LIBOMPTARGET_HEAP_SIZE",
    "LIBOMPTARGET_SHARED_MEMORY_SIZE", "LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT",
    "LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT", "LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS",
    "LIBOMPTARGET_PLUGIN", "LIBOMPTARGET_DEVICETYPE", "LIBOMPTARGET_DEVICES",
)  # fmt: skip


class Setting(NamedTuple):
    """A call to libomp. It is left out if the user has given `variable` a value of their own."""

    function: str
    arguments: tuple[int, ...]
    variable: str
    unless_cpus: int = 0  # with this many processors, libomp's default is the same


def recorded_environment(trace: Trace) -> dict[str, str]:
    """With the defaults that libomp took from the recording's machine."""
    values: dict[str, str] = {}
    for fact in trace.facts(notes.PROCESS)[-1:]:
        values["OMP_NUM_THREADS"] = str(fact["cpus"])
        values["KMP_TEAMS_THREAD_LIMIT"] = str(fact["machine_cpus"])
        values["OMP_STACKSIZE"] = f"{fact['thread_stack']}B"
    recorded = trace.meta.get("environment", {})
    return values | {name: recorded[name] for name in REPLAYED_VARIABLES if name in recorded}


def settings_for(launch: Call, thread: Thread, cpus: int) -> Iterator[Setting]:
    threads, teams, team_threads, dynamic, levels, *schedule = thread["controls"]
    yield Setting("omp_set_num_threads", (threads,), "OMP_NUM_THREADS")
    yield Setting("omp_set_num_teams", (teams,), "OMP_NUM_TEAMS")
    yield Setting("omp_set_dynamic", (dynamic,), "OMP_DYNAMIC")
    yield Setting("omp_set_max_active_levels", (levels,), "OMP_MAX_ACTIVE_LEVELS")
    yield Setting("omp_set_schedule", tuple(schedule), "OMP_SCHEDULE")
    # By default, the teams share the processors equally.
    share = max(cpus // max(launch.args.get("NumTeams") or teams, 1), 1)
    yield Setting(
        "omp_set_teams_thread_limit",
        (team_threads or share,),
        "OMP_TEAMS_THREAD_LIMIT",
        0 if team_threads else cpus,
    )


def recorded_cpus(trace: Trace) -> int:
    return next((fact["cpus"] for fact in reversed(trace.facts(notes.PROCESS))), 0)


class Threads:
    """Make it before libomp loads."""

    def __init__(self, run: Run) -> None:
        self._recorded, self._cpus = recorded_environment(run.trace), recorded_cpus(run.trace)
        self._thread: Thread | None = None
        self._teams: object = None
        self._send = run.send
        for name, value in self._recorded.items():
            run.conditions.expect_variable(name, value)
            if os.environ.setdefault(name, value) != value:
                how = f"{name} is {os.environ[name]} here, and was {value} in the recording"
                run.findings.note(Adapted(how=how))

    def restore(self, launch: Call) -> None:
        thread, teams = launch.note(THREAD), launch.args.get("NumTeams")
        if (thread, teams) == (self._thread, self._teams):
            return
        self._thread, self._teams = thread, teams
        if not thread:
            return
        if not allow_stack(thread["stack"]):
            cause = "the program had a larger stack than `ulimit -H -s` allows here"
            self._send(Hazard(launch.kernel, cause))
        libomp = ctypes.CDLL(None)
        for function, arguments, variable, unless_cpus in settings_for(launch, thread, self._cpus):
            is_overridden = os.environ.get(variable) != self._recorded.get(variable)
            if not is_overridden and libomp.omp_get_num_procs() != unless_cpus:
                libomp[function](*arguments)

    def run(self, launch: Callable[[], int]) -> int:
        return int(in_float_mode(self._thread["float_mode"], launch) if self._thread else launch())
