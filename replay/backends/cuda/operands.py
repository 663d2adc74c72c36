"""The memory that a launch can reach.

Frameworks pack many arrays into one allocation, and a launch does not say how long each is. So an
allocation is cut at the launch's pointers, and each operand runs up to the next one.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import pairwise

from offtrace.replay.backends.cuda import pools
from offtrace.replay.backends.cuda.driver import Driver
from offtrace.replay.backends.cuda.memory import Allocation, Memory
from offtrace.replay.engine.launch import Access, OpenEnded
from offtrace.replay.engine.provenance import Provenance
from offtrace.replay.engine.region import Bytes, Region

STORED = "a stored pointer"
TABLE_BYTES = 1 << 16  # stored pointers are looked for in this much of an operand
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
    is_slow_to_size: bool = False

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
        self,
        driver: Driver,
        memory: Memory,
        pointers: dict[int, str],
        kernel: str,
        run: Callable[[], None],
    ) -> None:
        """`pointers` says, for each address that the kernel is given, how it gets it."""
        self._driver, self._memory, self._run = driver, memory, run
        self._limits: dict[int, int] = {}  # by an operand's key, the farthest that it can end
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
            for start, limit in pairwise([*sorted(named), allocation.end]):
                self._limits[start] = limit
                may_end_early = pools.may_end_early(allocation, start, limit)
                find_end = partial(self._end_of, start, may_end_early=may_end_early)
                made = Operand(
                    self._memory, allocation, start, named[start], likely_dtype, find_end
                )
                made.is_slow_to_size = may_end_early
                yield made

    def _end_of(self, key: int, *, may_end_early: bool) -> int:
        return self._ends[key] if may_end_early else self._limits[key]

    @cached_property
    def _ends(self) -> dict[int, int]:
        """Where the used part of each operand ends, once the kernel has run."""
        memory = self._memory
        for allocation, starts in self.starts.items():
            allocation.used_to = max(allocation.used_to, *starts)
        before = self._present_ends()
        saved = {key: memory.read(Region(key, end - key)) for key, end in before.items()}
        self._run()
        after = self._present_ends()
        for key, end in before.items():
            memory.write(Region(key, end - key), saved[key])
            if after[key] > end:
                memory.fill(Region(end, after[key] - end), bytes([memory.poison]))
        return {key: max(end, after[key]) for key, end in before.items()}

    def _present_ends(self) -> dict[int, int]:
        end_of_use = partial(pools.end_of_use, self._driver, self._memory)
        return self._limits | {
            each.key: end_of_use(each.allocation, each.key, self._limits[each.key])
            for each in self.operands
            if each.is_slow_to_size
        }
