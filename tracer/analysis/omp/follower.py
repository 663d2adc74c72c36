"""Follows OpenMP's calls."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from offtrace.tracer.analysis.addresses import Addresses
from offtrace.tracer.analysis.omp.constructs import construct_of, place_of, variable_of
from offtrace.tracer.analysis.omp.items import KINDS, Item, device_of, items_of, kernel_args_of
from offtrace.tracer.analysis.work import (
    FROM_DEVICE,
    ON_DEVICE,
    TO_DEVICE,
    Access,
    Argument,
    Device,
    Follower,
    Launch,
    Memory,
    Move,
    Observer,
    Place,
    Runs,
    Source,
    Steps,
)
from offtrace.tracer.api.omp.constants import Effect, MapType
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Blob, Data
from offtrace.tracer.trace.reader import Trace

_LANGUAGES = {
    **dict.fromkeys((".c", ".h"), "c"),
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".hh", ".hpp", ".hxx"), "cpp"),
    **dict.fromkeys((".f", ".for", ".f90", ".f95", ".f03", ".f08"), "fortran"),
}
_LARGEST_SOURCE = 1 << 22
_DESCRIPTOR_BITS = MapType.ALWAYS | MapType.PTR_AND_OBJ
_POINTS = MapType.ATTACH | MapType.PTR_AND_OBJ

_Space = tuple[int, int]  # a process and a device's number


class OmpFollower(Follower):
    def __init__(self, trace: Trace, observer: Observer) -> None:
        super().__init__(trace, observer)
        self._maps = Addresses("map")  # by the host's address
        self._blocks = Addresses("block")  # by the device's
        self._globals: dict[int, list[tuple[int, int, str]]] = defaultdict(list)
        self._counted: set[Memory] = set()  # maps that a recorded call allocated
        # Memory that a kernel can reach although its launch does not name it.
        self._reachable: dict[_Space, dict[Memory, None]] = defaultdict(dict)
        self._launches: dict[int, list[int]] = defaultdict(list)  # of this batch, by device
        self._handlers = {
            **dict.fromkeys(KINDS, self._directive),
            **dict.fromkeys(("omp_target_memcpy", "omp_target_memcpy_rect"), self._copy),
            "omp_target_memset": self._fill,
            "omp_get_mapped_ptr": self._expose,
            "__tgt_register_lib": self._register,
        }
        for name in ("omp_target_{}", *(f"llvm_omp_target_{{}}_{w}" for w in ("device", "shared"))):
            self._handlers |= {
                name.format("alloc"): self._allocate,
                name.format("free"): self._free,
            }

    def follow(self, batch: Batch) -> None:
        self._launches.clear()
        handled = np.zeros(len(batch.columns.id), bool)
        for name in batch.groups.keys() & self._handlers.keys():
            handled[batch.groups[name].positions] = True
        for call in batch.calls(np.flatnonzero(handled & batch.succeeded)):
            self._handlers[call.function](call)

    def _register(self, call: Call) -> None:
        for note in call.notes("images"):
            entries = note["entries"]
            self._globals[call.process] += [(e[0], e[2], e[1]) for e in entries if e[2]]

    def _directive(self, call: Call) -> None:
        if (number := device_of(call)) is None:
            return
        items, space = items_of(call), (call.process, number)
        self.observer.located(call, place_of(call, items) or call.function)
        parts = [p for item in items for p in (item, *(p for run in item.runs for p in run))]
        for part in parts:
            if part.effects & Effect.ALLOCATED:
                name = variable_of(part) or f"<{part.begin:#x}>"
                memory = self._maps.add(space, part.begin, part.size, _device(number), name)
                self._counted.add(memory)
                self.observer.allocated(call, memory)
        moved = sum(item.bytes_with(Effect.SENT | Effect.RECEIVED) for item in items)
        is_launch = KINDS[call.function] == "launch"
        pace = None if is_launch or not moved else (call.duration_ns or 0) / moved
        self._move(call, space, parts, Effect.SENT, pace)
        if self.observer.wants_detail:
            self._note_pointers(call, space, parts)
            if is_launch:
                self.observer.used(call.id, self._uses(space, parts))
        if call.launch is not None:
            self._launches[number].append(call.id)
        self._move(call, space, parts, Effect.RECEIVED, pace)
        for part in parts:
            # What a launch maps ends with it, even where the runtime forgets a mapper's block.
            ends = Effect.FREED | Effect.ALLOCATED * is_launch
            if part.effects & ends and (freed := self._maps.remove(space, part.begin)):
                self._reachable[space].pop(freed, None)
                if freed in self._counted:
                    self.observer.freed(call, freed)

    def _global_at(self, space: _Space, address: int) -> tuple[int, int, str] | None:
        return next((g for g in self._globals[space[0]] if 0 <= address - g[0] < g[1]), None)

    def _mapped(self, space: _Space, part: Item) -> tuple[Memory, int]:
        """A map that no call made is a global's, a private copy, or older than the trace."""
        address = part.base if part.type & MapType.NON_CONTIG else part.begin
        if found := self._maps.find(space, address):
            return found
        if known := self._global_at(space, address):
            start, size, name = known
            memory = self._maps.add(space, start, size, _device(space[1]), name)
            self._reachable[space][memory] = None
            return memory, address - start
        name = variable_of(part) or f"<{address:#x}>"
        return Memory(0, name, part.size, _device(space[1]), variable=name, hidden_uses=True), 0

    def _move(
        self, call: Call, space: _Space, parts: Sequence[Item], effect: int, pace: float | None
    ) -> None:
        if not (parts := [part for part in parts if part.effects & effect]):
            return
        direction, role = (TO_DEVICE, "input") if effect == Effect.SENT else (FROM_DEVICE, "output")
        contents = _contents(call, role)
        for part in parts:
            memory, offset = self._mapped(space, part)
            if part.parent is not None and part.type & _DESCRIPTOR_BITS == MapType.ALWAYS:
                # Fortran's descriptor is the compiler's business, and no waste of the program's.
                memory.hidden_uses, memory.kind = True, None
            size = part.size if part.strided_size is None else part.strided_size
            place = Place.span(memory, offset, size)
            if part.strided_size is not None:
                place = Place(call.id, place.ranges)  # unlike any other
            waited = None if pace is None else round(pace * size)
            data = contents.get((part.begin, size))
            move = Move(direction, size, memory, place, part.begin, data, waited, memory.variable)
            self.observer.moved(call, move)
            if effect == Effect.RECEIVED:
                self.observer.arrived(move)

    def _note_pointers(self, call: Call, space: _Space, parts: Sequence[Item]) -> None:
        for part in parts:
            is_stored = part.type & _POINTS and (
                part.type & MapType.PTR_AND_OBJ
                or self._maps.at(space, part.base)
                or self._global_at(space, part.base)
            )
            if is_stored and (memory := self._maps.at(space, part.begin)):
                self._reachable[space][memory] = None
        self._expose(call)

    def _expose(self, call: Call) -> None:
        """With its device address, the program can do anything to a map."""
        number = call.args.get("DeviceNum", device_of(call))
        for note in call.notes("exposed"):
            if memory := self._maps.at((call.process, number), note["host"]):
                self.observer.used(call.id, [(memory, Access.WRITES)])
                memory.hidden_uses = True

    def _uses(self, space: _Space, parts: Sequence[Item]) -> list[tuple[Memory, Access]]:
        uses = dict.fromkeys(self._reachable[space], Access.MAY_WRITE)
        for part in parts:
            table = self._blocks if part.is_value else self._maps
            if memory := table.at(space, part.begin):
                motion = part.type & (MapType.TO | MapType.FROM)
                by_motion = {MapType.TO: Access.READS, MapType.FROM: Access.WRITES}
                access = by_motion.get(motion, Access.MAY_WRITE)
                is_own = part.effects & (Effect.SENT | Effect.ALLOCATED) and motion
                uses[memory] = access if is_own else uses.get(memory, Access.MAY_WRITE)
        return list(uses.items())

    def _allocate(self, call: Call) -> None:
        if call.result and (number := device_of(call)) is not None:
            space = call.process, number
            memory = self._blocks.add(space, call.result, call.args["Size"], _device(number))
            memory.hidden_uses = "shared" in call.function
            self._reachable[space][memory] = None
            self.observer.allocated(call, memory)

    def _free(self, call: Call) -> None:
        space = call.process, device_of(call) or 0
        if memory := self._blocks.remove(space, call.args["DevicePtr"]):
            del self._reachable[space][memory]
            self.observer.freed(call, memory)

    def _side(self, call: Call, number: int, address: int, size: int) -> tuple[Memory, Place]:
        memory, offset = self._blocks.find((call.process, number), address) or (
            Memory(0, hex(address), size, _device(number), hidden_uses=True),
            0,
        )
        # Where a rectangle's bytes lie is not worked out, so its place is unlike any other.
        frame = call.id if "Volume" in call.args else None
        return memory, Place(frame, ((offset, offset + size),))

    def _copy(self, call: Call) -> None:
        args, note = call.args, call.note("placement")
        if not note or not args["Dst"] or device_of(call) is None:
            return
        size = args.get("Length") or args.get("ElementSize", 0) * math.prod(args.get("Volume", ()))
        target, source = (args[side] + args.get(f"{side}Offset", 0) for side in ("Dst", "Src"))
        if args["DstDevice"] == note["host"]:
            side = self._side(call, args["SrcDevice"], source, size)
            move = Move(
                FROM_DEVICE, size, *side, target, _contents(call, "output").get((target, size))
            )
        else:
            side = self._side(call, args["DstDevice"], target, size)
            move = Move(
                TO_DEVICE, size, *side, source, _contents(call, "input").get((source, size))
            )
            if args["SrcDevice"] != note["host"]:
                move.direction = ON_DEVICE
                read = self._side(call, args["SrcDevice"], source, size)[0]
                self.observer.used(call.id, [(read, Access.READS)])
        move.waited_ns = call.duration_ns
        self.observer.moved(call, move)
        self.observer.arrived(move)

    def _fill(self, call: Call) -> None:
        if (number := device_of(call)) is not None:
            size = call.args["NumBytes"]
            side = self._side(call, number, call.args["Ptr"], size)
            self.observer.moved(call, Move(ON_DEVICE, size, *side, waited_ns=call.duration_ns))

    def runs(self, batch: Batch) -> Iterator[Runs]:
        """libomptarget has no clock of the device's to offer."""
        calls = batch.columns
        for number, ids in self._launches.items():
            at = np.array(ids) - calls.id[0]
            columns = calls.id, calls.function, calls.label, calls.start_ns, calls.duration_ns
            device = _device(number)
            yield Runs(device.label, device, "region", *(column[at] for column in columns))

    def launch(self, call: Call) -> Steps[Launch]:
        yield
        args = call.args | kernel_args_of(call)
        sizes = {"Teams": "NumTeams", "Thread limit": "ThreadLimit", "Trip count": "Tripcount"}
        if not args.get("Tripcount"):
            del sizes["Trip count"]
        geometry = [(title, _size_text(args[key])) for title, key in sizes.items() if key in args]
        return Launch(geometry, list(self.remarks(call)))

    def remarks(self, call: Call) -> Sequence[Argument]:
        construct = construct_of(call)
        return [
            Argument(each.variable, each.clause, each.text.removeprefix(each.clause).strip())
            for each in (construct.maps if construct else ())
        ]

    def variables(self, call: Call) -> dict[int, str]:
        return {item.begin: name for item in items_of(call) if (name := variable_of(item))}

    def source(self, call: Call) -> Source | None:
        """A trace does not hold the program's source, so this is the file as it is now."""
        construct = construct_of(call)
        if not construct or not construct.place:
            return None
        source = Source(f"{construct.name} at {construct.place}", line=construct.line or 0)
        path = Path(self.trace.meta.get("directory", ""), construct.file or "")
        with contextlib.suppress(OSError, ValueError):
            language = _LANGUAGES.get(path.suffix.lower())
            if language and path.is_file() and path.stat().st_size < _LARGEST_SOURCE:
                source.text = path.read_text("utf-8-sig", "replace")
                source.title += ", as the file is now"
                source.language = language
        return source


def _device(number: int) -> Device:
    return Device(f"device {number}", f"OpenMP device {number}")


def _contents(call: Call, role: str) -> dict[tuple[int, int], Data]:
    """By address and size."""
    return {
        (note["address"], len(note["data"])): note["data"]
        for note in call.notes(role)
        if isinstance(note["data"], bytes | Blob)
    }


def _size_text(size: int | list[int]) -> str:
    given = [each for each in (size if isinstance(size, list) else [size]) if 0 < each < 1 << 31]
    return " × ".join(map(str, given)) or "chosen by the runtime"  # noqa: RUF001
