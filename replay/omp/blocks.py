"""What is on the devices, by the recording's addresses: mapped blocks and raw allocations."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from offtrace.replay.addresses import Span


@dataclass(eq=False)
class Block:
    start: int  # on the host if it is mapped, and otherwise on the device
    size: int
    name: str
    device: int
    is_mapped: bool = True
    writer: str | None = None  # the last launch that could reach it
    attached: dict[int, int] = field(default_factory=dict)  # its pointers, and where they lead
    spans: list[Span] = field(default_factory=list)  # its device addresses that the program knows


class Blocks:
    """Blocks that do not overlap."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._blocks: list[Block] = []

    def __iter__(self) -> Iterator[Block]:
        return iter(self._blocks)

    def add(self, block: Block) -> None:
        position = bisect_left(self._starts, block.start)
        self._starts.insert(position, block.start)
        self._blocks.insert(position, block)

    def remove(self, block: Block) -> None:
        position = bisect_left(self._starts, block.start)
        del self._starts[position], self._blocks[position]

    def find(self, address: int, size: int = 1) -> Block | None:
        """The last one that these bytes overlap."""
        position = bisect_right(self._starts, address + max(size, 1) - 1)
        block = self._blocks[position - 1] if position else None
        return block if block and address < block.start + block.size else None

    def reached_from(self, roots: Iterable[Block]) -> list[Block]:
        """These, and all that attached pointers lead to."""
        reached = list(seen := dict.fromkeys(roots))
        for block in reached:
            for found in map(self.find, block.attached.values()):
                if found and found not in seen:
                    seen[found] = None
                    reached.append(found)
        return reached
