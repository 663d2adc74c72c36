"""The file that a recording goes to."""

import os
import socket
import tempfile
from pathlib import Path

from offtrace.tracer.errors import RecordError

_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID")


def job_rank() -> int | None:
    ranks = (os.environ.get(variable, "") for variable in _RANK_VARIABLES)
    return next((int(rank) for rank in ranks if rank.isdecimal()), None)


class Output:
    """Written under a temporary name until `publish`, so an older trace survives a false start."""

    def __init__(self, template: str) -> None:
        self._template = template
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
        for key, value in {
            "pid": pid,
            "host": socket.gethostname(),
            "rank": job_rank() or 0,
        }.items():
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
