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


def has_other_ranks(environment: Mapping[str, str]) -> bool:
    if (rank := job_rank(environment)) != 0:
        return rank is not None
    sizes = ["WORLD_SIZE"] if _TORCHRUN in environment else _SIZE_VARIABLES
    if (size := _first_number(environment, sizes)) is not None:
        return size > 1
    # PALS and PMIx do not tell the size. Slurm alone, with no size, is the batch script itself.
    return _first_number(environment, _RANK_VARIABLES[:-1]) is not None


def launcher_of(pid: int, environment: Mapping[str, str]) -> int:
    """The nearest ancestor that is not part of this rank, or 0 if the process is no rank.

    A job's ranks on one host have the same one, even behind wrapper scripts.
    """
    if job_rank(environment) is None:
        return 0
    variables = (*_RANK_VARIABLES, "RANK")
    own = list(map(environment.get, variables))
    with contextlib.suppress(OSError):  # as from Slurm's daemon, which is root's
        while (pid := int(procfs.status(pid)["PPid"])) > 1:
            if list(map(procfs.environment(pid).get, variables)) != own:
                break
    return pid


def _first_number(environment: Mapping[str, str], variables: Sequence[str]) -> int | None:
    values = (environment.get(variable, "") for variable in variables)
    return next((int(value) for value in values if value.isdecimal()), None)
