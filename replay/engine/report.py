"""What a replay found. The fields are the keys of `replay --json`."""

from dataclasses import dataclass, field
from typing import Literal

from offtrace.replay.engine.timings import Timing

Status = Literal["match", "mismatch", "incomplete"]

EXIT_CODES: dict[Status, int] = {"match": 0, "mismatch": 1, "incomplete": 3}


@dataclass(frozen=True)
class Mismatch:
    call: int
    message: str


@dataclass(frozen=True)
class Skipped:
    """Something that could not be replayed or compared."""

    call: int
    reason: str


@dataclass
class Report:
    file: str
    device: str = ""
    calls: int = 0
    launches: int = 0
    checks: int = 0
    bytes_checked: int = 0
    mismatches: list[Mismatch] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # worth knowing, but no part of the verdict
    timings: list[Timing] = field(default_factory=list)  # with --repeat

    @property
    def status(self) -> Status:
        return "mismatch" if self.mismatches else "incomplete" if self.skipped else "match"
