"""OpenMP's mapping table: which of the host's memory has a copy on which device."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from offtrace.tracer.api.omp.constants import Effect, MapType
from offtrace.tracer.api.omp.notes import IMAGES
from offtrace.tracer.model.memory import Blocks, Device, Memory
from offtrace.tracer.model.omp.items import KINDS, Item, with_components
from offtrace.tracer.model.omp.names import variable_names, variable_of
from offtrace.tracer.trace.call import Call


class Space(NamedTuple):
    process: int
    number: int

    @property
    def device(self) -> Device:
        return Device(f"device {self.number}", f"OpenMP device {self.number}")


class MapTable:
    """Blocks by their host address. Call `enter` before a directive's work and `leave` after."""

    def __init__(self) -> None:
        self._maps, self._globals = Blocks("map"), Blocks("global")
        # The address, size and name of each global, by process and descriptor.
        self._libraries: dict[int, dict[int, list[tuple[int, int, str]]]] = defaultdict(dict)
        self._loaded: dict[Space, dict[int, list[Memory]]] = defaultdict(dict)
        # Blocks that a pointer on the device leads to, with that pointer's host address.
        self.attached: dict[Space, dict[Memory, int]] = defaultdict(dict)

    def register(self, call: Call, descriptor: int) -> None:
        entries = (entry for note in call.notes(IMAGES) for entry in note["entries"])
        globals_ = [(address, size, name or "") for address, name, size, *_ in entries if size]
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

    def find(self, space: Space, address: int) -> Memory | None:
        return self._maps.find(space, address) or self._globals.find(space, address)

    def enter(self, call: Call, space: Space, items: list[Item]) -> list[Memory]:
        """Gives the blocks that the directive maps."""
        self._load_globals(space)
        parts, mapped = with_components(items), []
        for owner, part in parts:
            if part.effects & Effect.ALLOCATED:
                name = variable_of(part) or _name_of(owner, items)
                block = self._maps.add(space, part.begin, part.size, space.device, name)
                mapped.append(block)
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
            if part.effects & ends and (block := self._maps.find(space, part.begin)):
                self._maps.remove(space, block)
                self.attached[space].pop(block, None)
                ended.append(block)
        return ended

    def _load_globals(self, space: Space) -> None:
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


def _name_of(item: Item, items: list[Item]) -> str:
    """Flang names only an array's descriptor, which is another item."""
    if not item.name:
        return f"<{item.begin:#x}>"
    names = zip(items, variable_names(items), strict=True)
    return next(name for each, name in names if each is item)
