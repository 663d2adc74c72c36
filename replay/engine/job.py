"""What a worker is asked to do, and what it tells its parent."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from offtrace.tracer.errors import OfftraceError

if TYPE_CHECKING:
    from offtrace.replay.engine.probe import Probe
    from offtrace.tracer.trace.reader import Trace

DTYPES = (
    "float16", "float32", "float64", "int8", "int16", "int32", "int64",
    "uint8", "uint16", "uint32", "uint64",
)  # fmt: skip

# Memory that nobody wrote holds the first byte in a replay, and the second in the one that judges
# its differences. Zero comes second: it would hide a kernel that fails to write zeros.
POISON, SECOND_POISON = 0xCB, 0

# The words that a worker keeps in shared memory, where they outlive its crash.
# GATED: commands wait for something that only a later call gives, so a driver may spin for ever.
CURRENT_CALL, BEATS, GATED, CALLS, LAUNCHES, CHECKS, BYTES_CHECKED, PULSE_WORDS = range(8)
STARTING = -1  # as the current call


@dataclass(frozen=True)
class Tolerance:
    rtol: float = 0
    atol: float = 0
    dtype: str | None = None
    is_given: bool = False  # then even bounds of zero overrule those that a trace carries

    def __post_init__(self) -> None:
        if not all(0 <= bound < math.inf for bound in (self.rtol, self.atol)):
            raise OfftraceError("a tolerance must be a finite number, zero or more, such as 1e-5")
        if self.dtype not in (None, *DTYPES):
            raise OfftraceError(f"{self.dtype} is no element type; use one of {', '.join(DTYPES)}")

    @property
    def is_exact(self) -> bool:
        return not (self.rtol or self.atol)

    @classmethod
    def given(cls, rtol: float | None, atol: float | None, dtype: str | None) -> "Tolerance":
        return cls(rtol or 0, atol or 0, dtype, (rtol, atol) != (None, None))

    def over(self, trace: "Trace") -> "Tolerance":
        """What the trace carries fills in what was left unsaid."""
        carried = trace.meta.get("tolerance") or {}
        bounds = self.to_plain() if self.is_given or not self.is_exact else carried
        dtype = self.dtype or carried.get("dtype")
        return Tolerance(bounds.get("rtol", 0), bounds.get("atol", 0), dtype, is_given=True)

    def to_plain(self) -> dict[str, Any]:
        return {"rtol": self.rtol, "atol": self.atol, "dtype": self.dtype}


@dataclass(frozen=True)
class Options:
    """The same for every process of a trace."""

    device: str | None = None
    tolerance: Tolerance = Tolerance()
    timeout: float | None = None  # seconds for any one call
    probes: "tuple[Probe, ...]" = ()
    sync: bool = False  # wait after each command
    under: tuple[str, ...] = ()  # the command of a debugger, which is given the worker's

    def __post_init__(self) -> None:
        if self.timeout is not None and not self.timeout > 0:
            raise OfftraceError("a timeout must be a number of seconds above zero, such as 60")


class Suspect(NamedTuple):
    """A read-back that differed. A second replay says whether that is a mismatch."""

    call: int
    address: int
    chunks: tuple[int, ...]  # those that differ; their bytes wait in the scratch folder


@dataclass(frozen=True)
class Job:
    path: Path
    process: int
    options: Options
    scratch: Path
    suspects: Mapping[tuple[int, int], Suspect] = field(default_factory=dict)  # to judge


class Note(NamedTuple):
    text: str


class RanOn(NamedTuple):
    device: str


class Hazard(NamedTuple):
    """Why launches of this kernel may break down, in case one does."""

    kernel: str | None
    cause: str


class Judged(NamedTuple):
    suspect: Suspect


class Finished(NamedTuple):
    """The last message of a worker that neither crashed nor hung."""
