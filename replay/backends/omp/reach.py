"""Finds the device memory that one launch can really get at, and the pointers that lead there."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from offtrace.replay.backends.omp.blocks import DeviceBlock
from offtrace.replay.backends.omp.launches import Launch
from offtrace.replay.backends.omp.memory import WORD
from offtrace.replay.backends.omp.operands import Operand
from offtrace.replay.engine.addresses import AddressMap, Span, words_in
from offtrace.replay.engine.launch_outputs import as_bytes
from offtrace.replay.engine.region import Bytes, Region
from offtrace.tracer.analysis.omp.items import Item
from offtrace.tracer.api.omp.constants import MapType

_CAPTURE = MapType.LITERAL | MapType.PTR_AND_OBJ


class Target(NamedTuple):
    """Where a pointer leads. The offset may lie outside the block, as for a section a[8:8]."""

    block: DeviceBlock
    offset: int


_PASSED = MapType.TARGET_PARAM | MapType.ND_DESC
Pointers = dict[int, Target]  # by their offset in the bytes that hold them


class Reach:
    """Parameters and globals are followed through the pointers that the bytes hold now."""

    def __init__(self, launch: Launch) -> None:
        self._launch, self._memory = launch, launch.s.memory
        self.device = launch.device
        self.library = launch.s.images.kernel(launch.key)[1]
        self.globals = launch.s.globals[self.device, self.library]
        self.parameters = [item for item in launch.items if item.type & _PASSED]
        self.operands: dict[DeviceBlock, Operand] = {}
        self.live: dict[DeviceBlock, int] = {}
        self._spans, self._by_address = AddressMap(), dict[int, DeviceBlock]()
        # Allocations come first: a mapping that was associated with one is only a view of it.
        for operand in sorted(launch.operands(), key=lambda each: each.block.is_mapped):
            self._admit(operand)
        self.blocks: dict[DeviceBlock, set[int]] = {}  # with the offsets that pointers lead to
        self.pointers: dict[DeviceBlock, Pointers] = {}  # those that the runtime has set
        self._waiting: list[DeviceBlock] = []
        self._follow_all()

    def _admit(self, operand: Operand) -> None:
        block, address = operand.block, operand.address()
        self.operands[block], self.live[block] = operand, address
        if not self._spans.find(address):
            self._spans.add(Span(address, block.size, address))
            self._by_address[address] = block

    def _may_reach(self, block: DeviceBlock) -> bool:
        """An earlier kernel may have stored the device address of any mapping."""
        if block not in self.live and block.placed and block.device == self.device:
            self._admit(Operand(self._launch.s, block, self._launch.live_device))
        return block in self.live

    def _follow_all(self) -> None:
        values = [*(self._launch.call.args.get("TgtArgs") or ())]
        for item in self.parameters:
            if item.type & MapType.PRIVATE:
                if item.begin:  # Intel's scratch memory for reductions has no host address
                    self._follow(*self.private(item))
            elif target := self.target(item):
                self._add(target.block)
            else:
                values.append(item.begin)
        self._follow(np.array([*map(self._memory.value, values)], np.uint64).view(np.uint8), {})
        self._follow(self.packed_parameters(), {})
        for block in self.globals:
            self._add(block)
        for block in self._waiting:
            live = self.operands[block].read()
            self.pointers[block] = dict(self._attached(block, live))
            self.pointers[block] |= self._captures(block.start, block.size)
            self._follow(live, self.pointers[block])

    def _add(self, block: DeviceBlock, *offsets: int) -> None:
        if block not in self.blocks:
            self._waiting.append(block)
        self.blocks.setdefault(block, set()).update(offsets)

    def _follow(self, live: Bytes, pointers: Pointers) -> None:
        live = live.copy() if pointers else live
        for at, (block, offset) in pointers.items():
            live[at : at + WORD] = 0
            self._add(block, 0, offset)
        for _, _, block in self._memory.placed.pointers_in(words_in(live)).ranges:
            self._may_reach(block)
        for span in self._spans.pointed_to(live):
            self._add(self._by_address[span.live], 0)

    def private(self, item: Item) -> tuple[Bytes, Pointers]:
        """The live bytes of a firstprivate copy."""
        live = Region(self._memory.on_host(item.begin, item.size), item.size).read()
        return live, self._captures(item.begin, item.size)

    def packed_parameters(self) -> Bytes:
        """Those of llvmLaunchKernel, live."""
        _, data, _ = self._launch.call.args.get("args") or (0, None, None)
        return self._launch.s.run.host.pointers.translated(as_bytes(data or b""))

    def target(self, item: Item) -> Target | None:
        """Of a parameter; None if the kernel gets its value as it is."""
        known = self._memory.block_on_device(item.base)
        if known and known.is_mapped and self._may_reach(known):  # from use_device_ptr
            pointer = known.start + self._memory.value(item.base) - self.live[known]
            return self._on_device(pointer, known.start)
        if item.is_value:
            return None
        is_indirect = item.type & _CAPTURE == MapType.PTR_AND_OBJ
        base = self._host_pointer(item.base) if is_indirect else item.base
        return self._on_device(base, item.begin, item.size)

    def _host_pointer(self, slot: int) -> int:
        """As recorded. The runtime has read it, so the replay has it."""
        live = Region(self._memory.on_host(slot, WORD), WORD).read().view(np.uint64)
        return self._memory.recorded_pointer(int(live[0]))

    def _on_device(self, pointer: int, begin: int, size: int = 0) -> Target | None:
        """`begin` is a host address within what the pointer is for."""
        block = self._memory.block_at(self.device, begin, size)
        if not (block and self._may_reach(block) and (span := self._spans.find(self.live[block]))):
            return None
        within = self.live[block] - span.live
        return Target(self._by_address[span.live], within + pointer - block.start)

    def _attached(self, holder: DeviceBlock, live: Bytes) -> Iterator[tuple[int, Target]]:
        """Unless a kernel has changed them since."""
        for slot, begin in holder.attached.items():
            at, target = slot - holder.start, self._on_device(self._host_pointer(slot), begin)
            stored = int.from_bytes(live[at : at + WORD], "little")
            if target and stored == self.live[target.block] + target.offset:
                yield at, target

    def _captures(self, start: int, size: int) -> Pointers:
        """Those of a lambda in these host bytes, which the launch itself would fill in."""
        return {
            item.base - start: target
            for item in self._launch.items
            if item.type & _CAPTURE == _CAPTURE and 0 <= item.base - start < size
            if (target := self._on_device(item.begin, item.begin))
        }
