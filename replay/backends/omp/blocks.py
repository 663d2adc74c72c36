"""What a replay knows about a block of device memory, besides what the model tracks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from offtrace.replay.engine.addresses import Span
from offtrace.replay.engine.provenance import Provenance
from offtrace.tracer.model.omp.arrays import Array
from offtrace.tracer.model.omp.items import Item
from offtrace.tracer.trace.call import Call


class Use(NamedTuple):
    """How a kernel was given a block."""

    images: Sequence[bytes]
    kernel: str  # its symbol
    item: Item
    position: int  # among the kernel's parameters, or -1


class Write(NamedTuple):
    """A launch that could reach a block."""

    serial: int  # counts the launches of this replay, from 1
    launch: Call


class Padding(NamedTuple):
    """The allocation that holds a block between its guard zones."""

    whole: int  # its live address
    margin: int
    release: Callable[[], None] | None = None


@dataclass(eq=False, slots=True)
class DeviceBlock:
    """A mapping or a raw allocation, by the recording's addresses."""

    start: int  # on the host if it is mapped, and otherwise on the device
    size: int
    name: str
    device: int
    is_mapped: bool = True
    is_unified: bool = False  # the host's own memory, for the time of one launch
    is_guess: bool = False  # such memory may hold more than the kernel's
    is_incidental: bool = False  # or none of it: no item points into it
    made_by: int | None = None  # the id of a call of the program's
    array: Array | None = None  # the variable that it is a copy of, or of a part of
    padding: Padding | None = None
    began_undefined: bool = False  # so it may hold poison
    images: Sequence[bytes] = ()  # that define it, if it is a global
    last_write: Write | None = None  # see `DeviceMemory.last_write`
    provenance: Provenance = field(default_factory=Provenance)
    attached: dict[int, int] = field(default_factory=dict)  # its pointers, and where they lead
    uses: dict[int, Use] = field(default_factory=dict)  # by where each began
    placed: Span | None = None  # where a mapped one lies on the device, if the trace says
    spans: list[Span] = field(default_factory=list)  # its device addresses that the program knows
