"""Output files that are either whole or absent."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from offtrace.tracer.errors import OfftraceError


@contextlib.contextmanager
def written_whole(path: str | os.PathLike[str]) -> Iterator[int]:
    """A descriptor whose file, for its owner alone, takes this name if the block ends well."""
    target = Path(path)
    try:
        with contextlib.ExitStack() as stack:
            if target.exists():  # also refuses a folder, or a file that is not ours to write
                descriptor = os.open(target, os.O_WRONLY)
                stack.callback(os.close, descriptor)
                if not target.is_file():  # a device or a pipe must stay what it is
                    yield descriptor
                    return
            target = target.resolve()
            descriptor, temporary = tempfile.mkstemp(prefix=".offtrace-", dir=target.parent)
            stack.callback(Path(temporary).unlink, missing_ok=True)
            stack.callback(os.close, descriptor)
            yield descriptor
            os.replace(temporary, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OfftraceError(
            f"cannot write {os.fspath(path)}: {error.strerror}; choose another place"
        ) from None
