"""An index of the commands that use each piece of device memory. It needs no replay."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from heapq import merge
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from offtrace.replay.engine.launch import Extent
from offtrace.replay.engine.region import Region
from offtrace.tracer.analysis.details import Details
from offtrace.tracer.analysis.index import details_of
from offtrace.tracer.analysis.text import suggested
from offtrace.tracer.api.cuda import notes as cuda
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.model import effects
from offtrace.tracer.model.ambient import Ambient
from offtrace.tracer.model.effects import Access, Operand
from offtrace.tracer.model.memory import Device, Memory, Section
from offtrace.tracer.model.model import Model
from offtrace.tracer.model.opencl.images import Image
from offtrace.tracer.model.opencl.model import OpenCLModel
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.model.ranges import RangeMap
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

_MOST_DOWNLOADS = 1000  # that are searched for the origin of an upload
_NAMES_SHOWN = 12

Kind = Literal["made", "freed", "upload", "download", "copy", "fill", "host"]


@dataclass(frozen=True)
class Part:
    """Bytes of device memory. Those of a sub-buffer are given as its parent's."""

    memory: Memory
    start: int
    size: int
    name: str = field(compare=False)

    @property
    def end(self) -> int:
        return self.start + self.size

    @property
    def extent(self) -> Extent:
        memory = self.memory
        return Extent(memory.key or memory.address, memory.device.label, self.start, self.size)

    def covers(self, other: "Part") -> bool:
        return self.memory is other.memory and self.start <= other.start and other.end <= self.end

    def overlaps(self, other: "Part") -> bool:
        return self.memory is other.memory and self.start < other.end and other.start < self.end


class Move(NamedTuple):
    """What something other than a kernel did to some memory."""

    call: int
    kind: Kind
    part: Part  # all of the object that the call names
    region: Region | None = None  # within `part.memory`; None if it is not known
    source: "Move | None" = None  # of a copy: the same, for the side that it reads
    address: int = 0  # on the host

    @property
    def writes(self) -> bool:
        return self.kind != "download"

    def may_touch(self, part: Part) -> bool:
        if not self.region or self.part.memory is not part.memory:
            return self.part.memory.storage is part.memory.storage
        return self.region.overlaps(Region(part.start, part.size))

    def covers(self, part: Part) -> bool:
        if not (region := self.region) or self.part.memory is not part.memory:
            return False
        first, last = (position_in(region, offset) for offset in (part.start, part.end - 1))
        return first is not None and last == first + part.size - 1


def position_in(region: Region, offset: int) -> int | None:
    """Where a byte of the memory comes among the region's packed bytes, if it is one of them."""
    rest = offset - region.address
    layer, rest = divmod(rest, region.slice_pitch) if region.slices > 1 else (0, rest)
    row, column = divmod(rest, region.row_pitch) if region.rows > 1 else (0, rest)
    if 0 <= layer < region.slices and 0 <= row < region.rows and 0 <= column < region.width:
        return (layer * region.rows + row) * region.width + column
    return None


class Flow:
    def __init__(self, trace: Trace) -> None:
        self.trace, self._model = trace, Model(trace)
        self._details = {api: details_of(api) for api in self._model.apis.values()}
        opencl, omp = map(self._model.apis.get, ("opencl", "omp"))
        self._ambient = omp.ambient if omp else Ambient()
        self.images: dict[int, Image] = opencl.images if isinstance(opencl, OpenCLModel) else {}
        self.launches = array("q")  # their calls
        self.aliased: set[Memory] = set()  # storages that may change through another name
        self._operands: list[Sequence[Operand]] = []  # of each launch
        self._shared: dict[Sequence[Operand], Sequence[Operand]] = {}
        self._moves: dict[int, list[Move]] = {}  # by call
        self._movers = array("q")  # the same calls, in order
        self._downloads: list[Move] = []
        self._uses: dict[Memory, array[int]] = defaultdict(lambda: array("I"))  # calls, by storage
        self._lives: dict[Memory, list[Move]] = defaultdict(list)
        self._processes: dict[Memory, int] = {}  # of all memory so far
        self._objects: dict[int, Memory] = {}
        self._blocks = RangeMap[Memory]()
        self._scanned = self.calls = 0
        self.lacks_calls = False  # that had not returned; in a growing trace, they may yet

    def run(self) -> Steps[None]:
        """Reads what the trace has gained since the last time."""
        while self._scanned < len(self.trace.index.blocks):
            batch = Batch(self.trace, self._scanned)
            processes = batch.columns.process
            self.lacks_calls |= bool((batch.columns.duration_ns < 0).any())
            for effect in self._model.scan(batch):
                call, memories = self._add(effect)
                for memory in memories:
                    if memory not in self._processes:
                        self._meet(memory, int(processes[call - self.calls]))
                    if not (uses := self._uses[memory.storage]) or uses[-1] != call:
                        uses.append(call)
            self._scanned, self.calls = self._scanned + 1, self.calls + len(processes)
            yield

    def _meet(self, memory: Memory, process: int) -> None:
        self._processes[memory] = self._processes[memory.storage] = process
        if memory.key:
            self._objects[memory.key] = memory
        else:
            self._blocks.add(memory.address, memory.size, memory)
        if memory.parent and memory.key in self.images:
            self.aliased.add(memory.storage)

    def _add(self, effect: effects.Effect) -> tuple[int, list[Memory]]:
        """Gives the effect's call, and the memory that it is about."""
        match effect:
            case effects.Launched(call_id, operands):
                shared = tuple(operands)
                if self.launches and self.launches[-1] == call_id:
                    shared = (*self._operands.pop(), *shared)
                else:
                    self.launches.append(call_id)
                self._operands.append(self._shared.setdefault(shared, shared))
                return call_id, [each.memory for each in operands]
            case effects.Allocated(call, memory) | effects.Freed(call, memory):
                is_new = isinstance(effect, effects.Allocated)
                move = Move(call.id, "made" if is_new else "freed", self.whole(memory))
                self._lives[memory].append(move)
                if is_new and "handle" in call.args:  # a mapping of CUDA's physical memory
                    self.aliased.add(memory)
                memories = [memory]
            case effects.Transfer(call, direction, section, source, address):
                kind: Kind = "upload" if direction == effects.TO_DEVICE else "download"
                origin = source and self._side(call, "download", source, "source")
                if direction == effects.ON_DEVICE:
                    kind = "copy" if source else "fill"
                move = self._side(call, kind, section, "source" if kind == "download" else "target")
                move = move._replace(source=origin, address=address)
                self._downloads += [move] * (kind == "download")
                memories = [each.memory for each in (section, source) if each]
            case effects.Used(call_id, memory, Access.WRITES):
                move, memories = Move(call_id, "host", self.whole(memory)), [memory]
            case _:
                return 0, []
        if move.call not in self._moves:
            self._movers.append(move.call)
        self._moves.setdefault(move.call, []).append(move)
        return move.call, memories

    def _side(self, call: Call, kind: Kind, section: Section, side: str) -> Move:
        return Move(call.id, kind, self.whole(section.memory), self._region(call, section, side))

    def _region(self, call: Call, section: Section, side: str) -> Region | None:
        memory, (frame, ranges), size = section
        if frame is None:
            return Region(ranges[0][0], size)
        if len(ranges) == 3:
            (x, y, z), (width, rows, slices) = zip(*((a, b - a) for a, b in ranges), strict=True)
            if image := self.images.get(memory.key):
                unit, row, start = image.pixel_bytes, image.pixel_bytes * image.extent[0], 0
                layer = row * image.extent[1]
            elif isinstance(frame, tuple):
                unit, (_, row, layer), start = 1, frame, memory.offset
            else:
                return None
            start += x * unit + y * row + z * layer
            return Region(start, width * unit, rows, row, slices, layer)
        copy = call.note(cuda.COPY)
        end = (copy["source"] if side == "source" else copy["target"]) if copy else None
        end = end or call.note(cuda.FILL)
        return Region(ranges[0][0], *end["shape"]) if end else None

    def whole(self, memory: Memory) -> Part:
        if memory.key in self.images:
            return Part(memory, 0, memory.size, memory.title)
        return Part(memory.storage, memory.offset, memory.size, memory.title)

    def details(self, call: Call) -> Details:
        return self._details[self._model.api_of(call.function)]

    def process_of(self, part: Part) -> int:
        return self._processes.get(part.memory, 0)

    def operands(self, call: int) -> Sequence[Operand]:
        """Empty unless the call is a launch that ran."""
        return self._with_ambient(call, self._ambient.reached_by(call))

    def _with_ambient(self, call: int, ambient: Iterable[Memory]) -> list[Operand]:
        given = {each.memory for each in self._listed(call)}
        others = (Operand(each, Access.MAY_WRITE) for each in ambient if each not in given)
        return [*self._listed(call), *others]

    def _listed(self, call: int) -> Sequence[Operand]:
        at = bisect_left(self.launches, call)
        return self._operands[at] if self.launches[at : at + 1].tolist() == [call] else ()

    def is_launch(self, call: int) -> bool:
        at = bisect_left(self.launches, call)
        return at < len(self.launches) and self.launches[at] == call

    def moves(self, call: int) -> Sequence[Move]:
        return self._moves.get(call, ())

    def moves_in(self, calls: range) -> Iterator[Sequence[Move]]:
        """Those of each call that has some."""
        first, end = (bisect_left(self._movers, each) for each in (calls.start, calls.stop))
        return (self._moves[self._movers[at]] for at in range(first, end))

    @property
    def last_download(self) -> Move | None:
        return self._downloads[-1] if self._downloads else None

    def uses(self, part: Part) -> Sequence[int]:
        """The calls that name any of its storage, in order."""
        return self._uses.get(part.memory.storage, ())

    def uses_from(self, part: Part, call: int, step: int) -> Iterator[int]:
        """Those and the launches that can reach it, from this call on, going by `step`."""
        uses = self.uses(part)
        if step > 0:
            positions = range(bisect_left(uses, call), len(uses))
        else:
            positions = range(bisect_right(uses, call))[::-1]
        launches = self._ambient.launches_from(part.memory, call, step)
        calls = merge(map(uses.__getitem__, positions), launches, reverse=step < 0)
        return (each for each, _ in groupby(calls))

    def nearest_launch(self, part: Part, call: int) -> int | None:
        """One that was given this memory: the last up to the call, or else the first after it."""
        uses = (use for step in (-1, 1) for use in self.uses_from(part, call, step))
        return next((use for use in uses if self.operands_on(use, part)), None)

    def operands_on(self, call: int, part: Part) -> list[Operand]:
        storage = part.memory.storage
        operands = self._with_ambient(call, [storage] * self._ambient.reaches(call, storage))
        near = (each for each in operands if each.memory.storage is storage)
        return [o for o in near if storage in self.aliased or self.whole(o.memory).overlaps(part)]

    def exists(self, memory: Memory, call: int) -> bool:
        """Whether it is on the device at any time during the call."""
        lives = self._lives.get(memory.storage, ())
        at = bisect_right(lives, call, key=lambda move: move.call)
        if not at:
            return not lives or lives[0].kind == "freed"
        return lives[at - 1].kind == "made" or lives[at - 1].call == call

    def download_to(self, address: int, before: int, process: int) -> Move | None:
        """The last transfer before that call which wrote this byte of the host's memory."""
        end = bisect_left(self._downloads, before, key=lambda move: move.call)
        for move in reversed(self._downloads[max(0, end - _MOST_DOWNLOADS) : end]):
            is_there = move.region and 0 <= address - move.address < move.region.size
            if is_there and self.process_of(move.part) == process:
                return move
        return None

    def part_at(self, call: Call, key: int, size: int, name: str) -> Part:
        """The memory that a replay's operand stands for."""
        if memory := self._objects.get(key):
            return self.whole(memory)
        if part := self.pointee(call, key, size):
            return part
        unknown = Memory(0, name, size, Device("", ""), address=key, hidden_uses=True)
        self._meet(unknown, call.process)
        return self.whole(unknown)

    def pointee(self, call: Call, address: int, size: int = 1) -> Part | None:
        """These bytes, if they lie in a block that exists during the call."""
        blocks = [
            block
            for _, _, block in self._blocks.overlapping(address, 1)
            if self._processes[block] == call.process and self.exists(block, call.id)
            if address + size <= block.address + block.size
        ]
        if not (block := max(blocks, key=lambda each: self._gets(call.id, each), default=None)):
            return None
        start = address - block.address
        return Part(block, start, size, block.title + f"+{start:#x}" * bool(start))

    def _gets(self, call: int, memory: Memory) -> bool:
        is_listed = any(each.memory is memory for each in self._listed(call))
        return is_listed or self._ambient.reaches(call, memory)

    def named(self, name: str) -> list[Part]:
        """By a name as in `dump`, by a variable's, or by an address. Some fit several."""
        text, _, offset = name.strip().partition("+0x")
        if not re.fullmatch("[0-9a-f]*", offset):
            text, offset = name, ""
        start, known = int(offset or "0", 16), list(self._processes)
        found = [each for each in known if text in (each.name, each.variable)]
        found = found or [each for each in known if text and text == stem_of(each.variable)]
        if re.fullmatch("0x[0-9a-fA-F]{1,16}", text):
            address = int(text, 16) + start
            blocks = [each.value for each in self._blocks.overlapping(address, 1)]
            return self._rests(name, [(each, address - each.address) for each in blocks])
        return self._rests(name, [(each, start) for each in found])

    def _rests(self, name: str, places: Sequence[tuple[Memory, int]]) -> list[Part]:
        wholes = ((self.whole(memory), start) for memory, start in places if start < memory.size)
        parts = [
            Part(p.memory, p.start + start, p.size - start, p.name + f"+{start:#x}" * bool(start))
            for p, start in wholes
        ]
        if parts:
            return parts
        names = list(dict.fromkeys(each.title for each in self._processes))
        listed = ", ".join(names[:_NAMES_SHOWN] + ["…"] * (len(names) > _NAMES_SHOWN))
        remedy = f"it has {listed}" if names else f"see {suggested('dump', self.trace.path)}"
        raise OfftraceError(f"{self.trace.path} has no device memory {name}; {remedy}")

    def launch_call(self, launch: int) -> Call:
        for calls in self.trace.columns():
            if len(found := np.flatnonzero(calls.launch == launch)) and launch >= 0:
                return self.trace.call(int(calls.id[found[0]]))
        count = self.trace.index.launches
        raise OfftraceError(f"{self.trace.path} has no launch {launch}; it has {count:,}, from 0")


def stem_of(variable: str) -> str:
    """Without its section: `a` for `a[0:n]`."""
    return re.sub(r"(\[[^\[\]]*:[^\[\]]*\]|\([^()]*:[^()]*\))+$", "", variable)
