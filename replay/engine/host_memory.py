"""A shadow of the program's host memory.

Every recorded address has its shadow a fixed distance away, so ranges overlap and adjoin as they
did in the program. Mapped device memory and SVM replace the shadow while they exist.
"""

import ctypes
import mmap
from collections.abc import Callable, Iterable

import numpy as np

from offtrace.replay.engine.addresses import AddressMap, Span
from offtrace.replay.engine.read_ahead import read_ahead
from offtrace.replay.engine.region import Mask, Region
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.data import CHUNK_BYTES, Data

# Half the address space. Linux maps nothing of ours that far from a program's image, heap or maps.
_DISTANCE, _SPACE = 1 << 46, 1 << 47
_GRANULE = 1 << 21
_KEPT_GRANULES = 64
_MAP_NORESERVE = 0x4000

_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_size_t
_libc.mmap.argtypes = (ctypes.c_size_t, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
_libc.munmap.argtypes = (ctypes.c_size_t, ctypes.c_size_t)


def reserve(size: int, protection: int, address: int = 0) -> int:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
    return int(_libc.mmap(address, size, protection, flags, -1, 0))


def opposite(address: int) -> int:
    """The address of the shadow, which may not be mapped yet."""
    return (address + _DISTANCE) % _SPACE


class HostMemory:
    def __init__(self) -> None:
        self.mapped = AddressMap()  # device memory that is mapped to the host
        self.pointers = AddressMap()  # allocations that stored pointers may point to
        self.pointed_to: set[Span] = set()  # those that written data has pointed to
        self.users: list[
            Callable[[], Iterable[Region]]
        ] = []  # each lists the regions it still needs
        self._granules: set[int] = set()
        self._trim_at = _KEPT_GRANULES

    def locate(self, recorded: Region) -> Region:
        address, extent = recorded.address, recorded.extent
        live = self.pointers.live(address, extent) or self.mapped.live(address, extent)
        return recorded.at(live or self.shadow(address, extent))

    def shadow(self, address: int, size: int) -> int:
        """The live address, with `size` bytes mapped there."""
        live = opposite(address)
        for granule in _granules_of(live, size):
            if granule not in self._granules:
                wanted = granule * _GRANULE
                if reserve(_GRANULE, mmap.PROT_READ | mmap.PROT_WRITE, wanted) != wanted:
                    raise OfftraceError(
                        f"no address space is left to shadow the program's memory at {address:#x}; "
                        "raise `ulimit -v`"
                    )
                self._granules.add(granule)
        return live

    def trim(self) -> None:
        """Unmaps the shadow that no user needs, once it has grown large."""
        if len(self._granules) <= self._trim_at:
            return
        in_use = (region for user in self.users for region in user())
        kept = {g for region in in_use for g in _granules_of(region.address, region.extent)}
        for granule in self._granules - kept:
            _libc.munmap(granule * _GRANULE, _GRANULE)
        self._granules &= kept
        self._trim_at = len(self._granules) + _KEPT_GRANULES

    def write(self, live: Region, data: Data, busy: Mask | None = None) -> None:
        """Writes recorded bytes, except for those that a command is `busy` filling."""
        if not live.size:
            return
        target = live.view()
        direct = busy is None and target.flags.c_contiguous
        packed = target.reshape(-1) if direct else np.empty(live.size, np.uint8)
        for number, chunk in enumerate(read_ahead(data)):
            start = number * CHUNK_BYTES
            packed[start : start + len(chunk)] = self.pointers.translated(
                np.frombuffer(chunk, "u1"), self.pointed_to
            )
        if not direct:
            free = True if busy is None else ~busy.reshape(target.shape)
            np.copyto(target, packed.reshape(target.shape), where=free)


def _granules_of(address: int, size: int) -> range:
    return range(address // _GRANULE, (address + max(size, 1) - 1) // _GRANULE + 1)
