"""Follows OpenMP's mappings through a trace, and lists where host and device copies part ways.

This needs no replay. `omp_probe` then finds out whether each suspect matters.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from offtrace.replay.engine.addresses import words_in
from offtrace.replay.engine.launch_outputs import as_bytes
from offtrace.replay.engine.region import Bytes, Mask
from offtrace.tracer.api import notes
from offtrace.tracer.api.effects import Expose, Register
from offtrace.tracer.api.omp.constants import Effect, MapType
from offtrace.tracer.api.omp.notes import EXPOSED, HOST_COPY, LONG_MAP
from offtrace.tracer.model.declared import effects_of
from offtrace.tracer.model.memory import Memory
from offtrace.tracer.model.omp.items import (
    KINDS,
    Item,
    device_of,
    items_of,
    with_components,
)
from offtrace.tracer.model.omp.names import variable_names
from offtrace.tracer.model.omp.table import MapTable, Space
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Data

ADDRESSES = range(1 << 40, 1 << 47)

_MOST_ALIKE = 4  # suspects with one kernel, block and rule
_MOST_POINTERS = 1 << 12  # of one transfer
_LARGEST_FLAG = 64  # bytes; a kernel may rightly leave such a result as it was
_MAPS_NOTHING = MapType.LITERAL | MapType.PRIVATE | MapType.ATTACH | MapType.NON_CONTIG


class Subject(NamedTuple):
    address: int
    name: str
    made_by: int | None


class Conflict(NamedTuple):
    call: int
    name: str
    size: int
    block: Subject
    block_size: int


class LongMap(NamedTuple):
    call: int
    name: str
    size: int
    room: int  # in the host's allocation


class Unsent(NamedTuple):
    """The host's copy of a block differs from what was last copied either way."""

    call: int  # a launch that reaches the block
    block: Subject
    host: Data
    copied: Bytes | None  # None for a global that still has the image's values
    known: Mask | None  # which bytes were ever copied
    is_asked: bool  # the launch has an explicit map(to:) of it, which moves nothing


class Unread(NamedTuple):
    """Bytes of a block are overwritten or unmapped, with no copy back since the last launch."""

    call: int  # that launch
    block: Subject
    lost: Mask
    lost_at: int
    is_unmapped: bool


@dataclass
class _History:
    subject: Subject
    copied: Bytes | None = None
    known: Mask | None = None
    host_copy: Data | None = None  # the last one seen
    is_global: bool = False
    was_sent: bool = False
    was_sent_whole: bool = False
    is_exposed: bool = False
    is_ambient: bool = (
        False  # since it was attached, a launch has reached it, as each later one does
    )
    launch: Call | None = None  # the last that reached it, as of the last directive that named it
    received: list[slice] = field(default_factory=list)  # since that launch
    kernels: set[str | None] = field(default_factory=set)  # that reached it since it was sent whole
    unsent: list[int] = field(default_factory=list)  # its suspects, by their position


class MappingHistory:
    def __init__(self, crashed: Collection[int], *, keeps_copies: bool) -> None:
        """`crashed` are calls for which `stored_pointers` are wanted."""
        self._crashed = crashed
        self._table, self._keeps_copies = MapTable(), keeps_copies
        self._blocks: dict[Memory, _History] = {}
        self._alike: Counter[object] = Counter()
        self.conflicts: list[Conflict] = []
        self.long_maps: list[LongMap] = []
        self.unsent: list[Unsent] = []
        self.unread: list[Unread] = []
        self.sent_later: set[int] = set()  # positions in `unsent`
        # By kernel, the addresses of the mappings that it reached, and of those read since.
        self._reached: dict[str | None, set[int]] = defaultdict(set)
        self._read: dict[str | None, set[int]] = defaultdict(set)
        # By kernel, the attached blocks whose history its next launch may change.
        self._unsettled: dict[Space, dict[str | None, set[Memory]]] = defaultdict(dict)
        self._last_launch: dict[Space, Call] = {}
        self._gives_flags: set[str | None] = set()
        self.has_host_copies = False
        self.reusing: list[Call] = []  # launches that reach what was sent before them
        # What is copied back from blocks that were never sent whole, by call and address.
        self.maybe_undefined: dict[tuple[int, int], Subject] = {}
        # By launch: the host addresses in what it was sent, each with where it stands.
        self.stored_pointers: dict[int, dict[int, str]] = defaultdict(dict)
        self._pointers: dict[Memory, dict[int, int]] = defaultdict(dict)  # by their own address

    def apply(self, call: Call) -> None:
        if call.inner:
            return
        match effects_of(call.function):
            case [Register(descriptor, adds)]:
                change = self._table.register if adds else self._table.unregister
                change(call, call.args[descriptor])
            case [Expose()]:
                self._expose(call, Space(call.process, device_of(call) or 0))
        if call.function in KINDS and not call.status and (number := device_of(call)) is not None:
            self._directive(call, Space(call.process, number))

    def is_useless(self, kernel: str | None, changed: set[int]) -> bool:
        """Whether nothing ever read what it wrote to the blocks at these addresses."""
        is_unread = changed <= self._reached[kernel] and changed.isdisjoint(self._read[kernel])
        return is_unread and kernel not in self._gives_flags

    def _note_read(self, history: _History, reader: str | None = None) -> None:
        for kernel in history.kernels - {reader}:
            self._read[kernel].add(history.subject.address)

    def _directive(self, call: Call, space: Space) -> None:
        items, kind = items_of(call), KINDS[call.function]
        parts = [part for _, part in with_components(items)]
        for note in call.notes(LONG_MAP):
            name, size = variable_names(items)[note["item"]], items[note["item"]].size
            self.long_maps.append(LongMap(call.id, name, size, note["size"]))
        self._table.assume_effects(call, space, items)
        for block in self._table.enter(call, space, items):
            made_by = None if call.synthetic else call.id
            self._blocks[block] = _History(Subject(block.address, block.title, made_by))
            self._pointers.pop(block, None)
        if call.duration_ns is None and kind in ("begin", "launch"):
            self._find_conflicts(call, space, items)
        attached = self._table.attached[space]
        found = (self._table.find(space, part.begin, part.size) for part in parts if attached)
        named = [block for block in found if block and block in attached]
        self._unsettle(space, named)
        self._expose(call, space)
        self._follow_copies(call, space, parts, Effect.SENT, notes.INPUT)
        for part in parts:
            attaches = part.type & (MapType.ATTACH | MapType.PTR_AND_OBJ)
            if attaches and (holder := self._table.find(space, part.base)):
                self._pointers[holder].pop(part.base, None)
        if kind == "launch":
            self._launch(call, space, parts)
        self._follow_copies(call, space, parts, Effect.RECEIVED, notes.OUTPUT)
        self._unsettle(space, named)
        for block in self._table.leave(call, space, items):
            if call.duration_ns is not None:
                self._lose(call, block, slice(0, block.size), is_unmapped=True)
            self._blocks.pop(block, None)

    def _unsettle(self, space: Space, attached: Collection[Memory]) -> None:
        for history in map(self._history, attached):
            if history.is_ambient:
                history.launch = self._last_launch[space]
        for blocks in self._unsettled[space].values() if attached else ():
            blocks.update(attached)

    def _history(self, block: Memory) -> _History:
        if block not in self._blocks:
            subject = Subject(block.address, block.title, None)
            self._blocks[block] = _History(subject, is_global=True)
        return self._blocks[block]

    def _find_conflicts(self, call: Call, space: Space, items: list[Item]) -> None:
        """The runtime aborts if an explicit map reaches beyond the block that it overlaps."""
        for item, name in zip(items, variable_names(items), strict=True):
            is_explicit = item.size > 0 and not item.type & (_MAPS_NOTHING | MapType.IMPLICIT)
            block = self._table.find(space, item.begin, item.size) if is_explicit else None
            if block and not 0 <= item.begin - block.address <= block.size - item.size:
                subject = self._history(block).subject
                self.conflicts.append(Conflict(call.id, name, item.size, subject, block.size))

    def _expose(self, call: Call, space: Space) -> None:
        """With its device address, the program can read and write a block unseen."""
        for note in () if call.synthetic else call.notes(EXPOSED):
            if block := self._table.find(space, note["host"]):
                history = self._history(block)
                history.is_exposed = True
                self._note_read(history)

    def _follow_copies(
        self,
        call: Call,
        space: Space,
        parts: list[Item],
        effect: int,
        kind: notes.Kind[notes.HostBytes],
    ) -> None:
        contents = {note["address"]: note["data"] for note in call.notes(kind)}
        for part in parts:
            is_strided = part.strided_size is not None
            address = part.base if is_strided else part.begin
            if not part.effects & effect or not (block := self._table.find(space, address)):
                continue
            history, start = self._history(block), address - block.address
            where = slice(0, block.size) if is_strided else slice(start, start + part.size)
            if effect == Effect.RECEIVED:
                history.received.append(where)
                self._note_read(history)
                if part.size <= _LARGEST_FLAG:
                    self._gives_flags |= history.kernels
                if not (history.was_sent_whole or history.is_global):
                    self.maybe_undefined[call.id, address] = history.subject
            elif not is_strided:
                self._lose(call, block, where, is_unmapped=False)
                history.was_sent = True
                history.was_sent_whole |= part.size == block.size
                self.sent_later.update(history.unsent)
                history.kernels = set() if part.size == block.size else history.kernels
            data = None if is_strided else contents.get(address)
            if effect == Effect.SENT and data and self._crashed:
                words = words_in(as_bytes(data))
                found = np.flatnonzero((words >= ADDRESSES.start) & (words < ADDRESSES.stop))
                listed = found[:_MOST_POINTERS].tolist()
                self._pointers[block] |= {address + 8 * at: int(words[at]) for at in listed}
            if self._keeps_copies:
                self._note_copy(history, block.size, where, data)

    def _note_copy(self, history: _History, size: int, where: slice, data: Data | None) -> None:
        if history.copied is None or history.known is None:
            history.copied, history.known = np.zeros(size, np.uint8), np.zeros(size, np.bool_)
        fits = data is not None and len(data) == len(history.known[where])
        history.known[where] = fits
        if data is not None and fits:
            history.copied[where] = as_bytes(data)
        history.host_copy = data if fits and len(data or b"") == size else None

    def _launch(self, call: Call, space: Space, parts: list[Item]) -> None:
        table = self._table
        named = (table.find(space, part.begin) for part in parts if not part.is_value)
        attached, unsettled = table.attached[space], self._unsettled[space]
        due = attached if call.id in self._crashed else unsettled.get(call.kernel, attached)
        reached = {
            *filter(None, named),
            *filter(attached.__contains__, due),
            *table.globals_on(space),
        }
        self._last_launch[space] = call
        firsts = [
            b for b in reached if b in attached and call.kernel not in self._history(b).kernels
        ]
        self._unsettle(space, firsts)  # the other kernels have yet to read what this one writes
        unsettled[call.kernel] = set()
        # Globals may all be constants, of which `record --sanitize` keeps no copy.
        has_globals = not self._keeps_copies and any(table.globals_on(space))
        if has_globals or any(part.effects == Effect.FOUND for part in parts):
            self.reusing.append(call)
        for block in reached:
            history = self._history(block)
            self._note_read(history, call.kernel)
            if not (history.is_exposed or history.is_global):
                self._reached[call.kernel].add(block.address)
            history.kernels.add(call.kernel)
            history.launch, history.received, history.is_ambient = call, [], block in attached
            for slot, value in self._pointers[block].items() if call.id in self._crashed else ():
                where = f"{block.title}, at offset {slot - block.address:,}"
                self.stored_pointers[call.id].setdefault(value, where)
        fresh = {table.find(space, part.begin) for part in parts if part.effects & Effect.ALLOCATED}
        asked = {table.find(space, part.begin) for part in parts if _asks_to_send(part)}
        for note in call.notes(HOST_COPY):
            self.has_host_copies = True
            found = table.find(space, note["address"])
            if found and found.size == len(note["data"]) and found not in fresh:
                self._compare(call, self._history(found), note["data"], found in asked)

    def _compare(self, call: Call, history: _History, host: Data, is_asked: bool) -> None:
        copied, known = history.copied, history.known
        if history.is_exposed or host == history.host_copy:
            return
        if copied is None or known is None:
            is_suspect = history.is_global
        elif not (is_suspect := bool((known & (as_bytes(host) != copied)).any())):
            history.host_copy = host
        if is_suspect and self._has_room(Unsent, call, history):
            if copied is not None and known is not None:
                copied, known = copied.copy(), known.copy()
            history.unsent.append(len(self.unsent))
            self.unsent.append(Unsent(call.id, history.subject, host, copied, known, is_asked))

    def _lose(self, call: Call, block: Memory, where: slice, *, is_unmapped: bool) -> None:
        """A block that was never sent is scratch space, which nobody need read back."""
        history = self._history(block)
        if call.synthetic or history.is_exposed or not (history.launch and history.was_sent):
            return
        if any(each.start <= where.start and where.stop <= each.stop for each in history.received):
            return
        if self._has_room((Unread, is_unmapped), history.launch, history):
            lost = np.zeros(block.size, np.bool_)
            lost[where] = True
            for each in history.received:
                lost[each] = False
            launch = history.launch.id
            self.unread.append(Unread(launch, history.subject, lost, call.id, is_unmapped))

    def _has_room(self, rule: object, launch: Call, history: _History) -> bool:
        key = rule, launch.kernel, history.subject.name
        self._alike[key] += 1
        return self._alike[key] <= _MOST_ALIKE or self._alike[key].bit_count() == 1


def _asks_to_send(part: Item) -> bool:
    return (
        part.size > 0 and part.type & (MapType.TO | MapType.FROM | MapType.IMPLICIT) == MapType.TO
    )
