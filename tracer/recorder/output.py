"""The file that a recording goes to."""

import os
import socket
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from offtrace.tracer.errors import RecordError

_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID")
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


def _first_number(environment: Mapping[str, str], variables: Sequence[str]) -> int | None:
    values = (environment.get(variable, "") for variable in variables)
    return next((int(value) for value in values if value.isdecimal()), None)


def job_rank(environment: Mapping[str, str]) -> int | None:
    return _first_number(environment, _RANK_VARIABLES)


def _one_for_each_rank(template: str, environment: Mapping[str, str]) -> str:
    """In a job of several ranks, run.offtrace becomes run.{rank}.offtrace."""
    rank, size = job_rank(environment), _first_number(environment, _SIZE_VARIABLES) or 1
    is_alone = rank is None or (rank == 0 and size == 1)
    is_device = os.path.exists(template) and not os.path.isfile(template)
    if is_alone or is_device or "{rank}" in template or "{pid}" in template:
        return template
    stem, suffix = os.path.splitext(template)
    return f"{stem}.{{rank}}{suffix}"


class Output:
    """Written under a temporary name until `publish`, so an older trace survives a false start."""

    def __init__(self, template: str, environment: Mapping[str, str]) -> None:
        self._template = _one_for_each_rank(template, environment)
        self._rank = job_rank(environment) or 0
        self.path = self._expand(os.getpid())
        self._temporary: str | None = None
        try:
            if self.path.exists() and not self.path.is_file():  # a device or a pipe
                self.descriptor = os.open(self.path, os.O_WRONLY)
                return
            if self.path.exists():
                os.close(os.open(self.path, os.O_WRONLY))
            folder = self.path.resolve().parent
            self.descriptor, self._temporary = tempfile.mkstemp(prefix=".offtrace-", dir=folder)
        except OSError as error:
            raise self.failure(error) from None

    def _expand(self, pid: int) -> Path:
        name = self._template
        for key, value in {"pid": pid, "host": socket.gethostname(), "rank": self._rank}.items():
            name = name.replace(f"{{{key}}}", str(value))
        return Path(name)

    def failure(self, error: OSError) -> RecordError:
        return RecordError(
            f"cannot write {self.path}: {error.strerror}; choose another place with -o"
        )

    def publish(self, pid: int) -> None:
        if self._temporary:
            self.path = self._expand(pid)
            os.replace(self._temporary, self.path.resolve())
            self._temporary = None

    def close(self) -> None:
        os.close(self.descriptor)
        if self._temporary:
            os.unlink(self._temporary)
