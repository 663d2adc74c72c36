"""The memory that a launch can reach.

Frameworks pack many arrays into one allocation, and a launch does not say how long each is. So an
allocation is cut at the launch's pointers, and each operand runs up to the next one.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from offtrace.replay.backends.cuda.memory import Allocation, Memory
from offtrace.replay.engine.launch import Access, OpenEnded
from offtrace.replay.engine.provenance import Provenance
from offtrace.replay.engine.region import Bytes, Region

STORED = "a stored pointer"
TABLE_BYTES = 1 << 16  # stored pointers are looked for in this much of an operand
_LARGEST_WHOLE_BYTES = 1 << 30  # of a larger allocation, only the part in use is read
_UNUSED_BYTES = 1 << 20  # this much poison marks the end of that part
_TYPE_NAMES = {"bfloat16": r"(?i)bfloat16|bf16", "float16": r"Half|_half|fp?16|hgem"}


@dataclass
class Operand(OpenEnded):
    _memory: Memory
    allocation: Allocation
    key: int  # its recorded address
    argument: str
    likely_dtype: str | None
    _end: Callable[[], int]  # finding it may take a run of the kernel, so only on demand
    attached: tuple[int, ...] = ()
    writable: bool = True
    declared_access: Access = "both"
    is_rest_of_pool: bool = False

    @property
    def name(self) -> str:
        offset = self.key - self.allocation.address
        return f"{self.allocation.name}+{offset:#x}" if offset else self.allocation.name

    @property
    def position(self) -> int | None:
        kind, _, number = self.argument.partition(" ")
        return int(number) if kind == "argument" else None

    @cached_property
    def size(self) -> int:
        return self._end() - self.key

    @property
    def layout(self) -> list[int]:
        return [self.size]

    @property
    def provenance(self) -> Provenance:
        return self.allocation.provenance

    def dtype(self) -> str | None:
        return None

    def read(self) -> Bytes:
        return self._memory.read(Region(self.key, self.size))

    def write(self, data: Bytes) -> None:
        self._memory.write(Region(self.key, self.size), data)


@cache
def _likely_dtype(kernel: str) -> str | None:
    return next((dtype for dtype, names in _TYPE_NAMES.items() if re.search(names, kernel)), None)


class Reach:
    """Make it before the launch. `run` runs the kernel once more, to see how far it writes."""

    def __init__(
        self, memory: Memory, pointers: dict[int, str], kernel: str, run: Callable[[], None]
    ) -> None:
        """`pointers` says, for each address that the kernel is given, how it gets it."""
        self._memory, self._run = memory, run
        self.starts: dict[Allocation, dict[int, str]] = defaultdict(dict)
        self._follow(pointers)
        self.operands = [*self._cut(_likely_dtype(kernel))]

    def _follow(self, pointers: dict[int, str]) -> None:
        memory, waiting = self._memory, list(pointers.items())
        for address, argument in waiting:
            allocation = memory.at(address)
            if not allocation or address in self.starts[allocation]:
                continue
            self.starts[allocation][address] = argument
            head = memory.read(Region(address, min(TABLE_BYTES, allocation.end - address)))
            stored = memory.pointers_in(memory.with_recorded_globals(head))
            waiting += [(each, STORED) for each in stored.values()]
            # An array may go on in the next mapping.
            if allocation.is_mapping and (next_ := memory.at(allocation.end)) and next_.is_mapping:
                waiting.append((next_.address, f"after {argument.removeprefix('after ')}"))

    def _cut(self, likely_dtype: str | None) -> Iterator[Operand]:
        for allocation, named in self.starts.items():
            # A kernel may index backwards from its pointer.
            named = {allocation.address: f"before {named[min(named)]}"} | named
            starts = sorted(named)
            for start, end in zip(starts, [*starts[1:], None], strict=True):
                find_end = self._end_finder(allocation, end)
                made = Operand(
                    self._memory, allocation, start, named[start], likely_dtype, find_end
                )
                made.is_rest_of_pool = end is None and allocation.size > _LARGEST_WHOLE_BYTES
                yield made

    def _end_finder(self, allocation: Allocation, end: int | None) -> Callable[[], int]:
        if end is None and allocation.size > _LARGEST_WHOLE_BYTES:
            return lambda: self._ends_of_pools[allocation]
        return lambda: end or allocation.end

    @cached_property
    def _ends_of_pools(self) -> dict[Allocation, int]:
        """Where the used part of each huge allocation ends, once the kernel has run."""
        memory, regions = self._memory, []
        for allocation, starts in self.starts.items():
            allocation.used_to = max(allocation.used_to, *starts)
            regions.append(
                Region(allocation.address, self._end_of_use(allocation) - allocation.address)
            )
        saved = [memory.read(region) for region in regions]
        self._run()
        ends = {allocation: self._end_of_use(allocation) for allocation in self.starts}
        for region, data, end in zip(regions, saved, ends.values(), strict=True):
            memory.write(region, data)
            if rest := end - region.address - region.size:
                memory.fill(Region(region.address + region.size, rest), bytes([memory.poison]))
        return ends

    def _end_of_use(self, allocation: Allocation) -> int:
        if allocation.size <= _LARGEST_WHOLE_BYTES:
            return allocation.end
        step = _UNUSED_BYTES
        while (end := allocation.used_to + _UNUSED_BYTES) < allocation.end:
            edge = self._memory.read(Region(allocation.used_to, _UNUSED_BYTES))
            if np.all(edge == self._memory.poison):
                return end
            allocation.used_to += step
            step *= 2
        return allocation.end
