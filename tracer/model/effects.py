"""What a call did, in words that all APIs share. Its consumers need know no API."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from offtrace.tracer.model.memory import Device, Memory, Section
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.data import Data

DIRECTIONS = TO_DEVICE, FROM_DEVICE, ON_DEVICE, MAPPED = (
    "to device",
    "from device",
    "on device",
    "mapped",
)
NO_ARGUMENT = -1


class Access(IntEnum):
    """For a kernel, what its source shows. Flags, `const` and map types play no part."""

    READS = 1
    MAY_WRITE = 2
    WRITES = 3


class Operand(NamedTuple):
    """Memory that a kernel can reach. Only a replay shows which of it a launch really wrote."""

    memory: Memory
    access: Access
    argument: int = NO_ARGUMENT  # that leads to it; none for a global or a stored pointer
    read_only: bool = False  # by the program's promise, which it may break


class Allocated(NamedTuple):
    call: Call
    memory: Memory


class Freed(NamedTuple):
    call: Call
    memory: Memory


@dataclass(slots=True, eq=False)
class Transfer:
    """A copy, a fill or a map."""

    call: Call
    direction: str
    section: Section  # that it writes; if it writes the host's memory, that it reads
    source: Section | None = None  # of a copy on the device
    address: int = 0  # on the host
    data: Data | None = None  # if the call itself has it
    waited_ns: int | None = None  # how long the host waited, if it waited for this alone
    is_node: bool = False  # of a graph or a batch: its call is synthetic, but the program ran it


class Transfers(NamedTuple):
    """Many plain transfers as columns. `waited_ns` is negative where the host did not wait."""

    direction: str
    calls: Column
    sizes: Column
    waited_ns: Column


class Launched(NamedTuple):
    """A call may yield several. It can also reach what its API's `ambient` says."""

    call: int
    operands: Sequence[Operand]


class Used(NamedTuple):
    """By the host or by another API, as through a mapping."""

    call: int
    memory: Memory
    access: Access


class Built(NamedTuple):
    call: Call
    recipe: Hashable  # equal for builds that give the same code


class Located(NamedTuple):
    """The call's other effects come from this line of the program."""

    call: Call
    line: str


class Unknown(NamedTuple):
    """The trace does not say what the call did, as with a runtime that is newer than offtrace."""

    call: Call


Effect = Allocated | Freed | Transfer | Transfers | Launched | Used | Built | Located | Unknown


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
