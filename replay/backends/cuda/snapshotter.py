"""CUDA's part of a capsule. Memory keeps its addresses.

Each operand becomes an allocation of its own, as long as the launch needs. The rest of it is
another, filled with zeros.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from offtrace.replay.backends.cuda.driver import DriverError
from offtrace.replay.backends.cuda.launches import Launch
from offtrace.replay.backends.cuda.operands import Operand
from offtrace.replay.backends.cuda.trimming import Trimmer
from offtrace.replay.backends.shared.capsule_calls import STAGING, copy_of, memory_note
from offtrace.replay.engine.region import Bytes
from offtrace.tracer.api import notes as shared_notes
from offtrace.tracer.api.cuda import notes
from offtrace.tracer.api.cuda.launches import CONFIG
from offtrace.tracer.model.ranges import RangeMap
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.composer import made_up
from offtrace.tracer.trace.data import Data


@dataclass
class _Piece(Operand):
    """The part of an operand that the capsule holds."""

    zeros: int = 0  # how many bytes follow it
    known: Bytes | None = None  # its contents, if the device can no longer be read

    def read(self) -> Bytes:
        return super().read() if self.known is None else self.known[: self.size]


class Snapshotter:
    def __init__(self, launch: Launch) -> None:
        self._s = launch.s
        self._pieces: list[_Piece] = []
        self._allocations: RangeMap[object] = RangeMap()  # each with an identity of its own
        self._globals: set[int] = set()
        self._modules: set[int] = set()
        self._functions: set[int] = set()
        self._last_call = 0
        self._results: dict[int, Bytes] = {}  # of a launch that a faulting trial has replaced

    def reach(self, launch: Launch) -> list[_Piece]:
        operands = launch.operands()
        trimmer, has_faulted = Trimmer(launch, operands), False
        try:
            trimmer.trim()
        except DriverError:  # the context is lost: with results, by a trial's zeros
            has_faulted, self._results = True, trimmer.results
            launch.has_run = bool(trimmer.results)
        self._pieces = []
        for each in operands:
            size = each.size if each.allocation.about else trimmer.sizes[each.key]
            memory, known = self._s.memory, trimmer.inputs[each.key] if has_faulted else None
            piece = _Piece(memory, each.allocation, each.key, each.argument, None, lambda: 0)
            piece.size, piece.zeros, piece.known = size, each.size - size, known
            self._pieces.append(piece)
        return self._pieces

    def make(self, launch: Launch) -> Iterator[Call]:
        call, trace = launch.call, self._s.run.trace
        for limit in trace.calls(self._last_call, call.id, functions=["cuCtxSetLimit"]):
            if limit.process == call.process and not limit.status:
                yield copy_of(limit)
        self._last_call = call.id
        for piece in self._pieces:
            if about := piece.allocation.about:
                yield from self._global(about)
                continue
            yield from self._allocation(piece.key, piece.size)
            if piece.zeros:
                yield from self._allocation(start := piece.key + piece.size, piece.zeros, anew=True)
                fill = notes.FILL.new({**_end(start, piece.zeros), "pattern": b"\0"})
                args = {"dstDevice": start, "uc": 0, "N": piece.zeros}
                yield made_up("cuMemsetD8_v2", args, entry_notes=[fill])

    def _allocation(self, address: int, size: int, *, anew: bool = False) -> Iterator[Call]:
        overlapped = self._allocations.overlapping(address, size)
        if not anew and [(each.start, each.size) for each in overlapped] == [(address, size)]:
            return
        for each in overlapped:
            self._allocations.remove(each)
            freed = notes.FREE.new({"address": each.start, "size": each.size})
            yield made_up("cuMemFree_v2", {"dptr": each.start}, entry_notes=[freed])
        self._allocations.add(address, size, object())
        made = notes.ALLOCATION.new({"address": address, "size": size})
        yield made_up("cuMemAlloc_v2", {"dptr": address, "bytesize": size}, return_notes=[made])

    def _global(self, about: notes.Global) -> Iterator[Call]:
        if about["address"] not in self._globals:
            self._globals.add(about["address"])
            args = {"dptr": about["address"], "bytes": about["size"], "hmod": about["module"]}
            yield made_up(
                "cuModuleGetGlobal_v2",
                args | {"name": about["name"]},
                entry_notes=[*self._code(about["module"])],
                return_notes=[notes.GLOBAL.new(about)],
            )

    def _code(self, module: int) -> Iterator[Note]:
        if module not in self._modules:
            self._modules.add(module)
            yield notes.CODE.new({"module": module, "data": self._s.kernels.modules.images[module]})

    def home(self, operand: _Piece) -> Hashable:
        found = None if operand.allocation.about else self._allocations.find(operand.key)
        return found.value if found else operand.allocation

    def portable(self, operand: _Piece, live: Bytes) -> Bytes:
        return self._s.memory.with_recorded_globals(live)

    def key(self, operand: _Piece) -> int:
        return operand.key

    def write(self, operand: _Piece, data: bytes) -> Call:
        size = len(data)
        ends = _end(STAGING, size, on_host=True), _end(operand.key, size)
        copy = notes.COPY.new({"source": ends[0], "target": ends[1]})
        args = {"dstDevice": operand.key, "srcHost": STAGING, "ByteCount": size}
        sent = memory_note("input", STAGING, data)
        return made_up("cuMemcpyHtoD_v2", args, entry_notes=[copy, sent])

    def read(self, operand: _Piece, data: bytes) -> Call:
        size = len(data)
        ends = _end(operand.key, size), _end(STAGING, size, on_host=True)
        copy = notes.COPY.new({"source": ends[0], "target": ends[1]})
        args = {"dstHost": STAGING, "srcDevice": operand.key, "ByteCount": size}
        received = memory_note("output", STAGING, data)
        return made_up("cuMemcpyDtoH_v2", args, entry_notes=[copy], return_notes=[received])

    def launch(self, launch: Launch) -> Iterator[Call]:
        call, about = launch.call, launch.kernel.about
        config = dict(zip(CONFIG.fields, call.args.get("config") or (), strict=False))
        itself = copy_of(call, "arguments", hStream=0, config=[*(config | {"hStream": 0}).values()])
        if (kernel := call.args["f"]) not in self._functions:
            self._functions.add(kernel)
            function = notes.FUNCTION.new({**about, "kernel": kernel})
            itself.entry_notes = [*self._code(about["module"]), function, *itself.entry_notes]
        yield replace(itself, result=0)

    def wait(self) -> Iterator[Call]:
        yield made_up("cuCtxSynchronize", {})

    def results(self, launch: Launch) -> dict[int, Data | None]:
        for piece in self._pieces:
            piece.known = self._results.get(piece.key)
        return {}

    def facts(self) -> list[Note]:
        device = self._s.device
        about: shared_notes.Device = {
            "api": "cuda",
            "name": device.name,
            "platform": device.platform,
            "version": device.version,
            "driver": device.driver,
        }
        return [shared_notes.DEVICE.new(about)]


def _end(address: int, size: int, *, on_host: bool = False) -> notes.End:
    return {"address": address, "shape": [size, 1, size, 1, size], "on_host": on_host}
