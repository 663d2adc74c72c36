"""What calls do to a device, in words that all APIs share.

Each API has a `Follower`, which reads its calls and tells an `Observer`. The statistics, the
checks, the export and the browser are observers, and know no API.
"""

from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, TypeVar

from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.data import Data
from offtrace.tracer.trace.reader import Trace

DIRECTIONS = TO_DEVICE, FROM_DEVICE, ON_DEVICE, MAPPED = (
    "to device",
    "from device",
    "on device",
    "mapped",
)

# Work that may be long pauses after each block, so that a screen can stay alive.
_Result = TypeVar("_Result")
Steps = Generator[None, None, _Result]


def finished(steps: Steps[_Result]) -> _Result:
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        result: _Result = stop.value
        return result


class Access(IntEnum):
    READS = 1
    MAY_WRITE = 2  # nothing in the trace says whether it does
    WRITES = 3


class Device(NamedTuple):
    label: str  # as calls name it
    name: str


@dataclass(slots=True, eq=False)
class Memory:
    """Memory on a device. One without a handle is the same `Memory` each time it is allocated."""

    key: int  # its object id, or 0 if it has no handle
    name: str
    size: int
    device: Device
    kind: Hashable = None  # allocations of one kind and size could stand in for each other
    variable: str = ""
    parent: "Memory | None" = None  # whose storage it is a view of
    offset: int = 0  # within the parent
    hidden_uses: bool = False  # it can be read and written without any call's naming it
    read_only: bool = False  # to kernels
    freed: bool = False

    @property
    def title(self) -> str:
        return self.variable or self.name


class Place(NamedTuple):
    """A part of some memory: a range in each dimension. Only those of one frame compare."""

    frame: Hashable
    ranges: tuple[tuple[int, int], ...]

    @classmethod
    def span(cls, memory: Memory, start: int, size: int) -> "Place":
        return cls(None, ((memory.offset + start, memory.offset + start + size),))

    def covers(self, other: "Place") -> bool:
        return self.frame == other.frame and all(
            a <= c and d <= b for (a, b), (c, d) in zip(self.ranges, other.ranges, strict=True)
        )

    def may_overlap(self, other: "Place") -> bool:
        return self.frame != other.frame or all(
            a < d and c < b for (a, b), (c, d) in zip(self.ranges, other.ranges, strict=True)
        )


@dataclass(slots=True, eq=False)
class Move:
    """A transfer. `memory` and `place` are the target's, or the source's if that is the host."""

    direction: str
    size: int
    memory: Memory
    place: Place
    address: int = 0  # on the host
    data: Data | None = None
    waited_ns: int | None = None  # how long the host waited, if it waited for this alone
    variable: str = ""


class Runs(NamedTuple):
    """When commands of one queue ran, on the trace's clock. Their calls are in one block."""

    queue: str
    device: Device
    clock: str  # a key of CLOCKS
    call: Column
    function: Column
    label: Column
    start_ns: Column
    duration_ns: Column


CLOCKS = {
    "device": "the driver's own event times",
    "region": "the host's times for the whole target region, its transfers included",
}


class Observer:
    """Hears of calls that succeeded, in their order."""

    # Without detail, launches go untold, and plain transfers may be told in bulk.
    wants_detail = True
    # Otherwise a use may go untold if it repeats one, with only launches between them.
    wants_every_use = False

    def located(self, call: Call, line: str) -> None:
        """What follows, up to the next call, comes from this line of the program."""

    def allocated(self, call: Call, memory: Memory) -> None: ...

    def freed(self, call: Call, memory: Memory) -> None: ...

    def moved(self, call: Call, move: Move) -> None: ...

    def arrived(self, move: Move) -> None:
        """The data of a transfer from the device is known now."""

    def moved_in_bulk(self, direction: str, calls: Column, sizes: Column, waited: Column) -> None:
        """`waited` is negative for transfers that the host did not wait for."""

    def used(self, call: int, uses: Iterable[tuple[Memory, Access]]) -> None: ...

    def built(self, call: Call, recipe: Hashable) -> None: ...


class Layout(NamedTuple):
    """A guess at what some bytes are."""

    dtype: str = ""  # as NumPy names it
    width: int = 0  # in pixels
    channels: str = "R"


class Argument(NamedTuple):
    name: str
    value: str
    remark: str = ""
    object_name: str = ""
    call: int | None = None  # that set it


@dataclass
class Launch:
    """A launch as it stood."""

    geometry: list[tuple[str, str]] = field(default_factory=list)
    arguments: list[Argument] = field(default_factory=list)


@dataclass
class Source:
    """The code that a call is about."""

    title: str = ""
    text: str = ""
    language: str = "c"
    line: int = 0  # from 1
    options: str = ""
    log: str = ""


class Follower:
    """Give it every batch in order. The questions may be asked of calls that it has followed."""

    def __init__(self, trace: Trace, observer: Observer) -> None:
        self.trace, self.observer = trace, observer

    def follow(self, batch: Batch) -> None: ...

    def runs(self, batch: Batch) -> Iterator[Runs]:
        """The device times that this batch brings. They may be of earlier calls."""
        yield from ()

    def launch(self, call: Call) -> Steps[Launch]:
        yield
        return Launch()

    def is_probe(self, failed: Call) -> bool:
        """Whether this call only found out that something optional is not there."""
        return False

    def source(self, call: Call) -> Source | None:
        return None

    def summary(self, object_id: int, made: Call) -> str:
        """A few words on what the object is."""
        return ""

    def layout(self, call: Call) -> Layout:
        """Of the bytes that the call moves."""
        return Layout()

    def variables(self, call: Call) -> dict[int, str]:
        """The program's names for the host memory that the call uses, by address."""
        return {}

    def remarks(self, call: Call) -> Sequence[Argument]:
        """What the call's arguments mean, where they do not say so themselves."""
        return ()
