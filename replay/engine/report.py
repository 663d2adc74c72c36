"""What a replay found. The fields are the keys of `replay --json`."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from offtrace.replay.engine.kinds import Finding
from offtrace.replay.engine.timings import Timing
from offtrace.tracer.trace.stacks import Site

Status = Literal["match", "mismatch", "incomplete"]

EXIT_CODES: dict[Status, int] = {"match": 0, "mismatch": 1, "incomplete": 3}


@dataclass(frozen=True)
class _Reported:
    """A `Finding` as plain data."""

    kind: str = field(default="", kw_only=True, compare=False)
    fields: dict[str, Any] = field(default_factory=dict, kw_only=True, compare=False, repr=False)


@dataclass(frozen=True)
class Mismatch(_Reported):
    call: int
    message: str
    site: Site | None = field(default=None, kw_only=True, compare=False)  # of `call`

    @classmethod
    def of(cls, call: int, finding: Finding) -> Self:
        return cls(call, str(finding), kind=finding.kind, fields=vars(finding))


@dataclass(frozen=True)
class Skipped(_Reported):
    """Something that could not be replayed or compared."""

    call: int
    reason: str

    @classmethod
    def of(cls, call: int, finding: Finding) -> Self:
        return cls(call, str(finding), kind=finding.kind, fields=vars(finding))


@dataclass(frozen=True)
class Note(_Reported):
    """Worth knowing, but no part of the verdict."""

    text: str

    @classmethod
    def of(cls, finding: Finding) -> Self:
        return cls(str(finding), kind=finding.kind, fields=vars(finding))


@dataclass
class Report:
    file: str
    device: str = ""
    calls: int = 0
    launches: int = 0
    checks: int = 0
    bytes_checked: int = 0
    bytes_not_compared: int = 0  # they came back, but nobody had written them
    mismatches: list[Mismatch] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)  # with --repeat

    @property
    def status(self) -> Status:
        return "mismatch" if self.mismatches else "incomplete" if self.skipped else "match"
