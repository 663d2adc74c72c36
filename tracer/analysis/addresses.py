"""Device memory that calls name by an address, and not by a handle."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable

from offtrace.tracer.analysis.work import Device, Memory


class Addresses:
    """Blocks do not overlap within a space, which is any key."""

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._starts: dict[Hashable, list[int]] = defaultdict(list)
        self._live: dict[tuple[Hashable, int], Memory] = {}
        self._ever: dict[Hashable, Memory] = {}

    def add(
        self, space: Hashable, start: int, size: int, device: Device, variable: str = ""
    ) -> Memory:
        key = space, start, size, variable
        if key not in self._ever:
            name = f"{self._noun}#{len(self._ever) + 1}"
            self._ever[key] = Memory(0, name, size, device, (self._noun, variable), variable)
        if (space, start) not in self._live:
            starts = self._starts[space]
            starts.insert(bisect_right(starts, start), start)
        memory = self._live[space, start] = self._ever[key]
        memory.freed = False
        return memory

    def find(self, space: Hashable, address: int) -> tuple[Memory, int] | None:
        """The block that holds the address, and the offset in it."""
        starts = self._starts[space]
        if not (after := bisect_right(starts, address)):
            return None
        memory, offset = self._live[space, starts[after - 1]], address - starts[after - 1]
        return (memory, offset) if offset < max(memory.size, 1) else None

    def at(self, space: Hashable, address: int) -> Memory | None:
        found = self.find(space, address)
        return found[0] if found else None

    def remove(self, space: Hashable, address: int) -> Memory | None:
        if not (found := self.find(space, address)):
            return None
        memory, offset = found
        starts = self._starts[space]
        del starts[bisect_right(starts, address) - 1], self._live[space, address - offset]
        memory.freed = True
        return memory
