"""How a replay runs and compares."""

import math
from dataclasses import dataclass
from typing import Any

from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.reader import Trace

DTYPES = (
    "float16", "float32", "float64", "int8", "int16", "int32", "int64",
    "uint8", "uint16", "uint32", "uint64",
)  # fmt: skip

# The byte that fills unwritten memory in the first pass, and in the confirmation pass.
# Zero comes second because it would hide a kernel that fails to write zeros.
POISON, SECOND_POISON = 0xCB, 0


@dataclass(frozen=True)
class Tolerance:
    rtol: float = 0
    atol: float = 0
    dtype: str | None = None
    is_given: bool = False  # if so, even zero overrides the trace's own tolerance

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

    def over(self, trace: Trace) -> "Tolerance":
        """The trace's own tolerance supplies what the user did not give."""
        carried = trace.meta.get("tolerance") or {}
        bounds = self.to_plain() if self.is_given or not self.is_exact else carried
        dtype = self.dtype or carried.get("dtype")
        return Tolerance(bounds.get("rtol", 0), bounds.get("atol", 0), dtype, is_given=True)

    def to_plain(self) -> dict[str, Any]:
        return {"rtol": self.rtol, "atol": self.atol, "dtype": self.dtype}


@dataclass(frozen=True)
class Settings:
    """The same for every process of a trace."""

    device: str | None = None
    tolerance: Tolerance = Tolerance()
    timeout: float | None = None  # seconds for any one call
    poisons: tuple[int, int] = POISON, SECOND_POISON
    sync: bool = False  # wait after each command
    guard_bytes: int = 0  # pad each allocation with at least this much, before and after
    as_recorded: bool = False  # run with the recording's device variables, not with these
    under: tuple[str, ...] = ()  # a debugger's command, which the worker's is appended to

    def __post_init__(self) -> None:
        if self.timeout is not None and not self.timeout > 0:
            raise OfftraceError("a timeout must be a number of seconds above zero, such as 60")
