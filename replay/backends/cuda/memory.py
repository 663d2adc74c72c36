"""The replay's device memory: allocations, modules' globals, and moving bytes in and out."""

import ctypes
from dataclasses import dataclass, field

import numpy as np

from offtrace.replay.backends.cuda.address_space import AddressSpace
from offtrace.replay.backends.cuda.driver import Driver
from offtrace.replay.engine import ffi
from offtrace.replay.engine.addresses import AddressMap, Span, words_in
from offtrace.replay.engine.provenance import Provenance
from offtrace.replay.engine.region import Bytes, Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.cuda import notes
from offtrace.tracer.api.cuda.constants import CONSTANTS
from offtrace.tracer.api.cuda.memory import COPY_2D
from offtrace.tracer.model.ranges import RangeMap

_MOST_REMEMBERED_WORDS = 1 << 18
_FEW_WORDS = 64  # up to so many, NumPy is slower than looking at each
_ADDRESSES = range(1 << 32, 1 << 48)
_UNIFIED = CONSTANTS["CUmemorytype"]["CU_MEMORYTYPE_UNIFIED"]
_FIRST_STAND_IN, _STAND_IN_GAP = 0x8D3A_71C5_9E00, 256  # data is unlikely to hold it by chance


@dataclass(slots=True, eq=False)
class Allocation:
    name: str
    address: int  # as recorded
    size: int
    live: int  # differs only for a global
    about: notes.Global | None = None  # if it is a global
    is_mapping: bool = False  # of the program's own physical memory
    writer: str | None = None  # the last launch that was given it
    is_pointed_to: bool = False  # from device memory, so that any kernel may reach it
    provenance: Provenance = field(default_factory=Provenance)
    made_by: int | None = None  # the id of a call
    used_to: int = 0  # the highest address in it that a command may have used

    @property
    def end(self) -> int:
        return self.address + self.size


class _Targets(dict[int, Allocation | None]):
    """What the words that launches were given point into. Loops give the same ones many times."""

    def __init__(self, memory: "Memory") -> None:
        self._memory = memory

    def __missing__(self, word: int) -> Allocation | None:
        if len(self) > _MOST_REMEMBERED_WORDS:
            self.clear()
        if word not in _ADDRESSES:
            found = None
        elif found := self._memory.at(word):
            found.used_to = max(found.used_to, word)
        elif span := self._memory.globals.find(word, 0):  # the end of an array
            found = self._memory.at(span.recorded)
        self[word] = found
        return found


class Memory:
    def __init__(
        self, driver: Driver, space: AddressSpace, poison: int, numbers: dict[tuple[int, int], int]
    ) -> None:
        """`numbers` has those of the blocks' names, by address and size."""
        self._driver, self._space, self.poison = driver, space, poison
        self._allocations: RangeMap[Allocation] = RangeMap()
        self._physical: dict[int, int] = {}  # by recorded id
        self._numbers = numbers
        self._targets = _Targets(self)
        self.globals = AddressMap()  # the driver chooses where they lie

    def _add(self, allocation: Allocation) -> None:
        self._targets.clear()
        self._allocations.add(allocation.address, allocation.size, allocation)

    def _new(self, address: int, size: int, *, is_mapping: bool = False) -> None:
        name = f"block#{self._numbers.get((address, size), 0)}"
        self._add(Allocation(name, address, size, address, None, is_mapping))

    def allocate(self, address: int, size: int) -> None:
        if size:
            self.free(address, size)
            self._space.acquire(address, size)
            self._new(address, size)
            self._driver.cuMemsetD8_v2(address, self.poison, size)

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
            self._driver.cuMemsetD8_v2(address, self.poison, size)

    def add_global(self, about: notes.Global, live: int) -> None:
        address, size = about["address"], about["size"]
        known = self.at(address)
        if size and not (known and known.about and known.live == live):
            self.free(address, size)
            for alias in [each for each in self.globals.spans if each.live == live]:
                self.free(alias.recorded, alias.size)
            self._add(Allocation(about["name"], address, size, live, about, is_pointed_to=True))
            self.globals.add(Span(address, size, live))

    def add_hidden_global(self, about: notes.Global, live: int) -> None:
        """The program never looked it up, so it gets an address that no process can have."""
        if all(each.live != live for each in self.globals.spans):
            ends = (each.recorded + each.size for each in self.globals.spans)
            address = (max([_FIRST_STAND_IN, *ends]) // _STAND_IN_GAP + 2) * _STAND_IN_GAP
            self.add_global({**about, "address": address}, live)

    def globals_of(self, module: int) -> list[Allocation]:
        found = (self.at(span.recorded) for span in self.globals.spans)
        return [each for each in found if each and each.about and each.about["module"] == module]

    def with_recorded_globals(self, data: Bytes) -> Bytes:
        return self.globals.inverse().translated(data)

    def free(self, address: int, size: int) -> None:
        self._targets.clear()
        for each in self._allocations.overlapping(address, size):
            self._allocations.remove(each)
            if each.value.about:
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

    def pointers_in(self, data: Bytes) -> dict[int, int]:
        """By offset, the aligned words that are addresses in an allocation."""
        words = words_in(data)
        if len(words) <= _FEW_WORDS:
            each = enumerate(words.tolist())
            return {8 * at: word for at, word in each if word in _ADDRESSES and self.at(word)}
        near = np.flatnonzero((words >= _ADDRESSES.start) & (words < _ADDRESSES.stop))
        found = {word for word in set(words[near].tolist()) if self.at(word)}
        pairs = zip(near.tolist(), words[near].tolist(), strict=True) if found else ()
        return {8 * position: word for position, word in pairs if word in found}

    def pointed_to(self, data: Bytes) -> set[Allocation]:
        """For pointers that a command is given. It counts them as used."""
        found = set()
        for address in self.pointers_in(data).values():
            if allocation := self.at(address):
                allocation.used_to = max(allocation.used_to, address)
                found.add(allocation)
        return found

    def given(self, words: memoryview) -> tuple[list[Allocation], bool]:
        """`pointed_to`, but quick. It also says whether a word may point into a global."""
        found = [each for each in set(map(self._targets.__getitem__, set(words))) if each]
        return found, bool(self.globals) and any(each.about for each in found)

    def _live(self, region: Region) -> Region:
        live = self.globals.live(region.address)
        return region.at(live) if live else region

    def read(self, region: Region) -> Bytes:
        data = np.empty(region.size, np.uint8)
        if region.rows == region.slices == 1:  # a probe reads so at every launch
            self._driver.cuMemcpy(data.ctypes.data, self._live(region).address, region.width)
        else:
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
