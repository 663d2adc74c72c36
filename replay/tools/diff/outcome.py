"""What a comparison found. The fields are the keys of `diff --json`."""

from dataclasses import dataclass, field
from typing import Literal

from offtrace.replay.engine.report import Skipped

Status = Literal["same", "different", "incomplete"]

EXIT_CODES: dict[Status, int] = {"same": 0, "different": 1, "incomplete": 3}


@dataclass(frozen=True)
class Called:
    call: int
    function: str
    launch: int | None
    kernel: str | None


@dataclass
class FirstDifference:
    """Calls and launches have the first run's numbers."""

    message: str
    call: int
    launch: int | None = None  # None if no single launch can be blamed
    kernel: str | None = None
    argument: str | None = None
    element: int | None = None
    values: tuple[str, str] | None = None
    # For inputs, arguments, source, build options and device: how, or None if they did not.
    differed: dict[str, str | None] = field(default_factory=dict)
    suspects: list[Called] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)


@dataclass
class Outcome:
    a: str  # what each side is
    b: str
    first_difference: FirstDifference | None = None
    launches: int = 0  # whose outputs were compared
    checks: int = 0  # the read-backs that were
    only_in_a: list[Called] = field(default_factory=list)
    only_in_b: list[Called] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def status(self) -> Status:
        lone = (*self.only_in_a, *self.only_in_b)
        if self.first_difference or any(call.launch is not None for call in lone):
            return "different"
        return "incomplete" if self.skipped else "same"
