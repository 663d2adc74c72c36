"""A launch and its memory as a probe sees them, whatever the API."""

from collections.abc import Sequence
from typing import Protocol

from offtrace.replay.engine.provenance import Provenance
from offtrace.replay.engine.region import Bytes
from offtrace.tracer.trace.call import Call


class Operand(Protocol):
    """Device memory that a launch can reach."""

    @property
    def name(self) -> str:
        """As `dump` calls it, such as "buffer#3"."""

    @property
    def argument(self) -> str:
        """How the kernel gets it, such as "argument 1 (out)"."""

    @property
    def key(self) -> int:
        """Its object id, or else its recorded address."""

    @property
    def size(self) -> int: ...

    @property
    def attached(self) -> Sequence[int]:
        """The offsets of the pointers that a runtime has put in it, which differ in each run."""

    @property
    def writable(self) -> bool: ...

    @property
    def provenance(self) -> Provenance: ...

    def dtype(self) -> str | None: ...

    def read(self) -> Bytes: ...

    def write(self, data: Bytes) -> None: ...


def title_of(operand: Operand) -> str:
    return f"{operand.name} [{operand.argument}]"


class Launch(Protocol):
    @property
    def call(self) -> Call: ...

    def wait(self) -> None:
        """Until all that was issued so far is done, after which operands may be read and written.

        Raises UnreplayableError if the launch is held back by something that comes later.
        """

    def operands(self) -> Sequence[Operand]: ...
