"""Device memory: objects that calls name by a handle, and blocks that they name by an address."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from offtrace.tracer.model.ranges import Range, RangeMap


class Device(NamedTuple):
    label: str  # as calls name it
    name: str


@dataclass(slots=True, eq=False)
class Memory:
    """A block that is allocated again with the same address, size and name is the same `Memory`."""

    key: int  # its object id, or 0 for a block
    name: str
    size: int
    device: Device
    kind: Hashable = None  # allocations of one kind and size could replace each other
    variable: str = ""
    address: int = 0  # of a block; on the host, if it is a mapping
    parent: "Memory | None" = None  # whose storage it is a view of
    offset: int = 0  # within the parent
    hidden_uses: bool = False  # it can be read and written by no call that names it
    read_only: bool = False  # to kernels, by the program's promise
    freed: bool = False
    type_text: str = ""  # of a Fortran array, with its bounds

    @property
    def title(self) -> str:
        return self.variable or self.name

    @property
    def storage(self) -> "Memory":
        return self.parent or self


class Box(NamedTuple):
    """A range in each dimension of a storage. Only boxes of one frame can be compared exactly.

    The frame of plain bytes is None. Others depend on pitches, or count pixels.
    """

    frame: Hashable
    ranges: tuple[tuple[int, int], ...]

    def covers(self, other: "Box") -> bool:
        return self.frame == other.frame and all(
            a <= c and d <= b for (a, b), (c, d) in zip(self.ranges, other.ranges, strict=True)
        )

    def may_overlap(self, other: "Box") -> bool:
        return self.frame != other.frame or all(
            a < d and c < b for (a, b), (c, d) in zip(self.ranges, other.ranges, strict=True)
        )


class Section(NamedTuple):
    """The part of some memory that a command uses."""

    memory: Memory
    box: Box
    size: int  # in bytes

    @classmethod
    def span(cls, memory: Memory, start: int, size: int, frame: Hashable = None) -> "Section":
        start += memory.offset
        return cls(memory, Box(frame, ((start, start + size),)), size)


class Objects(dict[int, Memory]):
    """Live memory objects by their id. A view keeps its parent alive."""

    def __init__(self) -> None:
        self._references: dict[Memory, int] = {}

    def add(self, memory: Memory) -> None:
        self[memory.key], self._references[memory] = memory, 1
        if memory.parent:
            self._references[memory.parent] += 1

    def retain(self, key: int) -> None:
        if memory := self.get(key):
            self._references[memory] += 1

    def release(self, key: int) -> Iterator[Memory]:
        """Gives the objects that end with this."""
        memory = self.get(key)
        while memory and memory in self._references:
            self._references[memory] -= 1
            if self._references[memory]:
                return
            del self._references[memory], self[memory.key]
            memory.freed = True
            yield memory
            memory = memory.parent


class Blocks:
    """Live blocks by address. A space is any key, such as a process and a device."""

    def __init__(self, noun: str, on_remove: Callable[[Memory], None] | None = None) -> None:
        self._noun, self._on_remove = noun, on_remove
        self._live: dict[Hashable, RangeMap[Memory]] = defaultdict(RangeMap)
        self._by_start: dict[tuple[Hashable, int], Range[Memory]] = {}  # the usual look-up
        self._ever: dict[Hashable, Memory] = {}

    def add(
        self, space: Hashable, start: int, size: int, device: Device, variable: str = ""
    ) -> Memory:
        """It replaces any that it overlaps: the trace missed their end."""
        key, live = (space, start, size, variable), self._live[space]
        if not (memory := self._ever.get(key)):
            name, kind = f"{self._noun}#{len(self._ever) + 1}", (self._noun, variable)
            memory = self._ever[key] = Memory(0, name, size, device, kind, variable, start)
        for stale in live.overlapping(start, size):
            self.remove(space, stale.value)
        self._by_start[space, start] = live.add(start, size, memory)
        memory.freed = False
        return memory

    def find(self, space: Hashable, address: int, *, or_end: bool = False) -> Memory | None:
        """With `or_end`, the address just past a block's end finds it too."""
        size = 0 if or_end else 1
        found = self._by_start.get((space, address)) or self._live[space].find(address, size)
        return found.value if found else None

    def overlapping(self, space: Hashable, address: int, size: int) -> list[Memory]:
        return [each.value for each in self._live[space].overlapping(address, size)]

    def remove(self, space: Hashable, memory: Memory) -> None:
        self._live[space].remove(self._by_start.pop((space, memory.address)))
        memory.freed = True
        if self._on_remove:
            self._on_remove(memory)
