"""How a tool looks at, or changes, the launches of a replay, whatever their API."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from offtrace.tracer.trace.call import Call

if TYPE_CHECKING:
    from offtrace.replay.engine.provenance import Feeders
    from offtrace.replay.engine.read_backs import ReadBack
    from offtrace.replay.engine.region import Bytes
    from offtrace.replay.engine.run import Run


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
    def feeders(self) -> "Feeders": ...

    def dtype(self) -> str | None: ...

    def read(self) -> "Bytes": ...

    def write(self, data: "Bytes") -> None: ...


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


class Probe:
    """It is pickled into the worker, and tells the parent what it finds through `run.send`."""

    alters_results = False  # then the second replay, which judges differences, needs it too

    def waits_for(self, call: Call) -> bool:
        """Whether to be shown this launch only when it can run, if something holds it back."""
        return False

    def before(self, run: "Run", launch: Launch) -> None:
        pass

    def after(self, run: "Run", launch: Launch) -> None:
        """The launch has been issued, and may still be running."""

    def came_back(self, run: "Run", read_back: "ReadBack") -> None:
        """It is about to be checked."""

    def finish(self, run: "Run") -> None:
        pass
