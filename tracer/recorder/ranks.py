"""A process's place in a job, as its launcher tells it through the environment."""

import contextlib
from collections.abc import Mapping, Sequence

from offtrace.tracer.recorder import procfs

# Slurm comes last: other launchers run inside its allocations, and its variables are inherited.
_RANK_VARIABLES = (
    "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PALS_RANKID", "PMIX_RANK", "PMI_RANK", "PMI_ID",
    "FLUX_TASK_RANK", "ALPS_APP_PE", "JSM_NAMESPACE_RANK", "MP_CHILD", "MPIRUN_RANK",
    "SLURM_PROCID",
)  # fmt: skip
_SIZE_VARIABLES = (
    "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE", "FLUX_JOB_SIZE",
    "JSM_NAMESPACE_SIZE", "MP_PROCS", "MPIRUN_NPROCS", "SLURM_STEP_NUM_TASKS",
)  # fmt: skip
_TORCHRUN = "TORCHELASTIC_RUN_ID"  # without it, RANK and WORLD_SIZE could mean anything


def job_rank(environment: Mapping[str, str]) -> int | None:
    return _first_number(environment, ["RANK"] if _TORCHRUN in environment else _RANK_VARIABLES)


def job_size(environment: Mapping[str, str]) -> int | None:
    """None for the launchers that do not tell."""
    if job_rank(environment) is None:
        return None
    if _TORCHRUN in environment:
        return _first_number(environment, ["WORLD_SIZE"])
    return _first_number(environment, _SIZE_VARIABLES)


def rank_variables(environment: Mapping[str, str]) -> list[str | None]:
    """They are equal in a process and in a child that only inherits its rank."""
    return [environment.get(variable) for variable in (*_RANK_VARIABLES, "RANK")]


def has_other_ranks(environment: Mapping[str, str]) -> bool:
    if (rank := job_rank(environment)) != 0:
        return rank is not None
    if (size := job_size(environment)) is not None:
        return size > 1
    # PALS and PMIx do not tell the size. Slurm alone, with no size, is the batch script itself.
    return _first_number(environment, _RANK_VARIABLES[:-1]) is not None


def launcher_of(pid: int, environment: Mapping[str, str]) -> int:
    """The nearest ancestor that is not part of this rank, or 0 if the process is no rank.

    A job's ranks on one host have the same one, even behind wrapper scripts.
    """
    if job_rank(environment) is None:
        return 0
    with contextlib.suppress(OSError):  # as from Slurm's daemon, which is root's
        while (pid := int(procfs.status(pid)["PPid"])) > 1:
            if rank_variables(procfs.environment(pid)) != rank_variables(environment):
                break
    return pid


def _first_number(environment: Mapping[str, str], variables: Sequence[str]) -> int | None:
    values = (environment.get(variable, "") for variable in variables)
    return next((int(value) for value in values if value.isdecimal()), None)
