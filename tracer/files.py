"""Output files that are either whole or absent, and scratch files."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from offtrace.tracer.errors import OfftraceError

_scratch_folders: set[Path] = set()


def spare(output: str | os.PathLike[str], traces: Iterable[Path]) -> None:
    """Refuses an output that is, by any name, one of the traces that are being read."""
    if os.path.exists(output) and any(path.exists() and path.samefile(output) for path in traces):
        raise OfftraceError(
            f"{os.fspath(output)} is the trace itself; give the output another name"
        )


@contextlib.contextmanager
def written_whole(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file, for its owner alone, that takes this name if the block ends well."""
    target = Path(path)
    try:
        if target.exists():  # also refuses a folder, or a file that is not ours to write
            with open(os.open(target, os.O_WRONLY), "wb") as file:
                if not target.is_file():  # a device or a pipe must stay what it is
                    yield file
                    return
        target = target.resolve()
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
        raise OfftraceError(
            f"cannot write {os.fspath(path)}: {error.strerror}; choose another place"
        ) from None


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """The user did not choose this place, so a failure to write there has another remedy."""
    with tempfile.TemporaryDirectory(prefix="offtrace-") as name:
        _scratch_folders.add(folder := Path(name).resolve())
        try:
            yield folder
        finally:
            _scratch_folders.remove(folder)


def no_room_for_scratch(error: OSError) -> OfftraceError:
    return OfftraceError(
        f"cannot write scratch files in {tempfile.gettempdir()}: {error.strerror}; make room, or "
        "name another folder in TMPDIR"
    )
