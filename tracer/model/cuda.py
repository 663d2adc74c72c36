"""CUDA's memory and launches. Its agent describes every kind of allocation or copy by one note."""

from collections.abc import Iterator

from offtrace.tracer.api import effects as declared
from offtrace.tracer.api import notes
from offtrace.tracer.api.cuda import notes as cuda
from offtrace.tracer.model.api_model import ApiModel, Handler, data_at
from offtrace.tracer.model.effects import (
    FROM_DEVICE,
    ON_DEVICE,
    TO_DEVICE,
    Access,
    Allocated,
    Effect,
    Freed,
    Launched,
    Operand,
    Runs,
    Transfer,
    Used,
)
from offtrace.tracer.model.memory import Device, Memory, Section
from offtrace.tracer.model.times import runs_in
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Omitted
from offtrace.tracer.trace.reader import Trace

# CUDA_ERROR_NOT_FOUND, and CUDA_ERROR_DEINITIALIZED, which the runtime meets at every exit.
_HARMLESS_ERRORS = 500, 4
_WORD = 8
_LOWEST_POINTER = 1 << 16


class CudaModel(ApiModel):
    frees_at_exit = True

    def __init__(self, trace: Trace, *, with_launches: bool) -> None:
        super().__init__(trace, with_launches=with_launches)
        # Notes do not say which device an address is on, so several count as one.
        names = {fact["name"] for fact in trace.facts(notes.DEVICE) if fact["api"] == "cuda"}
        self._device = Device("CUDA", ", ".join(sorted(names)) or "CUDA")
        self._queries = {each.name for each in trace.table.functions if each.role == "query"}
        self._transferred: dict[Memory, None] = {}  # since the last launch

    def handler(self, effect: declared.Effect) -> Handler | None:
        if not isinstance(effect, declared.Described):
            return None
        if effect.subject == "memory":
            return self._memory
        return self._launch if self.with_launches else None

    def _memory(self, call: Call, _: object) -> Iterator[Effect]:
        space = call.process
        for note in (*call.entry_notes, *call.return_notes):
            if cuda.ALLOCATION.matches(note):
                yield Allocated(call, self._add(call, note["address"], note["size"]))
            elif cuda.GLOBAL.matches(note):
                self._add(call, note["address"], note["size"], note["name"])
            elif cuda.FREE.matches(note):
                for block in self.blocks.overlapping(space, note["address"], note["size"]):
                    self.blocks.remove(space, block)
                    yield Freed(call, block)
            elif cuda.COPY.matches(note):
                yield from self._transfer(call, note["source"], note["target"])
            elif cuda.FILL.matches(note) and not note["on_host"]:
                yield from self._transfer(call, None, note)

    def _add(self, call: Call, address: int, size: int, variable: str = "") -> Memory:
        return self.blocks.add(call.process, address, size, self._device, variable)

    def _section(self, call: Call, end: cuda.End | None) -> Section | None:
        if not end or end["on_host"]:
            return None
        address, (width, rows, _, slices, _) = end["address"], end["shape"]
        size = width * rows * slices
        memory = self.blocks.find(call.process, address) or Memory(
            0, hex(address), size, self._device, address=address, hidden_uses=True
        )
        frame = None if size == width else call.id  # where its rows lie is not worked out
        return Section.span(memory, address - memory.address, size, frame)

    def _transfer(self, call: Call, start: cuda.End | None, end: cuda.End) -> Iterator[Effect]:
        source, target = self._section(call, start), self._section(call, end)
        if target and start and not source:
            move = Transfer(call, TO_DEVICE, target, None, start["address"])
            move.data = data_at(call, notes.INPUT)
        elif target:
            move = Transfer(call, ON_DEVICE, target, source)
        elif source:
            move = Transfer(call, FROM_DEVICE, source, None, end["address"])
            move.data = data_at(call, notes.OUTPUT)
        else:
            return
        if "hStream" in call.args or "stream" in call.args:
            move.is_node = call.synthetic
        elif move.direction != ON_DEVICE:
            move.waited_ns = call.duration_ns
        yield move
        if self.with_launches:
            self._transferred[move.section.memory] = None
            # MPI, another process or a texture may read it with no call that names it.
            yield Used(call.id, move.section.memory, Access.READS)

    def _launch(self, call: Call, _: object) -> Iterator[Effect]:
        """A kernel can follow stored pointers to any block, so `operands` may lack some."""
        if not (note := call.note(cuda.ARGUMENTS)):  # it was captured into a graph
            return
        data = b"" if isinstance(note["data"], Omitted) else bytes(note["data"])
        words = set(memoryview(data[: len(data) // _WORD * _WORD]).cast("Q"))
        found = (self.blocks.find(call.process, word) for word in words if word > _LOWEST_POINTER)
        given = dict.fromkeys(filter(None, found))
        for block in self._transferred.keys() - given.keys():
            yield Used(call.id, block, Access.MAY_WRITE)
        self._transferred.clear()
        yield Launched(call.id, [Operand(block, Access.MAY_WRITE) for block in given])

    def runs(self, batch: Batch) -> Iterator[Runs]:
        return runs_in(self.trace, batch, "cuda", lambda _: self._device)

    def is_probe(self, failed: Call) -> bool:
        return failed.function in self._queries or failed.status in _HARMLESS_ERRORS
