"""Guard zones: spare bytes before and after device memory, which no correct kernel uses."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from offtrace.replay.engine.launch import Operand
from offtrace.replay.engine.region import Bytes

Side = Literal["before", "after"]


class Guard(Protocol):
    """It touches its operand, with no gap. Both methods return when their work is done."""

    @property
    def side(self) -> Side: ...

    @property
    def size(self) -> int: ...

    def read(self) -> Bytes:
        """In the order of their addresses."""

    def fill(self, byte: int) -> None:
        """A guard holds anything until it is filled."""


class Guarded(NamedTuple):
    """An operand of a launch, with its guard zones."""

    operand: Operand
    position: int | None  # of the argument that leads to it
    allocated_by: int | None  # the id of a call
    guards: Sequence[Guard] = ()
    why_unguarded: str = ""  # such as "images have no guard zones"; empty if it needs none
    is_lasting: bool = False  # its guards keep their bytes between launches, and can be read later
