"""Re-issues the calls that take a list of maps, and follows what they map."""

from collections.abc import Iterator
from functools import cached_property

from offtrace.replay.backends.omp import launches, map_lists, transfers
from offtrace.replay.backends.omp.blocks import Block
from offtrace.replay.backends.omp.map_lists import Lists, location_of
from offtrace.replay.backends.omp.state import State
from offtrace.replay.engine.addresses import Span
from offtrace.replay.engine.region import Region
from offtrace.tracer.analysis.omp.constructs import variable_names
from offtrace.tracer.analysis.omp.items import KINDS, Item, device_of, items_of
from offtrace.tracer.api.omp.constants import Effect, MapType
from offtrace.tracer.trace.call import Call, Note

_WORD = 8


class Construct:
    """It gets its inputs where it was entered, and is issued where it returned."""

    def __init__(self, s: State, call: Call) -> None:
        self._s, self._call, self._kind = s, call, KINDS[call.function]
        self._live_device, self._device = s.device(call), device_of(call) or 0
        self._items = items_of(call)
        self._maps = list(map_lists.with_components(self._items))
        self._inputs: set[int] = set()  # their addresses
        self._first_words: dict[int, int] = {}  # of the small ones, by their address
        for _, item in self._maps:
            if map_lists.is_left_undefined(item):
                transfers.poison(s, Region(item.begin, item.size))

    def take_inputs(self, call: Call) -> None:
        """Its own, or those of a map that its mapper pushes."""
        transfers.write_inputs(self._s, call)
        for note in call.notes("input"):
            self._inputs.add(note["address"])
            if isinstance(note["data"], bytes):
                self._first_words[note["address"]] = int.from_bytes(note["data"][:_WORD], "little")

    def issue(self) -> None:
        s, call, items = self._s, self._call, self._items
        if self._kind in ("begin", "launch"):
            self._notice_lost_blocks()
        self._map_blocks()
        if self._kind == "launch":
            launches.launch(s, call, items, self._live_device, self._device)
        else:
            runs = map_lists.leaving_runs if self._kind == "end" else map_lists.entering_runs
            lists = Lists(s, items, runs(items))
            args = {"Loc": location_of(call), "DeviceId": self._live_device, **lists.as_args()}
            s.runtime.call(call.function.replace("_nowait", ""), args)
            for note in call.notes("exposed"):
                self._expose(note, lists.bases[note["item"]])
        for note in call.notes("block"):
            self._place(note)
        self._check_outputs()
        for _, item in self._maps:
            if item.effects & Effect.FREED and (block := self._block_of(item)):
                s.memory.drop(block)

    @cached_property
    def _names(self) -> dict[int, str]:
        return dict(zip(map(id, self._items), variable_names(self._items), strict=True))

    def _block_of(self, item: Item) -> Block | None:
        return self._s.memory.block_at(self._device, item.begin, item.size)

    def _notice_lost_blocks(self) -> None:
        """A block that the call found may be gone by now. Then it sends bytes that it lacks."""
        s = self._s
        for owner, item in self._maps:
            relies = item.effects & (Effect.FOUND | Effect.SENT) == Effect.FOUND and item.size > 0
            if not relies or (s.overlapped is None and self._block_of(item)):
                continue
            if s.runtime["omp_target_is_present"](s.memory.on_host(item.begin), self._live_device):
                continue
            s.overlapped = s.overlapped or self._call.id
            if item.type & MapType.TO and item.begin not in self._inputs:
                s.lost = s.lost or (
                    f"another thread unmapped {self._names[id(owner)]} during call "
                    f"{self._call.id}, which then sent bytes that the trace lacks"
                )

    def _map_blocks(self) -> None:
        memory = self._s.memory
        for owner, item in self._maps:
            if item.effects & Effect.ALLOCATED or self._overtakes(item):
                block = Block(item.begin, item.size, self._names[id(owner)], self._device)
                block.began_undefined = map_lists.is_left_undefined(item)
                memory.map(block)
        for _, item in self._maps:
            if map_lists.names_pointer(item) and not item.type & MapType.LITERAL:
                self._attach(item)

    def _overtakes(self, item: Item) -> bool:
        """It found the block of a call that returned later. Here it comes first, and maps it."""
        found = item.effects & Effect.FOUND and item.size > 0
        return bool(found and self._kind in ("begin", "launch") and not self._block_of(item))

    def _attach(self, item: Item) -> None:
        memory, pointer = self._s.memory, self._first_words.get(item.base)
        if pointer is None:  # the call does not read it
            return
        memory.set_pointer(item.base, pointer, pointer + memory.on_host(item.begin) - item.begin)
        if holder := memory.block_at(self._device, item.base):
            holder.attached[item.base] = item.begin

    def _place(self, note: Note) -> None:
        memory = self._s.memory
        block = memory.block_at(self._device, note["host"])
        live = self._s.runtime["omp_get_mapped_ptr"](
            memory.on_host(note["host"]), self._live_device
        )
        if block and live and not block.placed:
            memory.place(block, note["address"], live)

    def _expose(self, note: Note, live_base: int) -> None:
        """The base that use_device_ptr gives may lie before its block."""
        item = self._items[note["item"]]
        base = self._first_words[item.base] if item.type & MapType.PTR_AND_OBJ else item.base
        before = note["host"] - base
        if block := self._s.memory.block_at(self._device, note["host"]):
            self._s.memory.expose(block, Span(note["address"], note["size"], live_base + before))
            self._s.memory.expose(block, Span(note["address"] - before, 0, live_base))
        if not self._call.synthetic:
            self._s.exposure = (
                f"use_device_ptr gave the program the device address of {self._names[id(item)]} "
                f"at call {self._call.id}"
            )

    def _outputs(self) -> Iterator[tuple[Note, Block | None]]:
        memory = self._s.memory
        for note in self._call.notes("output"):
            address = note["address"]
            yield note, memory.block_at(self._device, address) or memory.allocations.find(address)

    def _check_outputs(self) -> None:
        outputs = list(self._outputs())
        for holder in {block for _, block in outputs if block}:
            self._s.memory.restore_pointers(holder.attached)
        owners = {item.begin: owner for owner, item in self._maps} if outputs else {}
        for note, block in outputs:
            owner = owners.get(note["address"])
            name = self._names[id(owner)] if owner else block.name if block else "host memory"
            transfers.check(self._s, self._call, note, name, block)
