"""The host's and the devices' memory, in the recording and in the replay."""

import ctypes
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial

from offtrace.replay.backends.omp.blocks import DeviceBlock, Write
from offtrace.replay.engine.addresses import Span, words_in
from offtrace.replay.engine.host_memory import opposite
from offtrace.replay.engine.region import Bytes, Region
from offtrace.replay.engine.run import Run, UnreplayableError
from offtrace.tracer.model.memory import Memory
from offtrace.tracer.model.omp.table import MapTable, Space
from offtrace.tracer.model.ranges import Range, RangeMap
from offtrace.tracer.trace.call import Call

WORD = 8
_MANY_BLOCKS = 32


class DeviceMemory:
    """Gives the replay's live addresses as `lowering.Addresses`. Devices are the recording's."""

    def __init__(self, run: Run) -> None:
        self._host = run.host
        self.space = cache(partial(Space, run.process))  # of a device
        self.table = MapTable(on_remove=lambda mapping: self.drop(self._mapped.pop(mapping, None)))
        self._mapped: dict[Memory, DeviceBlock] = {}
        self._by_span: dict[Span, DeviceBlock] = {}
        self.placed = RangeMap[DeviceBlock]()  # mappings, by their live address on the device
        self.exposed: set[DeviceBlock] = set()  # mappings whose device address the program has
        # By device: the blocks that any launch may reach, each with the last launch before that.
        self._ambient: dict[int, dict[DeviceBlock, int]] = defaultdict(dict)
        self._named_ambient: dict[int, dict[DeviceBlock, None]] = defaultdict(dict)  # globals
        self._last_launch: dict[int, Write] = {}
        self._launches = 0
        self.locked: dict[int, Region] = {}
        self.functions: dict[int, Span | None] = {}  # indirect ones, by their host address
        self._recorded_pointers: dict[int, int] = {}  # by the live value put in their place

    def on_host(self, address: int, size: int = 0, *, is_touched: bool = True) -> int:
        if not address or address in self.functions:  # the runtime knows those by this address
            return address
        size *= is_touched
        if shared := self._host.pointers.live(address, size or 1):
            return shared
        return self._host.shadow(address, size) if size else opposite(address)

    def on_device(self, address: int) -> int:
        if (live := address and self.known(address)) is None:
            raise UnreplayableError(
                f"the device address {address:#x} comes from no recorded call; "
                "another library may have allocated it"
            )
        return live

    def known(self, address: int) -> int | None:
        return self._host.pointers.live(address, 0)

    def value(self, value: int) -> int:
        return self.known(value) or value

    def plus(self, pointer: int, offset: int) -> int:
        return pointer + offset

    def block_at(self, device: int, address: int, size: int = 1) -> DeviceBlock | None:
        """The mapping that these host bytes overlap."""
        mapping = self.table.find(self.space(device), address, size)
        return self._block_of(mapping, device) if mapping else None

    def _block_of(self, mapping: Memory, device: int) -> DeviceBlock:
        if mapping not in self._mapped:
            self._mapped[mapping] = DeviceBlock(
                mapping.address, mapping.size, mapping.title, device
            )
        return self._mapped[mapping]

    def block_on_device(self, address: int) -> DeviceBlock | None:
        span = self._host.pointers.find(address, 0)
        return self._by_span.get(span) if span else None

    def place(self, block: DeviceBlock, recorded: int, live: int) -> None:
        block.placed = Span(recorded, block.size, live)
        self.placed.add(live, block.size, block)

    def expose(self, block: DeviceBlock, span: Span) -> None:
        """The program knows this device address of the block, and may store it anywhere."""
        if self._host.pointers.live(span.recorded, span.size) != span.live:
            self._host.pointers.add(span)
            block.spans.append(span)
            self._by_span[span] = block
            self.make_ambient(block, by_address=True)
            if block.is_mapped:
                self.exposed.add(block)

    def expose_pointees(self, data: Bytes) -> bool:
        """A kernel may give the host the device address of a mapping. Says whether these do."""
        found = self.placed.pointers_in(words_in(data)).ranges if self.placed else []
        for _, _, block in found:
            assert block.placed
            self.expose(block, block.placed)
        return bool(found)

    def drop(self, block: DeviceBlock | None) -> None:
        if not block:
            return
        self._ambient[block.device].pop(block, None)
        self._named_ambient[block.device].pop(block, None)
        self.exposed.discard(block)
        if block.padding and block.padding.release:
            block.padding.release()
        if block.placed:
            self.placed.remove(Range(block.placed.live, block.size, block))
        for span in block.spans:
            self._host.pointers.remove(span)
            del self._by_span[span]

    def make_ambient(self, block: DeviceBlock, *, by_address: bool = False) -> None:
        """From now on, every launch on its device counts as one that reaches it."""
        ambient = self._ambient[block.device]
        for each in self._reached_from([block]) if block not in ambient else ():
            ambient.setdefault(each, self._launches)
        if not by_address:
            self._named_ambient[block.device][block] = None

    def attach(self, holder: DeviceBlock, slot: int, begin: int) -> None:
        holder.attached[slot] = begin
        if holder in self._ambient[holder.device] and (to := self.block_at(holder.device, begin)):
            self.make_ambient(to)

    def reachable(self, device: int, named: Sequence[DeviceBlock]) -> list[DeviceBlock]:
        """All that a launch can reach, given the blocks that it names."""
        return [*dict.fromkeys([*self._reached_from(named), *self._ambient[device]])]

    def has_many_ambient(self, device: int) -> bool:
        return len(self._ambient[device]) > _MANY_BLOCKS

    def pointed_to(
        self, device: int, roots: Iterable[DeviceBlock], read: Callable[[DeviceBlock], Bytes]
    ) -> list[DeviceBlock]:
        """As `reachable`, but of the exposed blocks only those that a stored pointer leads to."""
        reached = self._reached_from([*roots, *self._named_ambient[device]])
        seen = set(reached)
        for block in reached:
            for each in self._reached_from(self.blocks_in(read(block))):
                if each not in seen and each.device == device:
                    seen.add(each)
                    reached.append(each)
        return reached

    def blocks_in(self, live: Bytes) -> list[DeviceBlock]:
        """The exposed blocks whose live addresses these bytes hold."""
        spans = self._host.pointers.inverse().pointed_to(live)
        found = (self._by_span.get(Span(old, size, new)) for new, size, old in spans)
        return [*filter(None, found)]

    def _reached_from(self, roots: Iterable[DeviceBlock]) -> list[DeviceBlock]:
        """These, and all that attached pointers lead to."""
        reached = list(seen := dict.fromkeys(roots))
        for block in reached:
            for begin in block.attached.values():
                if (found := self.block_at(block.device, begin)) and found not in seen:
                    seen[found] = None
                    reached.append(found)
        return reached

    def note_launch(self, call: Call, device: int, named: Sequence[DeviceBlock]) -> None:
        self._launches += 1
        self._last_launch[device] = write = Write(self._launches, call)
        for block in self._reached_from(named):
            block.last_write = write

    def last_write(self, block: DeviceBlock) -> Write | None:
        """Worked out when asked for, so that a launch need not visit every ambient block."""
        last, since = self._last_launch.get(block.device), self._ambient[block.device].get(block)
        if last and since is not None and last.serial > since:
            return max(last, block.last_write or last, key=lambda each: each.serial)
        return block.last_write

    def set_pointer(self, slot: int, recorded: int, live: int) -> None:
        """The runtime reads the pointers that it attaches from host memory."""
        ctypes.c_uint64.from_address(self.on_host(slot, WORD)).value = live
        self._recorded_pointers[live] = recorded

    def restore_pointers(self, slots: Iterable[int]) -> None:
        """After a copy back, attached pointers hold the values that `set_pointer` gave them."""
        for slot in slots:
            word = ctypes.c_uint64.from_address(self.on_host(slot, WORD))
            word.value = self.recorded_pointer(word.value)

    def recorded_pointer(self, live: int) -> int:
        return self._recorded_pointers.get(live, live)

    def in_use(self) -> Iterator[Region]:
        """The host memory that the runtime may touch without being given it again."""
        yield from self.locked.values()
        for block in self._mapped.values():
            yield from (Region(self.on_host(slot, WORD), WORD) for slot in block.attached)
