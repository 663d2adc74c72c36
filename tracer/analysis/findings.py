"""What `check` reports. The fields of a `Finding` are the keys of `check --json`."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from offtrace.tracer.analysis.text import duration_text, size_text
from offtrace.tracer.trace.stacks import Site

_LISTED_CALLS = 10

# In the order of the report. The first four are errors.
RULES = (
    "unfinished-call", "failed-call", "use-after-release", "queue-race", "leak",
    "duplicate-transfer", "round-trip", "unused-transfer", "repeated-allocation",
    "repeated-build",
)  # fmt: skip
ERRORS = RULES[:4]


@dataclass
class Case:
    """What was found. The subclasses are in cases.py."""

    rule: ClassVar[str]
    says: ClassVar[str]
    advice: ClassVar[str]

    def message(self) -> str:
        return self.says.format_map(vars(self))


@dataclass
class Finding:
    """`call`, `message` and `details` are about the first time; the figures cover them all."""

    rule: str
    call: int
    message: str
    advice: str
    count: int = 0
    bytes: int = 0
    time_ns: int = 0  # that the host spent in those calls
    calls: list[int] = field(default_factory=list)  # the first few
    kind: str = ""  # the case of the rule, such as "sent-again"
    details: dict[str, Any] = field(default_factory=dict)  # that case's fields
    site: Site | None = None  # of `call`

    @classmethod
    def of(cls, call: int, case: Case) -> Self:
        kind = re.sub(r"\B([A-Z])", r"-\1", type(case).__name__).lower()
        advice = case.advice.format_map(vars(case))
        return cls(case.rule, call, case.message(), advice, kind=kind, details=vars(case))

    def add(self, calls: Iterable[int], count: int = 1, size: int = 0, time_ns: int = 0) -> None:
        self.count += count
        self.bytes += size
        self.time_ns += time_ns
        if len(self.calls) < _LISTED_CALLS:
            self.calls = sorted({*self.calls, *calls})[:_LISTED_CALLS]

    @property
    def cost(self) -> str:
        parts = (
            self.count > 1 and f"{self.count:,} times",
            self.bytes and size_text(self.bytes),
            self.time_ns and duration_text(self.time_ns),
        )
        return ", ".join(part for part in parts if part)


class Findings(dict[Hashable, Finding]):
    """Repeats share a key."""

    def merge(self, other: "Findings") -> None:
        for key, finding in other.items():
            if key not in self:
                self[key] = finding
                continue
            self[key], later = sorted((self[key], finding), key=lambda each: each.call)
            self[key].add(later.calls, later.count, later.bytes, later.time_ns)

    def in_order(self) -> list[Finding]:
        return sorted(self.values(), key=lambda f: (RULES.index(f.rule), -f.bytes, f.call))
