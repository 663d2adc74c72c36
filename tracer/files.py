"""Output files: what they may replace, and how they appear whole or not at all. Scratch files."""

import contextlib
import filecmp
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from offtrace.tracer.errors import OfftraceError

AnyPath = str | os.PathLike[str]
# Given an existing file, says why a new output must not replace it ("is not a trace"), or None.
Objection = Callable[[Path], str | None]

_HEADER_BYTES = 512

_scratch_folders: set[Path] = set()


def check_output(
    path: AnyPath, objection: Objection, inputs: Iterable[AnyPath] = (), *, force: bool = False
) -> None:
    """Raises OfftraceError unless writing `path` loses nothing. Call it before any long work.

    A device, a pipe and an empty file lose nothing. An input is refused under any of its names.
    """
    if force or is_stream(path):
        return
    if any(is_same_file(path, each) for each in inputs):
        raise _refusal(path, "is also used by this command")
    try:
        if os.path.isfile(path) and os.path.getsize(path) and (reason := objection(Path(path))):
            raise _refusal(path, reason)
    except OSError as error:
        raise _write_failure(path, error) from None


def other_kind(kind: str, header: bytes) -> Objection:
    """Objects to a file unless the regular expression `header` is found near its start."""

    def objection(path: Path) -> str | None:
        with path.open("rb") as file:
            found = re.search(header, file.read(_HEADER_BYTES))
        return None if found else f"exists and is not {kind}"

    return objection


def is_stream(path: AnyPath) -> bool:
    """Whether it exists and is not a regular file, so that it is opened rather than replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def is_same_file(one: AnyPath, other: AnyPath) -> bool:
    """Follows symbolic and hard links. The files need not exist yet."""
    try:
        return os.path.samefile(one, other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


def _refusal(path: AnyPath, reason: str) -> OfftraceError:
    return OfftraceError(
        f"{os.fspath(path)} {reason}; choose another name, or add --force to replace it"
    )


def _write_failure(path: AnyPath, error: OSError) -> OfftraceError:
    return OfftraceError(f"cannot write {os.fspath(path)}: {error.strerror}; choose another place")


@contextlib.contextmanager
def written_whole(path: AnyPath) -> Iterator[BinaryIO]:
    """A file that only its owner can read, and that gets this name if the block ends well.

    It replaces whatever has the name, so call `check_output` first on a name that the user chose.
    """
    target = Path(path)
    try:
        if target.exists():  # also refuses a folder, or a file that is not ours to write
            with open(os.open(target, os.O_WRONLY), "wb") as file:
                if not target.is_file():  # a device or a pipe must stay what it is
                    yield file
                    return
        target = Path(os.path.realpath(target))
        descriptor, temporary = tempfile.mkstemp(prefix=".offtrace-", dir=target.parent)
        try:
            with open(descriptor, "wb") as file:
                yield file
            os.replace(temporary, target)
        finally:
            Path(temporary).unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        if target.parent in _scratch_folders:
            raise no_room_for_scratch(error) from None
        raise _write_failure(path, error) from None


@contextlib.contextmanager
def written_folder(
    path: AnyPath, *, must_be_empty: bool = False, force: bool = False
) -> Iterator[Path]:
    """A draft folder, whose files move into `path` together if the block ends well.

    Only their owner can read them. Without `force`, none replaces a file with other contents.
    Files of other names are never touched.
    """
    target = Path(path)
    new_folders = [each for each in (target, *target.parents) if not os.path.lexists(each)]
    try:
        if must_be_empty and not force and not new_folders and any(target.iterdir()):
            raise OfftraceError(
                f"{target} is not empty; name a new folder, or add --force to write into this one"
            )
        target.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".offtrace-", dir=target) as draft:
            yield Path(draft)
            _move_files(Path(draft), target, force)
    except OSError as error:
        raise _write_failure(path, error) from None
    finally:
        for folder in new_folders:
            with contextlib.suppress(OSError):  # only an empty one can be removed
                folder.rmdir()


def _move_files(draft: Path, target: Path, force: bool) -> None:
    moves = {}
    for new in sorted(filter(Path.is_file, draft.rglob("*"))):
        old = target / new.relative_to(draft)
        if old.is_file() and filecmp.cmp(old, new, shallow=False):
            continue
        if old.is_dir():
            raise OfftraceError(f"{old} is a folder; move it away, or write somewhere else")
        if os.path.lexists(old) and not force:
            raise _refusal(old, "exists with other contents, which may be your edits")
        moves[new] = old
    for old in moves.values():
        old.parent.mkdir(parents=True, exist_ok=True)
    for new, old in moves.items():
        new.chmod(new.stat().st_mode & 0o700)
        new.replace(old)


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder. Failing to write there gets its own message, which names TMPDIR."""
    with tempfile.TemporaryDirectory(prefix="offtrace-") as name:
        _scratch_folders.add(folder := Path(name).resolve())
        try:
            yield folder
        finally:
            _scratch_folders.remove(folder)
            with contextlib.suppress(OSError):  # unlike rmtree, this needs no file descriptor
                folder.rmdir()


def no_room_for_scratch(error: OSError) -> OfftraceError:
    return OfftraceError(
        f"cannot write scratch files in {tempfile.gettempdir()}: {error.strerror}; make room, or "
        "name another folder in TMPDIR"
    )
