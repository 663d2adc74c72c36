"""What the launch rules ask of a worker, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from offtrace.replay.engine.messages import Send
from offtrace.replay.engine.pixels import Grid
from offtrace.replay.engine.run import Probe

# Fills unwritten memory. It reads as a large positive number in every type, as do the next few
# bytes, which fill the guards.
FILLING = 0x5B
# What trials put in its place: zero, a NaN (or -1), and a negative number.
ZERO, ONES, NEGATIVE = 0, 0xFF, 0xCB

Part = Literal["before", "after", "unwritten"]
# Replays again with these probes and this filling. Says whether it got as far as the first replay.
Rerun = Callable[[Sequence[Probe], Send, int], bool]


class Subject(NamedTuple):
    """An operand, as a finding names it."""

    name: str
    argument: str
    position: int | None
    size: int
    allocated_by: int | None
    grid: Grid | None = None  # of an image

    def place(self, offset: int) -> str:
        return self.grid.place(offset) if self.grid else f"offset {offset:,}"

    def __str__(self) -> str:
        if self.position is None and "argument" not in self.argument:
            return f"{self.name} of {self.size:,} bytes ({self.argument})"
        return f"{self.argument}, {self.name} of {self.size:,} bytes"


class Zone(NamedTuple):
    """Bytes that no result should depend on: a guard, or what nobody wrote of an operand."""

    subject: Subject
    part: Part

    @property
    def role(self) -> tuple[int | str, Part]:
        """The same in each launch of a kernel."""
        position = self.subject.position
        return self.subject.name if position is None else position, self.part


@dataclass
class Plan:
    """Changes from one replay to the next, as crashes show what to avoid."""

    chosen: frozenset[int]  # call ids of the launches to examine
    tries_all: bool = False  # else, repeats of a launch get no trials
    skims: bool = False  # in a long trace, repeats may run without a look at each
    forced: set[int] = field(default_factory=set)  # launches that get trials in any case
    one_by_one: set[int] = field(default_factory=set)  # launches whose zones are filled singly
    zeroed: set[tuple[str | None, object]] = field(default_factory=set)  # by kernel and role


class Running(NamedTuple):
    """The kernel is about to run, with something other than zeros in these zones."""

    call: int
    zones: tuple[Zone, ...]
    usual_seconds: float | None  # of a run with zeros in all zones, if there was one
    holes: bytes = b""  # as in `Dependence`, if the zones are one operand's unwritten bytes


class Examined(NamedTuple):
    call: int
    had_trials: bool


class Skimmed(NamedTuple):
    """These launches left their guards intact. Nothing else was examined."""

    calls: list[int]


class GuardDamaged(NamedTuple):
    """By one of the launches that were skimmed."""


class DeviceFault(NamedTuple):
    """How a GPU reports what would be a crash on a CPU."""

    status: str


class Overrun(NamedTuple):
    call: int
    zone: Zone
    nearest: int  # bytes between the operand and the nearest byte that was written
    span: int  # from that byte to the farthest one
    fills_guard: bool  # so it may go on beyond


class ReadOnlyWrite(NamedTuple):
    call: int
    subject: Subject
    offset: int


class Witness(NamedTuple):
    """The bytes of one operand that depend on a zone."""

    key: int
    name: str
    mask: bytes  # packed
    digest: int  # of those bytes, as the launch left them


class Dependence(NamedTuple):
    """A launch's results change with a zone's filling."""

    call: int
    zone: Zone
    filling: int  # that showed it
    witness: Witness | None  # None if the kernel crashed or hung instead
    is_copy: bool = False  # the filling only moved
    holes: bytes = b""  # the packed mask of the operand's unwritten bytes


class NotChecked(NamedTuple):
    call: int
    rules: tuple[str, ...]
    why: str


class CameBack(NamedTuple):
    call: int
    address: int
    digest: int


class UnwrittenResult(NamedTuple):
    """The end of a read-back, or all of it, still holds the filling."""

    call: int
    name: str
    size: int
    unwritten: int
    writer: str | None


class SawNonFinite(NamedTuple):
    pass
