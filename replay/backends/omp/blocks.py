"""What is on the devices, by the recording's addresses: mapped blocks and raw allocations."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from offtrace.replay.engine.addresses import Span
from offtrace.replay.engine.provenance import Provenance
from offtrace.replay.engine.region import Bytes
from offtrace.tracer.analysis.omp.items import Item


class Use(NamedTuple):
    """How a kernel was given a block."""

    images: Sequence[bytes]
    kernel: str  # its symbol
    item: Item
    position: int  # among the kernel's parameters, or -1


@dataclass(eq=False)
class Block:
    start: int  # on the host if it is mapped, and otherwise on the device
    size: int
    name: str
    device: int
    is_mapped: bool = True
    began_undefined: bool = False  # so it may hold poison
    writer: str | None = None  # the last launch that could reach it
    provenance: Provenance = field(default_factory=Provenance)
    attached: dict[int, int] = field(default_factory=dict)  # its pointers, and where they lead
    uses: dict[int, Use] = field(default_factory=dict)  # by where each began
    placed: Span | None = None  # where a mapped one lies on the device, if the trace says
    spans: list[Span] = field(default_factory=list)  # its device addresses that the program knows


class Blocks:
    """Blocks that do not overlap."""

    def __init__(self, start_of: Callable[[Block], int] = lambda block: block.start) -> None:
        self._start_of = start_of
        self._starts: list[int] = []
        self._blocks: list[Block] = []

    def __iter__(self) -> Iterator[Block]:
        return iter(self._blocks)

    def add(self, block: Block) -> None:
        position = bisect_left(self._starts, self._start_of(block))
        self._starts.insert(position, self._start_of(block))
        self._blocks.insert(position, block)

    def remove(self, block: Block) -> None:
        position = bisect_left(self._starts, self._start_of(block))
        del self._starts[position], self._blocks[position]

    def find(self, address: int, size: int = 1) -> Block | None:
        """The last one that these bytes overlap."""
        position = bisect_right(self._starts, address + max(size, 1) - 1)
        block = self._blocks[position - 1] if position else None
        return block if block and address < self._start_of(block) + block.size else None

    def pointed_into(self, data: Bytes) -> set[Block]:
        """Those whose addresses stand in the data's aligned words."""
        if not self._blocks:
            return set()
        words = data[: len(data) // 8 * 8].view(np.uint64)
        low, high = self._starts[0], self._starts[-1] + self._blocks[-1].size
        near = np.unique(words[(words >= low) & (words < high)])
        return {block for block in map(self.find, near.tolist()) if block}

    def reached_from(self, roots: Iterable[Block]) -> list[Block]:
        """These, and all that attached pointers lead to."""
        reached = list(seen := dict.fromkeys(roots))
        for block in reached:
            for found in map(self.find, block.attached.values()):
                if found and found not in seen:
                    seen[found] = None
                    reached.append(found)
        return reached
