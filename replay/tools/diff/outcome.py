"""What a comparison found. The fields of `Diff` are the keys of `diff --json`."""

from dataclasses import dataclass, field
from typing import Literal

from offtrace.replay.engine.kinds import Finding
from offtrace.replay.engine.report import Skipped

Status = Literal["same", "different", "incomplete"]

EXIT_CODES: dict[Status, int] = {"same": 0, "different": 1, "incomplete": 3}


@dataclass(frozen=True)
class CallRef:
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
    # For those of inputs, arguments, source, build options and device that were compared: how
    # they differ, or None if they do not.
    differed: dict[str, str | None] = field(default_factory=dict)
    suspects: list[CallRef] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)


@dataclass
class Diff:
    a: str  # what each side is
    b: str
    first_difference: FirstDifference | None = None
    launches: int = 0  # whose outputs were compared
    checks: int = 0  # read-backs that were compared
    only_in_a: list[CallRef] = field(default_factory=list)
    only_in_b: list[CallRef] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def status(self) -> Status:
        unpaired = (*self.only_in_a, *self.only_in_b)
        if self.first_difference or any(call.launch is not None for call in unpaired):
            return "different"
        return "incomplete" if self.skipped else "same"

    def skip(self, call: int, finding: Finding) -> None:
        self.skipped.append(Skipped.of(call, finding))


class InReplay(Finding):
    """What the replay of one side could not do, or did in another way than its recording."""

    template = "in the replay of {side}: {reason}"
    side: str
    reason: str


class NoResults(Finding):
    template = "there is no launch or read-back to compare"


class ResultsMissing(Finding):
    template = "{side} does not hold all results of its run"
    side: str


class NonDeterministicLaunch(Finding):
    template = (
        "{launch} is non-deterministic: with the same inputs, code and device, {difference}. "
        "Look for a race. After it, only recorded results were compared"
    )
    launch: str
    difference: str


class AfterDivergence(Finding):
    template = "{difference}, which may follow from the earlier difference in rounding or order"
    difference: str
