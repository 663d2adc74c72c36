"""Finds which part of a huge allocation is in use. JAX allocates most of the GPU at once.

A launch's pointers do not settle it, since two integers side by side often look like an address
in so large a range. So the part ends where only poison follows.
"""

from functools import cache

import numpy as np

from offtrace.replay.backends.cuda.comparer import WORD, comparer_of, room_for
from offtrace.replay.backends.cuda.driver import Driver
from offtrace.replay.backends.cuda.memory import Allocation, Memory
from offtrace.replay.engine.launch import PIECE_BYTES
from offtrace.replay.engine.region import Region

_LARGEST_WHOLE_BYTES = 1 << 30  # of a larger allocation, only the part in use is read
_UNUSED_BYTES = 1 << 20  # this much poison marks the end of that part, and is kept with it
_SCAN_BYTES = 64 << 20  # searched at a time; a shorter stretch is kept whole


def may_end_early(allocation: Allocation, start: int, limit: int) -> bool:
    """Whether the memory from a pointer on may end before `limit`, the next one."""
    is_long = limit == allocation.end or limit - start > _SCAN_BYTES
    return is_long and allocation.size > _LARGEST_WHOLE_BYTES


def end_of_use(
    driver: Driver, memory: Memory, allocation: Allocation, start: int, limit: int
) -> int:
    if limit == allocation.end:
        limit = _upper_bound(memory, allocation)
    if limit - start <= _SCAN_BYTES:
        return limit
    end = limit
    while end > start:
        # Counted from the allocation's start, so that two runs agree wherever it lies.
        low = max(start, end - 1 - (end - 1 - allocation.address) % _SCAN_BYTES)
        if written := _written_bytes(driver, memory, low, end - low):
            end = low + written
            break
        end = low
    return min(limit, end + _UNUSED_BYTES)


def _upper_bound(memory: Memory, allocation: Allocation) -> int:
    """The end of the first stretch of poison above all addresses that commands were given."""
    step = _UNUSED_BYTES
    while (end := allocation.used_to + _UNUSED_BYTES) < allocation.end:
        if np.all(memory.read(Region(allocation.used_to, _UNUSED_BYTES)) == memory.poison):
            return end
        allocation.used_to += step
        step *= 2
    return allocation.end


def _written_bytes(driver: Driver, memory: Memory, start: int, size: int) -> int:
    """Up to the end of the last piece that holds anything but poison."""
    poison = _poison_on_gpu(driver, memory.poison)
    if poison and not (start | size) % WORD:
        # It compares with the end of the poison, since the marks are written just after that.
        pieces = comparer_of(driver).changed_pieces(start, poison + _SCAN_BYTES - size, size)
    else:
        is_written = memory.read(Region(start, size)) != memory.poison
        marks = np.logical_or.reduceat(is_written, range(0, size, PIECE_BYTES))
        pieces = list(np.flatnonzero(marks).tolist())
    return (pieces[-1] + 1) * PIECE_BYTES if pieces else 0


@cache
def _poison_on_gpu(driver: Driver, poison: int) -> int:
    """The address of `_SCAN_BYTES` of it, or 0 if the GPU cannot compare with it."""
    comparer = comparer_of(driver)
    if address := comparer.kernel and comparer.allocate(room_for(_SCAN_BYTES)):
        driver.cuMemsetD8_v2(address, poison, _SCAN_BYTES)
    return address
