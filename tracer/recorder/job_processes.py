"""Finds the processes under a launcher that are worth attaching to."""

import contextlib
import time
from typing import NamedTuple

from offtrace.tracer import agent
from offtrace.tracer.analysis.text import suggested
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.recorder import procfs
from offtrace.tracer.recorder.descendants import has_traced_library
from offtrace.tracer.recorder.ranks import job_rank, rank_variables

_LAUNCHERS = (
    "mpirun", "mpiexec", "orterun", "prterun", "prte", "srun", "aprun", "jsrun", "torchrun", "flux",
)  # fmt: skip
_START_SECONDS, _SETTLING_SECONDS = 3, 0.5


class _Process(NamedTuple):
    pid: int
    parent: int
    rank: int | None  # None if it only inherits the launcher's
    has_runtime: bool
    is_gated: bool  # it runs under `record`


def _descendants(root: int) -> list[_Process]:
    inherited = rank_variables({})
    with contextlib.suppress(PermissionError):  # Slurm's daemon is root's
        inherited = rank_variables(procfs.environment(root))
    found = []
    for pid in procfs.processes():
        with contextlib.suppress(OSError):  # it has ended, or is another user's
            if pid != root and procfs.descends_from(pid, root) and procfs.is_running(pid):
                environment = procfs.environment(pid)
                rank = None if rank_variables(environment) == inherited else job_rank(environment)
                is_gated = agent.GATE_LIBRARY in environment.get("LD_PRELOAD", "")
                parent = int(procfs.status(pid)["PPid"])
                found.append(_Process(pid, parent, rank, has_traced_library(pid), is_gated))
    return found


def _is_launcher(pid: int) -> bool:
    return procfs.name(pid).partition(".")[0] in _LAUNCHERS


def _programs_of_rank(processes: list[_Process]) -> list[int]:
    """Before a rank has loaded its runtime, its program is the one that no wrapper script is."""
    processes = [each for each in processes if each.is_gated] or processes
    parents = {each.parent for each in processes}
    return [each.pid for each in processes if each.has_runtime] or [
        each.pid for each in processes if each.pid not in parents
    ]


def _programs_under(root: int) -> list[int]:
    """A launcher and its daemons may load OpenCL too, to list a node's devices."""
    below = _descendants(root)
    if ranks := sorted({each.rank for each in below if each.rank is not None}):
        groups = ([each for each in below if each.rank == rank] for rank in ranks)
        return [pid for group in groups for pid in _programs_of_rank(group)]
    if _is_launcher(root):
        return []
    return [root] * has_traced_library(root) + [each.pid for each in below if each.has_runtime]


def programs_under(root: int) -> list[int]:
    """In the order of their ranks. It waits briefly for a launcher that has only just started."""
    try:
        deadline, found = time.monotonic() + _START_SECONDS, _programs_under(root)
        while not found and time.monotonic() < deadline:
            time.sleep(_SETTLING_SECONDS)
            if _programs_under(root):
                time.sleep(_SETTLING_SECONDS)
                found = _programs_under(root)
        name = procfs.name(root)
    except (FileNotFoundError, ProcessLookupError):
        raise OfftraceError(f"there is no process {root}; find the right one with `ps`") from None
    except PermissionError:
        raise OfftraceError(
            f"process {root} belongs to another user; run offtrace as that user, or with sudo"
        ) from None
    if not found:
        raise _nothing_below(root, name)
    return found


def _nothing_below(pid: int, name: str) -> OfftraceError:
    return OfftraceError(
        f"process {pid} ({name}) has no rank below it on this host, and no process that has loaded "
        "CUDA, OpenCL or OpenMP offload; on each node, attach to the ranks' own pids, which "
        "`pgrep PROGRAM` lists"
    )


def refuse_launcher(pid: int) -> None:
    """Its own trace would be empty."""
    below, name = _descendants(pid), procfs.name(pid)
    has_ranks = any(each.rank is not None for each in below)
    if has_ranks or (any(each.has_runtime for each in below) and not has_traced_library(pid)):
        raise OfftraceError(
            f"process {pid} ({name}) only starts the programs that make the calls; record those "
            f"with {suggested('attach', str(pid), '--children')}"
        )
    if _is_launcher(pid):
        raise _nothing_below(pid, name)
