"""Puts device memory at the recorded addresses, so that no pointer needs translating."""

import ctypes
import struct
from collections.abc import Iterable
from dataclasses import dataclass

from offtrace.replay.backends.cuda.driver import STATUS, Driver, DriverError
from offtrace.replay.engine.supervision import TryNewProcessError
from offtrace.tracer.model.ranges import Range, RangeMap

_RESERVATION_BYTES = 32 << 20  # the driver honours a hint only in such pieces
_PINNED = _ON_DEVICE = 1
_READ_WRITE = 3


def _rounded(address: int, size: int, unit: int) -> tuple[int, int]:
    return address // unit * unit, -(-(address + size) // unit) * unit


def reservations(ranges: Iterable[tuple[int, int]]) -> list[list[int]]:
    """The starts and ends to reserve for these addresses and sizes."""
    merged: list[list[int]] = []
    for start, end in sorted({_rounded(*each, _RESERVATION_BYTES) for each in ranges}):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return merged


@dataclass(slots=True, eq=False)
class _Pages:
    """Physical memory that is mapped. Small allocations share it."""

    users: int = 0


class AddressSpace:
    def __init__(self, driver: Driver, device: int, ranges: Iterable[tuple[int, int]]) -> None:
        """`ranges` are the addresses and sizes of all that will be allocated."""
        self._driver = driver
        self._properties = struct.pack("<IIIi16x", _PINNED, 0, _ON_DEVICE, device)
        self._access = struct.pack("<IiI", _ON_DEVICE, device, _READ_WRITE)
        self._reserve(ranges)
        self._mapped: RangeMap[_Pages] = RangeMap()
        self._page_bytes = driver.ask("cuMemGetAllocationGranularity", self._properties, 0)

    def _reserve(self, ranges: Iterable[tuple[int, int]]) -> None:
        for start, end in reservations(ranges):
            if self._driver.ask("cuMemAddressReserve", end - start, 0, start, 0) != start:
                raise TryNewProcessError(
                    f"the recorded addresses from {start:#x} are taken in the replay's process. "
                    "Under a debugger, turn address randomisation on"
                )

    def create(self, size: int) -> int:
        """Gives a handle of physical memory."""
        try:
            return self._driver.ask("cuMemCreate", size, self._properties, 0)
        except DriverError as error:
            if error.status != STATUS["CUDA_ERROR_OUT_OF_MEMORY"]:
                raise
        self._unmap_unused(list(self._mapped))
        return self._driver.ask("cuMemCreate", size, self._properties, 0)

    def map(self, address: int, size: int, physical: int, offset: int = 0) -> None:
        """As the program's own cuMemMap did. `release` it with `unmap` set."""
        self._unmap_unused(self._mapped.overlapping(address, size))
        self._map(address, size, physical, offset).users += 1

    def _map(self, address: int, size: int, physical: int, offset: int) -> _Pages:
        self._driver.cuMemMap(address, size, offset, physical, 0)
        self._driver.cuMemSetAccess(address, size, ctypes.c_char_p(self._access), 1)
        return self._mapped.add(address, size, _Pages()).value

    def acquire(self, address: int, size: int) -> None:
        start, end = _rounded(address, size, self._page_bytes)
        held = self._mapped.overlapping(start, end - start)
        for each in held:
            each.value.users += 1
        for next_start, next_size, _ in (*held, (end, 0, None)):
            if start < next_start:
                physical = self.create(next_start - start)
                self._map(start, next_start - start, physical, 0).users += 1
                self._driver.cuMemRelease(physical)  # it now lasts as long as its mapping
            start = next_start + next_size

    def release(self, address: int, size: int, *, unmap: bool = False) -> None:
        """Mapping is slow, so pages otherwise stay until the device runs out of memory."""
        held = self._mapped.overlapping(address, size)
        for each in held:
            each.value.users -= 1
        if unmap:
            self._unmap_unused(held)

    def _unmap_unused(self, ranges: Iterable[Range[_Pages]]) -> None:
        for each in ranges:
            if not each.value.users:
                self._driver.cuMemUnmap(each.start, each.size)
                self._mapped.remove(each)
