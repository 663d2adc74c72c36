"""A block of device memory, as a probe sees it."""

from dataclasses import dataclass

import numpy as np

from offtrace.replay.backends.omp.blocks import DeviceBlock
from offtrace.replay.backends.omp.element_types import dtype_of, subscripts_of
from offtrace.replay.backends.omp.elf import symbols_of
from offtrace.replay.backends.omp.state import State
from offtrace.replay.engine.launch import Access
from offtrace.replay.engine.pixels import Subscripts
from offtrace.replay.engine.provenance import Provenance
from offtrace.replay.engine.region import Bytes


@dataclass
class Operand:
    _s: State
    block: DeviceBlock
    _live_device: int

    @property
    def writable(self) -> bool:
        """All but constants: a map's direction says what is copied, not what a kernel may write."""
        symbols = (symbols_of(image).get(self.block.name) for image in self.block.images)
        return not any(symbol and symbol.is_constant for symbol in symbols)

    @property
    def declared_access(self) -> Access:
        return "both"

    @property
    def name(self) -> str:
        """Flang gives an array's descriptor the array's name."""
        block, find = self.block, self._s.memory.block_at
        pointees = (find(block.device, begin) for begin in block.attached.values())
        is_descriptor = any(each and each.name == block.name for each in pointees)
        return block.name + " descriptor" * is_descriptor

    @property
    def argument(self) -> str:
        return "mapped" if self.block.is_mapped else "by device address"

    @property
    def key(self) -> int:
        return self.block.start

    @property
    def size(self) -> int:
        return self.block.size

    @property
    def layout(self) -> list[int]:
        return [self.size]

    @property
    def attached(self) -> list[int]:
        return [slot - self.block.start for slot in self.block.attached]

    @property
    def provenance(self) -> Provenance:
        return self.block.provenance

    @property
    def subscripts(self) -> Subscripts | None:
        return subscripts_of(self.block, self.block.start)

    def dtype(self) -> str | None:
        return dtype_of(self.block)

    def read(self) -> Bytes:
        """Attached pointers in it hold live device addresses."""
        return self.read_part(0, self.block.size)

    def read_part(self, offset: int, size: int) -> Bytes:
        data, host = np.empty(size, np.uint8), self._s.runtime.device_count
        self._copy(data.ctypes.data, self.address() + offset, size, host, self._live_device)
        return data

    def write(self, data: Bytes) -> None:
        if not self.writable:  # it may be in read-only memory
            return
        whole = np.ascontiguousarray(data).reshape(self.block.size)
        host = self._s.runtime.device_count
        self._copy(self.address(), whole.ctypes.data, len(whole), self._live_device, host)

    def _copy(self, to: int, source: int, size: int, *devices: int) -> None:
        self._s.runtime["omp_target_memcpy"](to, source, size, 0, 0, *devices)

    def address(self) -> int:
        if not self.block.is_mapped:
            return self._s.memory.on_device(self.block.start)
        if self.block.placed:
            return self.block.placed.live
        return self._s.runtime.look_up(self._live_device, self._s.memory.on_host(self.block.start))
