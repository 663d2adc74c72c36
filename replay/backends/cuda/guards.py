"""Gives `sanitize` the allocations of a launch with their guard zones.

The recorded addresses leave no room for guards. So for the time of one launch, each allocation
moves into a larger block, and the launch's arguments follow it. A pointer that is missed still
finds the memory at its old address.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from offtrace.replay.backends.cuda.driver import STATUS, DriverError
from offtrace.replay.backends.cuda.launches import Launch
from offtrace.replay.backends.cuda.memory import Allocation, Memory
from offtrace.replay.backends.cuda.operands import STORED, TABLE_BYTES, Operand
from offtrace.replay.engine.addresses import AddressMap, Span
from offtrace.replay.engine.guards import Guarded, Side
from offtrace.replay.engine.region import Bytes, Region
from offtrace.tracer.api import notes

_ALIGNMENT = 256
_LARGEST_BYTES = 1 << 30
_POOL_GRAIN = 2 << 20
_POOLING_LIBRARIES = re.compile(r"c10_cuda|xla|pjrt|cupy|^memory\.cpython|tensorflow|librmm")
_WITHOUT_POOLS = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}

_POOLED = (
    "its arrays lie in a framework's pool, with no bounds between them; record with "
    "PYTORCH_NO_CUDA_MEMORY_CACHING=1, or XLA_PYTHON_CLIENT_ALLOCATOR=platform for JAX"
)
_MAPPED = "memory that the program maps by itself has no guard zones"
_LARGE = "an allocation of over 1 GiB has no guard zones"
_REACHED_INDIRECTLY = "memory that a stored pointer leads to has no guard zones"
_CUT = "a capsule does not say where its arrays end; sanitize the trace that it came from"
_ENDS_AT_A_POINTER = "an argument may be the end of one allocation or the start of the next"
_NO_ROOM = "the GPU has no room for guard zones"

# Whether the word at this offset of a kernel's arguments is the start of an array, and not an end.
_is_start: dict[tuple[str, int], bool] = {}


@dataclass(frozen=True)
class _Guard:
    _memory: Memory
    side: Side
    _address: int
    size: int

    def read(self) -> Bytes:
        return self._memory.read(Region(self._address, self.size))

    def fill(self, byte: int) -> None:
        self._memory.fill(Region(self._address, self.size), bytes([byte]))


def _is_pool(launch: Launch, allocation: Allocation) -> bool:
    if allocation.size % _POOL_GRAIN or allocation.about:
        return False
    variables = launch.s.run.trace.meta.get("environment", {})
    if any(variables.get(name) == value for name, value in _WITHOUT_POOLS.items()):
        return False
    stack = [] if allocation.made_by is None else launch.s.run.trace.stack(allocation.made_by)
    if stack:
        return any(_POOLING_LIBRARIES.search(frame.module) for frame in stack)
    return max(launch.reach.starts[allocation]) > allocation.address


def why_not_rerun(launch: Launch) -> str:
    if any(_is_pool(launch, allocation) for allocation in launch.reach.starts):
        return "its memory is part of a framework's pool"
    if any(allocation.size > _LARGEST_BYTES for allocation in launch.reach.starts):
        return "it uses an allocation of over 1 GiB"
    return ""


def _why_fixed(launch: Launch, allocation: Allocation) -> str:
    memory = launch.s.memory
    if _is_pool(launch, allocation):
        return _POOLED
    if allocation.is_mapping:
        return _MAPPED
    if allocation.size > _LARGEST_BYTES:
        return _LARGE
    if allocation.is_pointed_to or STORED in launch.reach.starts[allocation].values():
        return _REACHED_INDIRECTLY
    has_neighbour = memory.at(allocation.address - 1) or memory.at(allocation.end)
    return _CUT if has_neighbour and launch.s.run.trace.facts(notes.CAPSULE) else ""


def _whole(launch: Launch, allocation: Allocation) -> Operand:
    argument = next(iter(launch.reach.starts[allocation].values()))
    address, end = allocation.address, allocation.end
    return Operand(launch.s.memory, allocation, address, argument, None, lambda: end)


def _is_used(launch: Launch, allocation: Allocation) -> bool:
    """Whether the kernel writes it, or gives other results when it holds zeros."""
    operands = {each: _whole(launch, each) for each in launch.reach.starts}
    inputs = {each: operand.read() for each, operand in operands.items()}
    zeros, runs = np.zeros(allocation.size, np.uint8), []
    for contents in (inputs[allocation], zeros):
        operands[allocation].write(contents)
        launch.issue()
        runs.append({each: operand.read() for each, operand in operands.items()})
        for each, operand in operands.items():
            operand.write(inputs[each])
        if not np.array_equal(runs[-1].pop(allocation), contents):
            return True
    return any(not np.array_equal(data, runs[1][each]) for each, data in runs[0].items())


def _is_only_a_start(launch: Launch, allocation: Allocation) -> bool:
    """Of a pointer to its start, where another allocation of the launch ends."""
    pointers = launch.s.memory.pointers_in(launch.arguments)
    offsets = [offset for offset, address in pointers.items() if address == allocation.address]
    if len(offsets) != 1 or why_not_rerun(launch):
        return False
    key = launch.kernel.about["name"], offsets[0]
    if key not in _is_start:
        _is_start[key] = _is_used(launch, allocation)
    return _is_start[key]


def _reasons_to_stay(launch: Launch) -> dict[Allocation, str]:
    """Empty for an allocation that can move. A module's globals stay, and need no guards."""
    allocations = sorted(launch.reach.starts, key=lambda each: each.address, reverse=True)
    reasons = {each: _why_fixed(launch, each) for each in allocations if not each.about}
    given = launch.s.memory.pointers_in(launch.arguments).values()
    for upper, lower in pairwise(allocations):
        if lower.end != upper.address or upper.address not in given:
            continue
        if reasons.get(lower) == reasons.get(upper) == "" and _is_only_a_start(launch, upper):
            continue
        for each in reasons.keys() & (lower, upper):
            reasons[each] = reasons[each] or _ENDS_AT_A_POINTER
    return reasons


def _restore_stored_pointers(launch: Launch, moved: Iterable[Span]) -> None:
    """The kernel may have stored addresses of the blocks, which are about to be freed."""
    memory, back = launch.s.memory, AddressMap(Span(new, size, old) for old, size, new in moved)
    for allocation, starts in launch.reach.starts.items() if back else ():
        for start in starts:
            rest = Region(start, allocation.end - start)
            if back.pointed_to(memory.read(Region(start, min(rest.size, TABLE_BYTES)))):
                memory.write(rest, back.translated(memory.read(rest)))


@contextlib.contextmanager
def _moved(launch: Launch, allocations: Sequence[Allocation], width: int) -> Iterator[None]:
    """After a fault the context is lost, and nothing moves back."""
    driver, memory = launch.s.driver, launch.s.memory
    blocks = {}
    try:
        for each in allocations:
            lead = width + each.address % _ALIGNMENT
            block = driver.ask("cuMemAlloc_v2", lead + each.size + width)
            blocks[block] = Span(each.address, each.size, block + lead)
    except DriverError as error:
        if error.status != STATUS["CUDA_ERROR_OUT_OF_MEMORY"]:
            raise
    for span in blocks.values():
        driver.cuMemcpy(span.live, span.recorded, span.size)
        memory.globals.add(span)
    yield
    _restore_stored_pointers(launch, blocks.values())
    for block, span in blocks.items():
        memory.globals.remove(span)
        driver.cuMemcpy(span.recorded, span.live, span.size)
        driver.cuMemFree_v2(block)


@contextlib.contextmanager
def guarded(launch: Launch) -> Iterator[Sequence[Guarded]]:
    """With guards of no width, each allocation still gets a block of exactly its size."""
    memory, width = launch.s.memory, launch.s.run.options.guard_bytes
    reasons = _reasons_to_stay(launch)
    with _moved(launch, [each for each, why in reasons.items() if not why], width):
        found = []
        for each in launch.reach.starts:
            operand, why, guards = _whole(launch, each), reasons.get(each, ""), []
            if not (why or each.about):
                if live := memory.globals.live(each.address):
                    guards.append(_Guard(memory, "before", live - width, width))
                    guards.append(_Guard(memory, "after", live + each.size, width))
                else:
                    why = _NO_ROOM
            found.append(Guarded(operand, operand.position, each.made_by, guards, why))
        yield found
