"""OpenMP's part of a capsule.

Mapped blocks keep their host addresses and names. The launch only looks them up: mappers,
attachments and captures have done their work, which shows as pointers in the blocks' bytes. Each
block gets a made-up device address for those, far from all others.
"""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from offtrace.replay.backends.omp.blocks import DeviceBlock
from offtrace.replay.backends.omp.launches import Launch
from offtrace.replay.backends.omp.memory import WORD
from offtrace.replay.backends.omp.operands import Operand
from offtrace.replay.backends.omp.reach import Pointers, Reach, Target
from offtrace.replay.backends.shared.capsule_calls import STAGING, copy_of, memory_note
from offtrace.replay.engine.addresses import AddressMap, Span
from offtrace.replay.engine.region import Bytes
from offtrace.tracer.api import notes
from offtrace.tracer.api.omp.constants import MEMBER_SHIFT, Effect, MapType
from offtrace.tracer.api.omp.directives import REQUIRES
from offtrace.tracer.api.omp.notes import (
    EXPOSED,
    IMAGES,
    MAPS,
    PLACEMENT,
    THREAD,
    UNIFIED,
    VARIABLES,
    Exposed,
    Placement,
    Variable,
)
from offtrace.tracer.api.omp.versions import INTEL
from offtrace.tracer.model.omp.items import Item, with_components
from offtrace.tracer.model.ranges import RangeMap
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.composer import made_up
from offtrace.tracer.trace.data import Data

_FIRST_ADDRESS, _SPACING = 0x5EED << 48, 1 << 40
_PARAMETER = int(MapType.TARGET_PARAM)
_PRIVATE_BITS, _ALL_BUT_PARENT = MapType.PRIVATE | MapType.TO | _PARAMETER, (1 << MEMBER_SHIFT) - 1


@dataclass(eq=False)
class _Place:
    """A block in the capsule."""

    block: DeviceBlock
    address: int
    exposed: set[int] = field(default_factory=set)  # offsets whose device address has been asked


class Snapshotter:
    def __init__(self, launch: Launch) -> None:
        self._s = launch.s
        self._places: dict[tuple[int, bool, int, int], _Place] = {}
        self._mapped: dict[int, RangeMap[DeviceBlock]] = defaultdict(RangeMap)  # by device
        self._addresses = itertools.count(_FIRST_ADDRESS, _SPACING)
        self._registered: set[int] = set()
        self._placement: Placement = {"device": 0, "host": 0}
        self._outward = AddressMap()  # from live device addresses to the capsule's

    def reach(self, launch: Launch) -> list[Operand]:
        self._reach = reach = Reach(launch)
        return [reach.operands[block] for block in reach.blocks if reach.operands[block].writable]

    def make(self, launch: Launch) -> Iterator[Call]:
        self._placement = launch.call.note(PLACEMENT) or self._placement
        reach, library, trace = self._reach, self._reach.library, self._s.run.trace
        if not self._registered:
            early = trace.calls(0, launch.call.id, functions=[REQUIRES])
            yield from (copy_of(call) for call in early if call.process == launch.call.process)
        if library.call not in self._registered:
            self._registered.add(library.call)
            yield copy_of(trace.call(library.call), IMAGES)
        for block in reach.blocks:
            if _identity(block) not in self._places:
                yield from self._new_place(block, is_global=block in reach.globals)
        functions = filter(None, self._s.memory.functions.values())
        self._outward = AddressMap(
            [Span(reach.live[b], b.size, self._place(b).address) for b in reach.blocks]
            + [Span(each.live, 0, each.recorded) for each in functions]
        )
        for block, offsets in reach.blocks.items():
            place = self._place(block)
            offsets.add(0)  # the kernel may store the block's address in its results
            for offset in sorted(offsets - place.exposed) if block.is_mapped else ():
                yield self._exposure(block, offset)
            place.exposed |= offsets

    def _place(self, block: DeviceBlock) -> _Place:
        return self._places[_identity(block)]

    def _new_place(self, block: DeviceBlock, *, is_global: bool) -> Iterator[Call]:
        place = _Place(block, next(self._addresses))
        if not block.is_mapped:
            args = {"Size": block.size, "DeviceNum": block.device}
            yield made_up("omp_target_alloc", args, place.address, entry_notes=self._placed())
        elif not is_global:
            mapped = self._mapped[block.device]
            for old in mapped.overlapping(block.start, block.size):
                mapped.remove(old)
                del self._places[_identity(old.value)]
                ended = _whole(old.value, MapType.DELETE, Effect.FOUND | Effect.FREED)
                yield self._data("end", ended)
            mapped.add(block.start, block.size, block)
            yield self._data(
                "begin", replace(_whole(block, 0, Effect.ALLOCATED), array=block.array)
            )
        self._places[_identity(block)] = place

    def _exposure(self, block: DeviceBlock, offset: int) -> Call:
        item = _whole(block, MapType.RETURN_PARAM, Effect.FOUND)
        call = self._data("begin", replace(item, base=block.start + offset, size=0))
        address = self._place(block).address
        exposed: Exposed = {"item": 0, "host": block.start, "address": address, "size": block.size}
        call.return_notes = [*call.return_notes, EXPOSED.new(exposed)]
        return call

    def _data(self, kind: str, item: Item) -> Call:
        args = {"Loc": None, "DeviceId": self._placement["device"], **_lists([item])}
        function, effects = f"__tgt_target_data_{kind}_mapper", [_effects([item])]
        entry_notes = [*self._placed(), *_variables([item])]
        return made_up(function, args, None, entry_notes=entry_notes, return_notes=effects)

    def _placed(self) -> list[Note]:
        return [PLACEMENT.new(self._placement)]

    def home(self, operand: Operand) -> Hashable:
        return self._place(operand.block)

    def portable(self, operand: Operand, live: Bytes) -> Bytes:
        return self._portable(live, self._reach.pointers[operand.block])

    def _portable(self, live: Bytes, pointers: Pointers) -> Bytes:
        data = self._outward.translated(live).copy()
        for at, target in pointers.items():
            data[at : at + WORD] = np.array([self._address(target)], np.uint64).view(np.uint8)
        return data

    def _address(self, target: Target) -> int:
        return self._place(target.block).address + target.offset

    def key(self, operand: Operand) -> int:
        return operand.key if operand.block.is_mapped else self._place(operand.block).address

    def write(self, operand: Operand, data: bytes) -> Call:
        call, address = self._transfer(operand.block, MapType.TO, Effect.SENT)
        call.entry_notes = [*call.entry_notes, memory_note("input", address, data)]
        return call

    def read(self, operand: Operand, data: bytes) -> Call:
        call, address = self._transfer(operand.block, MapType.FROM, Effect.RECEIVED)
        call.return_notes = [*call.return_notes, memory_note("output", address, data)]
        return call

    def _transfer(self, block: DeviceBlock, motion: int, effect: int) -> tuple[Call, int]:
        """Also gives the address of the bytes on the host."""
        if block.is_mapped:
            return self._data("update", _whole(block, motion, Effect.FOUND | effect)), block.start
        near, far = ("Src", "Dst") if motion == MapType.TO else ("Dst", "Src")
        args = {near: STAGING, far: self._place(block).address, "Length": block.size}
        args |= {f"{near}Device": self._placement["host"], f"{far}Device": block.device}
        args |= {"DstOffset": 0, "SrcOffset": 0}
        return made_up("omp_target_memcpy", args, entry_notes=self._placed()), STAGING

    def launch(self, launch: Launch) -> Iterator[Call]:
        call, args = launch.call, launch.call.args
        items = [*map(self._plain, self._reach.parameters)]
        for new, old in zip(items, self._reach.parameters, strict=True):
            if new.is_value and old.is_value:
                new.array, new.declared_name = old.array, old.declared_name
        changed = {"DeviceId": self._placement["device"], "stream": 0, **_lists(items)}
        if fields := launch.kernel_args:
            lists = dict(zip(list(fields)[1:8], _lists(items).values(), strict=True))
            changed["KernelArgs"] = [*(fields | lists).values()]
        if args.get("TgtArgs"):
            changed["TgtArgs"] = [*map(self._value, args["TgtArgs"])]
        if args.get("args"):
            values = self._outward.translated(self._reach.packed_parameters()).tobytes()
            changed["args"] = [args["args"][0], values, 0]
        itself = copy_of(call, PLACEMENT, THREAD, **changed)
        privates = [
            memory_note("input", item.begin, self._portable(*self._reach.private(item)).tobytes())
            for item in items
            if item.effects & Effect.SENT
        ]
        itself.entry_notes = [*itself.entry_notes, *privates, *_variables(items)]
        if call.note(UNIFIED):  # its host memory has become allocations
            itself.entry_notes.append(UNIFIED.new({"ranges": []}))
        itself.result, itself.return_notes = 0, [_effects(items)]
        yield itself

    def _value(self, recorded: int) -> int:
        return self._outward.live(self._s.memory.value(recorded), 0) or recorded

    def _plain(self, item: Item) -> Item:
        if item.type & MapType.PRIVATE:
            is_intels = self._s.runtime.version == INTEL  # its own bits say how to fill and size it
            type_ = item.type & (_ALL_BUT_PARENT if is_intels else _PRIVATE_BITS)
            effects = Effect.SENT * bool(type_ & MapType.TO)
            return Item(item.base, item.begin, item.size, type_, item.name, effects)
        if not item.is_value and item.begin in self._s.memory.functions:
            return Item(item.base, item.begin, 0, _PARAMETER, item.name, Effect.FOUND)
        target = self._reach.target(item)
        if target and target.block.is_mapped:
            block, offset = target
            return replace(_whole(block, _PARAMETER, Effect.FOUND), base=block.start + offset)
        if not (target or item.is_value) and item.base != item.begin:  # a section of host memory
            begin = self._value(item.begin)
            return Item(begin + item.base - item.begin, begin, 0, _PARAMETER, item.name)
        value = self._address(target) if target else self._value(item.base)
        size = item.size if item.is_value else WORD
        return Item(value, value, size, MapType.LITERAL | _PARAMETER, item.name)

    def wait(self) -> Iterator[Call]:
        yield from ()

    def results(self, launch: Launch) -> dict[int, Data | None]:
        results: dict[int, Data | None] = {}
        blocks = [
            (self._s.memory.block_at(self._reach.device, item.begin, item.size), item.effects)
            for _, item in with_components(launch.items)
        ]
        received = {block for block, effects in blocks if effects & Effect.RECEIVED}
        for block, effects in blocks:
            if block and effects & Effect.FREED and block not in received:
                results[block.start] = None
        whole = {(block.start, block.size) for block in received if block}
        for note in launch.call.notes(notes.OUTPUT):
            if (note["address"], len(note["data"])) in whole:
                results[note["address"]] = note["data"]
        return results

    def facts(self) -> list[Note]:
        facts = self._s.run.trace.facts
        return [*(fact for fact in facts("device") if fact["api"] == "omp"), *facts("process")]


def _identity(block: DeviceBlock) -> tuple[int, bool, int, int]:
    return block.device, block.is_mapped, block.start, block.size


def _whole(block: DeviceBlock, type_: int, effects: int) -> Item:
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


def _variables(items: list[Item]) -> list[Note]:
    rows: list[Variable] = [
        (at, 0, item.declared_name, a.dtype, a.element_bytes, [*a.bounds], a.address - item.base)
        for at, item in enumerate(items)
        if (a := item.array)
    ]
    return [VARIABLES.new({"variables": rows})] if rows else []


def _effects(items: list[Item]) -> Note:
    return MAPS.new({"effects": [int(item.effects) for item in items]})
