"""OpenMP's mapping table: which of the host's memory has a copy on which device."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from offtrace.tracer.api.notes import INPUT
from offtrace.tracer.api.omp.constants import MEMBER_SHIFT, Effect, MapType
from offtrace.tracer.api.omp.notes import UNIFIED
from offtrace.tracer.model.memory import Blocks, Device, Memory
from offtrace.tracer.model.omp.entries import entries_of
from offtrace.tracer.model.omp.items import KINDS, Item, with_components
from offtrace.tracer.model.omp.names import variable_names, variable_of
from offtrace.tracer.model.ranges import RangeMap
from offtrace.tracer.trace.call import Call

_MAPS_NOTHING = MapType.LITERAL | MapType.PRIVATE | MapType.ATTACH


class Space(NamedTuple):
    process: int
    number: int

    @property
    def device(self) -> Device:
        return _device(self.number)


@cache
def _device(number: int) -> Device:
    return Device(f"device {number}", f"OpenMP device {number}")


class MapTable:
    """Blocks by their host address. Call `enter` before a directive's work and `leave` after."""

    def __init__(self, on_remove: Callable[[Memory], None] | None = None) -> None:
        self._maps, self._globals = Blocks("map", on_remove), Blocks("global", on_remove)
        # The address, size and name of each global, by process and descriptor.
        self._libraries: dict[int, dict[int, list[tuple[int, int, str]]]] = defaultdict(dict)
        self._loaded: dict[Space, dict[int, list[Memory]]] = defaultdict(dict)
        # Blocks that a pointer on the device leads to, with that pointer's host address.
        self.attached: dict[Space, dict[Memory, int]] = defaultdict(dict)

    def register(self, call: Call, descriptor: int) -> None:
        globals_ = [(e.address, e.size, e.name) for e in entries_of(call) if e.is_global]
        self._libraries[call.process][descriptor] = globals_

    def unregister(self, call: Call, descriptor: int) -> None:
        self._libraries[call.process].pop(descriptor, None)
        for space, loaded in self._loaded.items():
            for block in loaded.pop(descriptor, ()) if space.process == call.process else ():
                if not block.freed:
                    self._globals.remove(space, block)

    def globals_on(self, space: Space) -> Iterator[Memory]:
        for blocks in self._loaded[space].values():
            yield from blocks

    def find(self, space: Space, address: int, size: int = 1) -> Memory | None:
        """An implicit map may begin before the block that it finds, so any overlap counts."""
        found = self._maps.find(space, address) or self._globals.find(space, address)
        if found or size <= 1:
            return found
        return next(iter(self._maps.overlapping(space, address, size)), None)

    def add(self, space: Space, address: int, size: int, name: str) -> Memory:
        return self._maps.add(space, address, size, space.device, name)

    def remove(self, space: Space, block: Memory) -> None:
        self._maps.remove(space, block)
        self.attached[space].pop(block, None)

    def assume_effects(self, call: Call, space: Space, items: list[Item]) -> None:
        """Gives the items of a call that never returned the effects that it had on entry."""
        if call.duration_ns is not None or KINDS[call.function] not in ("begin", "launch"):
            return
        self.load_globals(space)
        sent, made = {note["address"] for note in call.notes(INPUT)}, RangeMap[Item]()
        copies = not call.note(UNIFIED)
        for item in items:
            if item.has_mapper or item.type & _MAPS_NOTHING:
                continue
            if self.find(space, item.begin, item.size):
                item.effects = Effect.FOUND
            elif copies and item.size > 0 and not made.overlapping(item.begin, item.size):
                item.effects = Effect.ALLOCATED | Effect.FREED * (KINDS[call.function] == "launch")
                made.add(item.begin, item.size, item)
            item.effects |= Effect.SENT * bool(item.type & MapType.TO and item.begin in sent)

    def enter(self, call: Call, space: Space, items: list[Item]) -> list[Memory]:
        """Gives the blocks that the directive maps."""
        self.load_globals(space)
        parts, mapped, name_of = with_components(items), [], _namer(items)
        for owner, part in parts:
            if part.effects & Effect.ALLOCATED:
                name = variable_of(part) if part is not owner else None
                mapped.append(self.add(space, part.begin, part.size, name or name_of(owner)))
                mapped[-1].type_text = part.array.text if part.array else ""
        for _, part in parts:
            # Clang asks to attach even a local pointer, which has no copy on the device.
            attaches = part.type & MapType.ATTACH and self.find(space, part.base)
            if (attaches or part.type & MapType.PTR_AND_OBJ) and (
                pointee := self._maps.find(space, part.begin)
            ):
                self.attached[space][pointee] = part.base
        return mapped

    def leave(self, call: Call, space: Space, items: list[Item]) -> list[Memory]:
        """Gives the blocks that the directive unmaps."""
        # What a launch maps ends with it, even where the runtime forgets a mapper's block.
        ends, ended = Effect.FREED | Effect.ALLOCATED * (KINDS[call.function] == "launch"), []
        for _, part in with_components(items):
            block = self.find(space, part.begin, part.size) if part.effects & ends else None
            if block and block is self._maps.find(space, block.address):
                self.remove(space, block)
                ended.append(block)
        return ended

    def load_globals(self, space: Space) -> None:
        loaded, libraries = self._loaded[space], self._libraries[space.process]
        for descriptor in libraries.keys() - loaded.keys() if len(loaded) < len(libraries) else ():
            loaded[descriptor] = [
                self._globals.add(space, address, size, space.device, name)
                for address, size, name in libraries[descriptor]
            ]


class UnusedSections:
    """Blocks that were sent, and that no kernel has been near since.

    A kernel may use a block that its launch does not name: another section of the array that it
    was given, or a block whose address an earlier kernel stored. Sending those is no waste.
    """

    def __init__(self, table: MapTable) -> None:
        self._table = table
        self._base_of: dict[Memory, int] = {}
        self._by_base: dict[tuple[Space, int], dict[Memory, None]] = defaultdict(dict)
        self.given: set[Memory] = set()  # to a kernel, since they were mapped
        self._given_before: dict[Space, dict[Memory, None]] = defaultdict(dict)

    def add(self, space: Space, block: Memory, base: int) -> None:
        if block in self.given:
            self._given_before[space][block] = None
        self._by_base[space, self._base_of.setdefault(block, base)][block] = None

    def take_given(self, space: Space) -> list[Memory]:
        return [each for each in self._given_before.pop(space, ()) if each in self.given]

    def take_near(self, space: Space, block: Memory, item: Item) -> list[Memory]:
        """Those that share its base. Nothing bounds a bare pointer, so then adjacent ones too."""
        found = self._by_base.pop((space, self._base_of.get(block, item.base)), {})
        waiting = [] if item.size else [block, *found]
        for each in waiting:
            for address in (each.address - 1, each.address + each.size):
                other = self._table.find(space, address)
                key = space, self._base_of.get(other, 0) if other else 0
                waiting += (more := self._by_base.pop(key, {}))
                found |= more
        return [each for each in found if each is not block and not each.freed]


def _namer(items: list[Item]) -> Callable[[Item], str]:
    """Flang names only an array's descriptor, and may give a struct the name of a member."""
    if not any(item.type >> MEMBER_SHIFT and item.name for item in items):
        return lambda item: variable_of(item) or f"<{item.begin:#x}>"
    names = cache(lambda: dict(zip(map(id, items), variable_names(items), strict=True)))
    return lambda item: names()[id(item)]
