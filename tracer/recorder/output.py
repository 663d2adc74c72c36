"""The file that a recording goes to."""

import contextlib
import fcntl
import os
import re
import shutil
import socket
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from offtrace.tracer import linux
from offtrace.tracer.errors import OfftraceError, RecordError
from offtrace.tracer.files import AnyPath, check_output, is_stream
from offtrace.tracer.recorder.ranks import has_other_ranks, job_rank
from offtrace.tracer.trace.frames import NOT_A_TRACE

_PREVIOUS_SUFFIX = ".old"


class Draft(NamedTuple):
    descriptor: int
    path: Path  # its name, once it has one


class Output:
    """Written under a temporary name until `publish`, so a failed start keeps the old trace.

    The file is locked while it is written, which tells a second recorder to take another name.
    """

    def __init__(
        self,
        template: AnyPath | None,
        command: Sequence[str],
        environment: Mapping[str, str],
        *,
        pid: int | None = None,
        force: bool = False,
    ) -> None:
        """With no template, it is named after the program. `pid` is that of a running one."""
        self._keeps_previous = not template
        default = PurePath(command[0]).name + (".{pid}" if pid else "") + ".offtrace"
        self._template = os.fspath(template or default)
        is_unique = is_stream(self._template) or re.search(r"\{(rank|pid)\}", self._template)
        if has_other_ranks(environment) and not is_unique:
            self._template = before_suffix(self._template, "{rank}")
        self._rank = job_rank(environment) or 0
        self.path = self._expand(pid or os.getpid())
        self.real_path = Path(os.path.realpath(self.path))
        self.previous: Path | None = None  # where the older trace of that name went
        self.warnings: list[str] = []
        self._temporary: str | None = None
        self._replaceable: tuple[int, ...] | None = None
        try:
            if is_stream(self.path):
                self.descriptor = os.open(self.path, os.O_WRONLY)
                return
            if self.path.exists():
                os.close(os.open(self.path, os.O_WRONLY))
                self._replaceable = _version(self.path.stat())
            target = Path(os.path.realpath(self.path))
            check_output(self.path, NOT_A_TRACE, _files_of(command, environment, pid), force=force)
            if self._keeps_previous and self._replaceable:
                check_output(f"{target}{_PREVIOUS_SUFFIX}", NOT_A_TRACE, force=force)
            self.descriptor, self._temporary = tempfile.mkstemp(
                prefix=".offtrace-", dir=target.parent
            )
            _lock(self.descriptor)
        except OSError as error:
            raise self.failure(error) from None
        except OfftraceError as error:
            raise RecordError(str(error)) from None

    def _expand(self, pid: int) -> Path:
        values = {"pid": pid, "host": socket.gethostname(), "rank": self._rank}
        return filled_in(self._template, values)

    def failure(self, error: OSError) -> RecordError:
        return RecordError(
            f"cannot write {self.path}: {error.strerror}; choose another place with -o"
        )

    def publish(self, pid: int) -> None:
        if not self._temporary:
            return
        wanted = self.path = self._expand(pid)
        while not self._move_into_place(self._temporary):
            self.path = Path(before_suffix(str(self.path), str(pid)))
        self._temporary, self.real_path = None, Path(os.path.realpath(self.path))
        if self.path != wanted:
            self.warnings.append(
                f"another recording took {wanted}, so this one is in {self.path}; "
                "put {host} and {pid} in the name to keep them apart"
            )

    def _move_into_place(self, temporary: str) -> bool:
        """False if another recorder is writing the file, or wrote it after this one started."""
        target = os.path.realpath(self.path)
        # Creating it if it is absent gives racing recorders one file to lock.
        with open(os.open(target, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as existing:
            if not _lock(existing.fileno()):
                return False
            found = os.fstat(existing.fileno())
            if not (os.path.exists(target) and os.path.samestat(found, os.stat(target))):
                return False
            if found.st_size and _version(found) != self._replaceable:
                return False
            if not (found.st_size and self._keeps_previous):
                os.replace(temporary, target)
                return True
            os.replace(target, target + _PREVIOUS_SUFFIX)
        self.previous = Path(os.path.relpath(target + _PREVIOUS_SUFFIX))
        return self._move_into_place(temporary)

    @contextlib.contextmanager
    def draft(self) -> Iterator[Draft]:
        """A new file for `replace_by`."""
        path = self.real_path.with_name(f".offtrace-{os.urandom(6).hex()}")
        try:  # with no name yet, a kill leaves nothing behind
            descriptor = os.open(path.parent, os.O_TMPFILE | os.O_RDWR, 0o600)
        except OSError:  # network file systems cannot do that
            descriptor = os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
        try:
            _lock(descriptor)
            yield Draft(descriptor, path)
        finally:
            path.unlink(missing_ok=True)
            if descriptor != self.descriptor:
                os.close(descriptor)

    def replace_by(self, draft: Draft) -> None:
        descriptor = draft.descriptor
        os.fchmod(descriptor, os.fstat(self.descriptor).st_mode)
        if not draft.path.exists():  # a folder's descriptor makes Python follow the link
            os.link(f"/proc/self/fd/{descriptor}", draft.path, src_dir_fd=descriptor)
        # After a plain rename over a file, ext4 writes the new one to the disk at once.
        if not linux.exchange(draft.path, self.real_path):
            os.replace(draft.path, self.real_path)
        os.close(self.descriptor)
        self.descriptor = descriptor

    def close(self) -> None:
        os.close(self.descriptor)
        if self._temporary:
            os.unlink(self._temporary)


def filled_in(template: str, values: Mapping[str, object]) -> Path:
    for key, value in values.items():
        template = template.replace(f"{{{key}}}", str(value))
    return Path(template)


def before_suffix(name: str, part: str) -> str:
    stem, suffix = os.path.splitext(name)
    return f"{stem}.{part}{suffix}"


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _lock(descriptor: int) -> bool:
    """False if another recorder holds the lock."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # some cluster file systems have no locks; `_version` still guards
        return not isinstance(error, BlockingIOError)
    return True


def _files_of(
    command: Sequence[str], environment: Mapping[str, str], pid: int | None
) -> Iterator[AnyPath]:
    """The program, its standard input, and each file that an argument may name."""
    process = Path("/proc", str(pid or "self"))
    yield process / "fd" / "0"
    if (
        program := process / "exe"
        if pid
        else shutil.which(command[0], path=environment.get("PATH"))
    ):
        yield program
    for word in command[1:]:  # as in `data.bin`, `--in=data.bin` or `sh -c './prog <data.bin'`
        for part in {word, word.partition("=")[2], *re.split(r"""[\s=,;&|<>()"']+""", word)} - {""}:
            yield process / "cwd" / part if pid else part
