"""What a user may change about a launch."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

from offtrace.tracer.errors import OfftraceError

_LARGEST_SIZE = (1 << 63) - 1
_MOST_TEAMS = (1 << 31) - 1


class SourceFile(NamedTuple):
    path: Path
    data: bytes

    @classmethod
    def read(cls, path: Path) -> "SourceFile":
        try:
            return cls(path, path.read_bytes())
        except OSError as error:
            raise OfftraceError(f"cannot read the source {path}: {error.strerror}") from None


@dataclass(frozen=True)
class Changes:
    """None, or an empty value, leaves things as recorded."""

    source: SourceFile | None = None
    build_options: str = ""
    args: tuple[tuple[str, str], ...] = ()  # an index or a parameter's name, and a value
    global_size: tuple[int, ...] | None = None
    local_size: tuple[int, ...] | None = None  # () leaves it to the driver
    teams: int | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        for flag, sizes in (("--global", self.global_size), ("--local", self.local_size)):
            if sizes and (len(sizes) > 3 or not all(0 < n <= _LARGEST_SIZE for n in sizes)):
                raise OfftraceError(f"{flag} takes one to three sizes above 0, as in 16,16")
        if not all(n is None or 0 < n <= _MOST_TEAMS for n in (self.teams, self.threads)):
            raise OfftraceError(f"teams and threads number from 1 to {_MOST_TEAMS:,}")

    @classmethod
    def given(
        cls,
        source: str | os.PathLike[str] | None,
        build_options: str,
        args: Mapping[Any, object] | None,
        global_size: Sequence[int] | None,
        local_size: Sequence[int] | None,
        teams: int | None,
        threads: int | None,
    ) -> "Changes":
        return cls(
            None if source is None else SourceFile.read(Path(source)),
            build_options.strip(),
            tuple((str(which), str(value)) for which, value in (args or {}).items()),
            tuple(global_size) if global_size else None,
            None if local_size is None else tuple(local_size),
            teams,
            threads,
        )

    def __bool__(self) -> bool:
        return self != Changes()

    def flags(self) -> dict[str, list[str]]:
        """The flags of `replay` that make these changes, with their values."""
        values = {
            "--source": [str(self.source.path)] if self.source else [],
            "--build-options": [self.build_options] * bool(self.build_options),
            "--arg": [f"{which}={value}" for which, value in self.args],
            "--global": [sizes_text(self.global_size)] * (self.global_size is not None),
            "--local": [sizes_text(self.local_size)] * (self.local_size is not None),
            "--teams": [str(self.teams)] * bool(self.teams),
            "--threads": [str(self.threads)] * bool(self.threads),
        }
        return {flag: given for flag, given in values.items() if given}

    @property
    def words(self) -> list[str]:
        return [w for flag, given in self.flags().items() for v in given for w in (flag, v)]

    @property
    def text(self) -> str:
        return shlex.join(self.words) or "as recorded"

    def refuse(self, flags: Sequence[str], why: str) -> None:
        for flag in self.flags().keys() & set(flags):
            raise OfftraceError(f"{flag} does not apply here: {why}")


@dataclass(frozen=True)
class Edit:
    changes: Changes
    kernel: str | None = None
    repeat: int = 0


@runtime_checkable
class Editing(Protocol):
    """A probe that changes these kernels. A backend looks for one when a build fails."""

    kernels: frozenset[str]
    changes: Changes


def sizes_text(sizes: Sequence[int] | None) -> str:
    return ",".join(map(str, sizes or ())) or "auto"


class UnfitError(OfftraceError):
    """The kernel or the device does not take these changes."""
