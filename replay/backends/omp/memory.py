"""The host's and the devices' memory, in the recording and in the replay."""

import ctypes
from collections import defaultdict
from collections.abc import Iterable, Iterator

from offtrace.replay.backends.omp.blocks import Block, Blocks
from offtrace.replay.engine.addresses import Span
from offtrace.replay.engine.host_memory import opposite
from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import Run, UnreplayableError

_WORD = 8


class Memory:
    def __init__(self, run: Run) -> None:
        self._host = run.host
        self.mapped: defaultdict[int, Blocks] = defaultdict(Blocks)  # by the recorded device
        self.allocations = Blocks()
        self.placed = Blocks(lambda block: block.placed.live if block.placed else 0)
        self.exposed: dict[Block, None] = {}  # mapped ones whose device address the program has
        self._by_span: dict[Span, Block] = {}
        self.locked: dict[int, Region] = {}
        self.functions: dict[int, Span | None] = {}  # indirect ones, by their host address
        self._recorded_pointers: dict[int, int] = {}  # by the live value put in their place

    def on_host(self, address: int, size: int = 0) -> int:
        """The live address of host memory, with `size` usable bytes behind it."""
        if not address or address in self.functions:  # the runtime knows those by this address
            return address
        span = self._host.pointers.find(address, size or 1)  # a shared allocation
        if span and span.size:
            return span.live + address - span.recorded
        return self._host.shadow(address, size) if size else opposite(address)

    def on_device(self, address: int) -> int:
        live = address and self._host.pointers.live(address, 0)
        if live is None:
            raise UnreplayableError(
                f"the device address {address:#x} comes from no recorded call; "
                "another library may have allocated it"
            )
        return live

    def value(self, value: int) -> int:
        """Nothing marks a device address that is passed by value."""
        return self._host.pointers.live(value, 0) or value

    def block_at(self, device: int, address: int, size: int = 1) -> Block | None:
        return self.mapped[device].find(address, size)

    def block_on_device(self, address: int) -> Block | None:
        span = self._host.pointers.find(address, 0)
        return self._by_span.get(span) if span else None

    def map(self, block: Block) -> None:
        """Calls that overlapped in time may each have counted the block as theirs."""
        while stale := self.block_at(block.device, block.start, block.size):
            self.drop(stale)
        self.mapped[block.device].add(block)

    def allocate(self, block: Block, live: int) -> None:
        self.allocations.add(block)
        self.expose(block, Span(block.start, block.size, live))

    def place(self, block: Block, recorded: int, live: int) -> None:
        block.placed = Span(recorded, block.size, live)
        self.placed.add(block)

    def expose(self, block: Block, span: Span) -> None:
        if self._host.pointers.live(span.recorded, span.size) != span.live:
            self._host.pointers.add(span)
            block.spans.append(span)
            self._by_span[span] = block
            if block.is_mapped:
                self.exposed[block] = None

    def drop(self, block: Block) -> None:
        (self.mapped[block.device] if block.is_mapped else self.allocations).remove(block)
        self.exposed.pop(block, None)
        if block.placed:
            self.placed.remove(block)
        for span in block.spans:
            self._host.pointers.remove(span)
            del self._by_span[span]

    def set_pointer(self, slot: int, recorded: int, live: int) -> None:
        """The runtime reads the pointers that it attaches from host memory."""
        ctypes.c_uint64.from_address(self.on_host(slot, _WORD)).value = live
        self._recorded_pointers[live] = recorded

    def restore_pointers(self, slots: Iterable[int]) -> None:
        """After a copy back, attached pointers hold the values that `set_pointer` gave them."""
        for slot in slots:
            word = ctypes.c_uint64.from_address(self.on_host(slot, _WORD))
            word.value = self.recorded_pointer(word.value)

    def recorded_pointer(self, live: int) -> int:
        return self._recorded_pointers.get(live, live)

    def in_use(self) -> Iterator[Region]:
        """The host memory that the runtime may touch without being given it again."""
        yield from self.locked.values()
        for blocks in self.mapped.values():
            for block in blocks:
                yield from (Region(self.on_host(slot, _WORD), _WORD) for slot in block.attached)
