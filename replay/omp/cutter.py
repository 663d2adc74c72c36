"""OpenMP's part of a capsule.

Mapped blocks keep their host addresses and names. The launch only looks them up: mappers,
attachments and captures have done their work, which shows as pointers in the blocks' bytes. Each
block gets a made-up device address for those, far from all others.
"""

import itertools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from offtrace.replay.addresses import AddressMap, Span
from offtrace.replay.capsules.cutting import STAGING, copy_of, memory_note
from offtrace.replay.kept import as_bytes
from offtrace.replay.omp import map_lists
from offtrace.replay.omp.blocks import Block
from offtrace.replay.omp.launches import Launch
from offtrace.replay.omp.operands import Operand
from offtrace.replay.region import Bytes, Region
from offtrace.tracer.analysis.omp.items import Item, device_of
from offtrace.tracer.api.omp.constants import Effect, KernelFlag, MapType
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.composer import made_up
from offtrace.tracer.trace.data import Data

_FIRST_ADDRESS, _SPACING = 0x5EED << 48, 1 << 40
_WORD = 8
_PARAMETER = int(MapType.TARGET_PARAM)
_CAPTURE = MapType.LITERAL | MapType.PTR_AND_OBJ


@dataclass(eq=False)
class _Place:
    """A block in the capsule."""

    block: Block
    address: int
    exposed: set[int] = field(default_factory=set)  # offsets whose device address has been asked


class Cutter:
    def __init__(self, launch: Launch) -> None:
        self._s = launch.s
        self._places: dict[tuple[int, bool, int, int], _Place] = {}
        self._addresses = itertools.count(_FIRST_ADDRESS, _SPACING)
        self._registered: set[int] = set()
        self._placement: Note = {}
        self._live: dict[Block, int] = {}
        self._by_address: dict[int, Block] = {}
        self._found = self._outward = AddressMap()
        self._pointers: dict[Block, dict[int, tuple[Block, int]]] = {}  # to a block and an offset
        self._pointed_to: dict[Block, set[int]] = {}
        self._operands: list[Operand] = []

    def reach(self, launch: Launch) -> list[Operand]:
        operands = {operand.block: operand for operand in launch.operands()}
        self._live = {block: operand.address() for block, operand in operands.items()}
        self._found, self._by_address = AddressMap(), {}
        # Allocations come first: a mapping that was associated with one is only a view of it.
        for block in sorted(operands, key=lambda each: each.is_mapped):
            if not self._found.find(self._live[block]):
                self._found.add(Span(self._live[block], block.size, self._live[block]))
                self._by_address[self._live[block]] = block
        self._pointers = {
            block: dict(self._set_pointers(launch, operands[block])) for block in operands
        }
        self._pointed_to = {}
        reached: list[Block] = []

        def add(block: Block, offset: int | None = None) -> None:
            if block not in self._pointed_to:
                reached.append(block)
            self._pointed_to.setdefault(block, set()).update(() if offset is None else (0, offset))

        def follow(live: Bytes) -> None:
            for span in self._found.pointed_to(live):
                add(self._by_address[span.live], 0)

        for item in _parameters(launch):
            if target := self._target(launch, self._base(item), item):
                add(target[0], None if target[0].is_mapped else target[1])
        for value in self._values(launch):
            follow(value)
        for block in self._s.globals[self._device(launch), self._library(launch)]:
            add(block)
        for block in reached:
            live = operands[block].read()
            for offset, target in self._pointers[block].items():
                live[offset : offset + _WORD] = 0
                add(*target)
            follow(live)
        self._operands = [operands[block] for block in reached if operands[block].writable]
        return self._operands

    def _device(self, launch: Launch) -> int:
        return device_of(launch.call) or 0

    def _library(self, launch: Launch) -> Any:
        return self._s.images.kernel(launch.key)[1]

    def _word_at(self, address: int) -> int:
        """As recorded, of a pointer that the runtime has read from the host."""
        memory = self._s.memory
        live = Region(memory.on_host(address, _WORD), _WORD).read().view(np.uint64)
        return memory.recorded_pointer(int(live[0]))

    def _base(self, item: Item) -> int:
        is_indirect = item.type & MapType.PTR_AND_OBJ and not item.type & MapType.LITERAL
        return self._word_at(item.base) if is_indirect else item.base

    def _target(self, launch: Launch, base: int, item: Item) -> tuple[Block, int] | None:
        """Where on the device a host pointer leads, given a map that says what it points to."""
        if item.is_value or item.type & MapType.PRIVATE:
            return None
        block = self._s.memory.block_at(self._device(launch), item.begin, item.size)
        return self._viewed(block, base - block.start) if block in self._live else None

    def _viewed(self, block: Block, offset: int) -> tuple[Block, int]:
        span = self._found.find(self._live[block])
        assert span
        return self._by_address[span.live], self._live[block] - span.live + offset

    def _set_pointers(
        self, launch: Launch, operand: Operand
    ) -> Iterator[tuple[int, tuple[Block, int]]]:
        """Those that the runtime puts in a block. They may point outside their target."""
        holder, memory = operand.block, self._s.memory
        data = operand.read() if holder.attached else None
        for slot, begin in holder.attached.items():
            target = memory.block_at(holder.device, begin)
            if data is not None and target in self._live and target:
                offset, at = self._word_at(slot) - target.start, slot - holder.start
                if int.from_bytes(data[at : at + _WORD], "little") == self._live[target] + offset:
                    yield at, self._viewed(target, offset)
        for item in launch.items:  # a lambda's captures, which the launch itself would fill in
            is_here = (
                item.type & _CAPTURE == _CAPTURE and 0 <= item.base - holder.start < holder.size
            )
            if is_here and (found := self._target(launch, item.begin, replace(item, size=0))):
                yield item.base - holder.start, found

    def _private(self, item: Item) -> Bytes:
        return Region(self._s.memory.on_host(item.begin, item.size), item.size).read()

    def _values(self, launch: Launch) -> Iterator[Bytes]:
        """The live bytes that the kernel gets by value."""
        args, pointers = launch.call.args, self._s.run.host.pointers
        words = [*(args.get("TgtArgs") or ())]
        for item in _parameters(launch):
            if item.type & MapType.PRIVATE:
                yield self._private(item)
            elif not self._target(launch, self._base(item), item):
                words.append(item.base)
        yield np.array([*map(self._s.memory.value, words)], np.uint64).view(np.uint8)
        if args.get("args"):
            yield pointers.translated(as_bytes(args["args"][1] or b""))

    def make(self, launch: Launch) -> Iterator[Call]:
        self._placement = launch.call.note("placement") or {}
        library, trace = self._library(launch), self._s.run.trace
        if not self._registered:
            early = trace.calls(0, launch.call.id, functions=["__tgt_register_requires"])
            yield from (copy_of(call) for call in early if call.process == launch.call.process)
        if library.call not in self._registered:
            self._registered.add(library.call)
            yield copy_of(trace.call(library.call), "images")
        globals_ = self._s.globals[self._device(launch), library]
        for block in self._pointed_to:
            if _identity(block) not in self._places:
                yield from self._new_place(block, is_global=block in globals_)
        self._outward = AddressMap(
            Span(self._live[block], block.size, self._place(block).address)
            for block in self._pointed_to
        )
        for block, offsets in self._pointed_to.items():
            place = self._place(block)
            for offset in sorted(offsets - place.exposed) if block.is_mapped else ():
                yield self._exposure(block, offset)
            place.exposed |= offsets

    def _place(self, block: Block) -> _Place:
        return self._places[_identity(block)]

    def _new_place(self, block: Block, *, is_global: bool) -> Iterator[Call]:
        place = _Place(block, next(self._addresses))
        if not block.is_mapped:
            args = {"Size": block.size, "DeviceNum": block.device}
            yield made_up("omp_target_alloc", args, place.address, entry_notes=[self._placement])
        elif not is_global:
            for old in [each.block for each in self._places.values()]:
                overlaps = (
                    old.start < block.start + block.size and block.start < old.start + old.size
                )
                if overlaps and old.is_mapped and old.device == block.device:
                    del self._places[_identity(old)]
                    yield self._data(
                        "end", _whole(old, MapType.DELETE, Effect.FOUND | Effect.FREED)
                    )
            yield self._data("begin", _whole(block, 0, Effect.ALLOCATED))
        self._places[_identity(block)] = place

    def _exposure(self, block: Block, offset: int) -> Call:
        item = _whole(block, MapType.RETURN_PARAM, Effect.FOUND)
        call = self._data("begin", replace(item, base=block.start + offset, size=0))
        where = {"host": block.start, "address": self._place(block).address, "size": block.size}
        call.return_notes = [*call.return_notes, {"note": "exposed", "item": 0, **where}]
        return call

    def _data(self, kind: str, item: Item) -> Call:
        args = {"Loc": None, "DeviceId": self._placement["device"], **_lists([item])}
        notes = {"entry_notes": [self._placement], "return_notes": [_effects([item])]}
        return made_up(f"__tgt_target_data_{kind}_mapper", args, None, **notes)

    def home(self, operand: Operand) -> Hashable:
        return self._place(operand.block)

    def portable(self, operand: Operand, live: Bytes) -> Bytes:
        data = self._outward.translated(live).copy()
        for at, (block, offset) in self._pointers[operand.block].items():
            address = self._place(block).address + offset
            data[at : at + _WORD] = np.array([address], np.uint64).view(np.uint8)
        return data

    def layout(self, operand: Operand) -> list[int]:
        return [operand.size]

    def write(self, operand: Operand, data: bytes) -> Call:
        call, address = self._transfer(operand.block, MapType.TO, Effect.SENT)
        call.entry_notes = [*call.entry_notes, memory_note("input", address, data)]
        return call

    def read(self, operand: Operand, data: bytes) -> Call:
        call, address = self._transfer(operand.block, MapType.FROM, Effect.RECEIVED)
        call.return_notes = [*call.return_notes, memory_note("output", address, data)]
        return call

    def _transfer(self, block: Block, motion: int, effect: int) -> tuple[Call, int]:
        """Also gives the address of the bytes on the host."""
        if block.is_mapped:
            return self._data("update", _whole(block, motion, Effect.FOUND | effect)), block.start
        near, far = ("Src", "Dst") if motion == MapType.TO else ("Dst", "Src")
        args = {near: STAGING, far: self._place(block).address, "Length": block.size}
        args |= {f"{near}Device": self._placement["host"], f"{far}Device": block.device}
        args |= {"DstOffset": 0, "SrcOffset": 0}
        return made_up("omp_target_memcpy", args, entry_notes=[self._placement]), STAGING

    def launch(self, launch: Launch) -> Iterator[Call]:
        call, args = launch.call, launch.call.args
        items = [self._plain(launch, item) for item in _parameters(launch)]
        changed = {"DeviceId": self._placement["device"], "stream": 0, **_lists(items)}
        if fields := launch.kernel_args:
            lists = dict(zip(list(fields)[1:8], _lists(items).values(), strict=True))
            flags = fields["Flags"] & ~KernelFlag.NOWAIT
            changed["KernelArgs"] = [*(fields | lists | {"Flags": flags}).values()]
        if args.get("TgtArgs"):
            changed["TgtArgs"] = [*map(self._value, args["TgtArgs"])]
        if args.get("args"):
            values = self._outward.translated([*self._values(launch)][-1]).tobytes()
            changed["args"] = [args["args"][0], values, 0]
        itself = copy_of(call, "placement", **changed)
        sent = [item for item in items if item.effects & Effect.SENT]
        itself.entry_notes = [
            *itself.entry_notes,
            *(
                memory_note("input", i.begin, self._outward.translated(self._private(i)).tobytes())
                for i in sent
            ),
        ]
        itself.result, itself.return_notes = 0, [_effects(items)]
        yield itself

    def _value(self, recorded: int) -> int:
        return self._outward.live(self._s.memory.value(recorded), 0) or recorded

    def _plain(self, launch: Launch, item: Item) -> Item:
        if item.type & MapType.PRIVATE:
            type_ = item.type & (MapType.PRIVATE | MapType.TO) | _PARAMETER
            effects = Effect.SENT * bool(type_ & MapType.TO)
            return Item(item.base, item.begin, item.size, type_, item.name, effects)
        target = self._target(launch, self._base(item), item)
        if target and target[0].is_mapped:
            block, offset = target
            return replace(_whole(block, _PARAMETER, Effect.FOUND), base=block.start + offset)
        value = self._place(target[0]).address + target[1] if target else self._value(item.base)
        size = item.size if item.is_value else _WORD
        return Item(value, value, size, MapType.LITERAL | _PARAMETER, item.name)

    def wait(self) -> Iterator[Call]:
        yield from ()

    def results(self, launch: Launch) -> dict[int, Data | None]:
        results: dict[int, Data | None] = {}
        blocks = [
            (self._s.memory.block_at(self._device(launch), item.begin, item.size), item.effects)
            for _, item in map_lists.with_components(launch.items)
        ]
        received = {block for block, effects in blocks if effects & Effect.RECEIVED}
        for block, effects in blocks:
            if block and effects & Effect.FREED and block not in received:
                results[block.start] = None
        whole = {(block.start, block.size) for block in received if block}
        for note in launch.call.notes("output"):
            if (note["address"], len(note["data"])) in whole:
                results[note["address"]] = note["data"]
        return results

    def facts(self) -> list[Note]:
        return [fact for fact in self._s.run.trace.facts("device") if fact["api"] == "omp"]


def _parameters(launch: Launch) -> list[Item]:
    return [item for item in launch.items if item.type & _PARAMETER]


def _identity(block: Block) -> tuple[int, bool, int, int]:
    return block.device, block.is_mapped, block.start, block.size


def _whole(block: Block, type_: int, effects: int) -> Item:
    return Item(block.start, block.start, block.size, type_, f";{block.name};;0;0;;", effects)


def _lists(items: list[Item]) -> dict[str, Any]:
    """In the order of KernelArgs' fields."""
    return {
        "ArgNum": len(items),
        "ArgsBase": [item.base for item in items],
        "Args": [item.begin for item in items],
        "ArgSizes": [item.size for item in items],
        "ArgTypes": [int(item.type) for item in items],
        "ArgNames": [item.name for item in items],
        "ArgMappers": None,
    }


def _effects(items: list[Item]) -> Note:
    return {"note": "maps", "effects": [int(item.effects) for item in items]}
