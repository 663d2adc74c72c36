"""The replay's device memory: allocations, modules' globals, and moving bytes in and out."""

import ctypes
from dataclasses import dataclass, field

import numpy as np

from offtrace.replay.backends.cuda.address_space import AddressSpace
from offtrace.replay.backends.cuda.driver import Driver
from offtrace.replay.engine import ffi
from offtrace.replay.engine.addresses import AddressMap, Span
from offtrace.replay.engine.provenance import Provenance
from offtrace.replay.engine.region import Bytes, Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.cuda.constants import CONSTANTS
from offtrace.tracer.api.cuda.memory import COPY_2D
from offtrace.tracer.model.ranges import RangeMap

_UNIFIED = CONSTANTS["CUmemorytype"]["CU_MEMORYTYPE_UNIFIED"]


@dataclass(slots=True, eq=False)
class Allocation:
    name: str
    address: int  # as recorded
    size: int
    live: int  # differs only for a global
    is_global: bool = False
    is_mapping: bool = False  # of the program's own physical memory
    writer: str | None = None  # the last launch that was given it
    is_pointed_to: bool = False  # from device memory, so that any kernel may reach it
    provenance: Provenance = field(default_factory=Provenance)


class Memory:
    def __init__(self, driver: Driver, space: AddressSpace, poison: int) -> None:
        self._driver, self._space, self._poison = driver, space, poison
        self._allocations: RangeMap[Allocation] = RangeMap()
        self._physical: dict[int, int] = {}  # by recorded id
        self._count = 0
        self.globals = AddressMap()  # the driver chooses where they lie

    def _add(self, allocation: Allocation) -> None:
        self._allocations.add(allocation.address, allocation.size, allocation)

    def _new(self, address: int, size: int, *, is_mapping: bool = False) -> None:
        self._count += 1
        self._add(Allocation(f"memory#{self._count}", address, size, address, False, is_mapping))

    def allocate(self, address: int, size: int) -> None:
        if size:
            self.free(address, size)
            self._space.acquire(address, size)
            self._new(address, size)
            self._driver.cuMemsetD8_v2(address, self._poison, size)

    def create_physical(self, recorded: int, size: int) -> None:
        self._physical[recorded] = -size  # made when it is first mapped

    def release_physical(self, recorded: int) -> None:
        if (physical := self._physical.pop(recorded, 0)) > 0:
            self._driver.cuMemRelease(physical)

    def map(self, address: int, size: int, recorded: int, offset: int) -> None:
        if recorded not in self._physical:
            raise UnreplayableError("its physical memory comes from no recorded call")
        if is_new := self._physical[recorded] < 0:
            self._physical[recorded] = self._space.create(-self._physical[recorded])
        self.free(address, size)
        self._space.map(address, size, self._physical[recorded], offset)
        self._new(address, size, is_mapping=True)
        if is_new:
            self._driver.cuMemsetD8_v2(address, self._poison, size)

    def add_global(self, name: str, address: int, size: int, live: int) -> None:
        known = self.at(address)
        if size and not (known and known.is_global and known.live == live):
            self.free(address, size)
            self._add(Allocation(name, address, size, live, is_global=True, is_pointed_to=True))
            self.globals.add(Span(address, size, live))

    def free(self, address: int, size: int) -> None:
        for each in self._allocations.overlapping(address, size):
            self._allocations.remove(each)
            if each.value.is_global:
                self.globals.remove(Span(each.start, each.size, each.value.live))
            else:
                self._space.release(each.start, each.size, unmap=each.value.is_mapping)

    def at(self, address: int) -> Allocation | None:
        found = self._allocations.find(address)
        return found.value if found else None

    def under(self, region: Region) -> list[Allocation]:
        """Mappings that lie side by side can be used as one."""
        found = [
            each.value for each in self._allocations.overlapping(region.address, region.extent)
        ]
        for address in (region.address, region.address + region.extent - 1):
            if not self.at(address):
                raise UnreplayableError(f"the address {address:#x} comes from no recorded call")
        return found

    def pointed_to(self, data: Bytes) -> dict[int, Allocation]:
        """By the offset of the first pointer to each."""
        words, offsets = np.unique(data[: len(data) // 8 * 8].view(np.uint64), return_index=True)
        is_near = (words >= np.uint64(1 << 32)) & (words < np.uint64(1 << 48))
        firsts: dict[Allocation, int] = {}
        for word, offset in zip(words[is_near].tolist(), offsets[is_near].tolist(), strict=True):
            if allocation := self.at(word):
                firsts[allocation] = min(8 * offset, firsts.get(allocation, 8 * offset))
        return {firsts[each]: each for each in sorted(firsts, key=firsts.__getitem__)}

    def _live(self, region: Region) -> Region:
        return region.at(self.globals.live(region.address) or region.address)

    def read(self, region: Region) -> Bytes:
        data = np.empty(region.size, np.uint8)
        self._copy(_packed(region, data), self._live(region))
        return data

    def write(self, region: Region, data: Bytes) -> None:
        data = np.ascontiguousarray(data)
        self._copy(self._live(region), _packed(region, data))

    def copy(self, target: Region, source: Region) -> None:
        self._copy(self._live(target), self._live(source))

    def fill(self, region: Region, pattern: bytes) -> None:
        if len(pattern) == 8:
            self.write(region, np.frombuffer(pattern, np.uint8))
            return
        live, value = self._live(region), int.from_bytes(pattern, "little")
        count, bits = live.width // len(pattern), 8 * len(pattern)
        if live.rows == 1:
            getattr(self._driver, f"cuMemsetD{bits}_v2")(live.address, value, count)
        else:
            fill_rows = getattr(self._driver, f"cuMemsetD2D{bits}_v2")
            fill_rows(live.address, live.row_pitch, value, count, live.rows)

    def _copy(self, target: Region, source: Region) -> None:
        if target.extent == source.extent == source.size:
            self._driver.cuMemcpy(target.address, source.address, source.size)
            return
        for number in range(source.slices):
            copy = ffi.c_type(COPY_2D)(WidthInBytes=source.width, Height=source.rows)
            for side, region in (("src", source), ("dst", target)):
                setattr(copy, f"{side}MemoryType", _UNIFIED)
                setattr(copy, f"{side}Device", region.address + number * region.slice_pitch)
                setattr(copy, f"{side}Pitch", max(region.row_pitch, region.width))
            self._driver.cuMemcpy2DUnaligned_v2(ctypes.byref(copy))


def _packed(like: Region, data: Bytes) -> Region:
    width, rows = like.width, like.rows
    return Region(data.ctypes.data, width, rows, width, like.slices, width * rows)
