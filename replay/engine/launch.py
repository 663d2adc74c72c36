"""A launch and its memory as a probe sees them, whatever the API."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from offtrace.replay.engine.provenance import Provenance
from offtrace.replay.engine.region import Bytes
from offtrace.tracer.trace.call import Call

PIECE_BYTES = 1 << 18  # a pool is compared and searched in such pieces

Access = Literal["read", "write", "both"]


class DeviceMemory(Protocol):
    """A buffer, an image or an allocation. Read or write it only after `Launch.wait`."""

    @property
    def name(self) -> str:
        """As `dump` calls it, such as "buffer#3"."""

    @property
    def key(self) -> int:
        """Its object id, or else its recorded address."""

    @property
    def size(self) -> int: ...

    @property
    def attached(self) -> Sequence[int]:
        """The offsets of the pointers that a runtime has put in it, which differ in each run."""

    @property
    def layout(self) -> list[int]:
        """The sizes of its dimensions, the last one in bytes. Only an image has several."""

    @property
    def writable(self) -> bool:
        """False only if it lies in read-only memory."""

    @property
    def provenance(self) -> Provenance: ...

    def dtype(self) -> str | None: ...

    def read(self) -> Bytes: ...

    def write(self, data: Bytes) -> None: ...


class Operand(DeviceMemory, Protocol):
    """Device memory that a launch can reach."""

    @property
    def argument(self) -> str:
        """How the kernel gets it, such as "argument 1 (out)"."""

    @property
    def declared_access(self) -> Access:
        """What flags and `const` promise. Faulty programs break that, so it is only a hint."""


class Extent(NamedTuple):
    """Some bytes of device memory, by the names that the recording has for it."""

    key: int  # as `DeviceMemory.key`
    device: str  # its label in tracer/model, since several may have a copy of one address
    start: int
    size: int


class OpenEnded:
    """An operand whose length is not known, so that unrelated data may follow what is used."""

    likely_dtype: str | None  # as the kernel's name suggests; it may be bfloat16
    is_slow_to_size: bool  # it lies in a huge allocation, and its end must be searched for


def title_of(operand: Operand) -> str:
    return f"{operand.name} [{operand.argument}]"


class Value(NamedTuple):
    """An argument that is passed by value."""

    position: int  # as --arg counts
    name: str  # empty if it is not known
    dtype: str | None
    data: bytes


class Launch(Protocol):
    @property
    def call(self) -> Call: ...

    @property
    def is_bare(self) -> bool:
        """Whether its call only runs the kernel: it moves no data, and nothing is held back."""

    def wait(self) -> None:
        """Waits until all the work that was issued so far is done.

        Raises UnreplayableError if the launch is held back by something that comes later.
        """

    def operands(self) -> Sequence[Operand]: ...

    def values(self) -> Sequence[Value]: ...


class Watch(Protocol):
    """Keeps a launch's inputs on the device, where they can be compared quickly."""

    def changes(self) -> Iterable[tuple[Operand, Bytes, Bytes]]:
        """Whole pieces of operands, before and after the launch. No change lies outside them."""

    def inputs(self) -> dict[int, Bytes]:
        """By the operands' keys."""


@runtime_checkable
class Watchable(Protocol):
    """A launch whose operands may be far larger than what it uses."""

    def watch(self) -> Watch: ...
