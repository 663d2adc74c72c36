"""Replays OpenMP's calls on the live runtime."""

from collections.abc import Iterator

from offtrace.replay.backends.omp import directives, routines, runtime, transfers, unified
from offtrace.replay.backends.omp.images import Library
from offtrace.replay.backends.omp.lowering import MapCall, is_left_undefined, region_of
from offtrace.replay.backends.omp.operands import Operand
from offtrace.replay.backends.omp.sequencer import Sequencer
from offtrace.replay.backends.omp.state import State
from offtrace.replay.engine.heartbeat import CURRENT_CALL
from offtrace.replay.engine.kinds import NotReplayed
from offtrace.replay.engine.launch import Extent
from offtrace.replay.engine.region import Bytes, Region
from offtrace.replay.engine.run import Run
from offtrace.tracer.api import notes
from offtrace.tracer.api.omp.notes import UNWATCHED
from offtrace.tracer.model.omp.items import device_of
from offtrace.tracer.trace.call import Call


class Replayer(Sequencer):
    has_host_memory = True

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._s, self._run = State(run), run
        self._loaded = 0  # images, counted once for each device
        run.host.users.append(self._in_use)

    def outstanding(self) -> Call | None:
        """While it is recorded, even a `nowait` call waits for its work."""
        return None

    def wait(self) -> bool:
        return True

    def read(self, extent: Extent) -> Bytes | None:
        memory = self._s.memory
        for device, live in self._s.numbers.in_use.items():
            if memory.space(device).device.label != extent.device:
                continue
            block = memory.block_at(device, extent.key) or memory.block_on_device(extent.key)
            if block and block.start == extent.key and extent.start + extent.size <= block.size:
                return Operand(self._s, block, live).read_part(extent.start, extent.size)
        return None

    def skip(self, call: Call, why: str, *, taints: bool) -> None:
        finding = NotReplayed(function=call.function, why=why)
        self._run.findings.skip(call.id, finding, taints=taints)

    def prepare(self, call: Call, maps: MapCall | None) -> None:
        """Bytes left from before must not pass for a result, unless a call under way needs them."""
        s = self._s
        if maps and self._run.probes:  # they look at the blocks of a launch that crashed, too
            s.memory.table.assume_effects(call, s.memory.space(device_of(call) or 0), maps.items)
        if call.note(UNWATCHED):
            s.note_unwatched()
        if self.due:
            s.overlapped = s.overlapped or call.id
        for note in () if self.due else call.notes(notes.OUTPUT):
            transfers.poison(s, region_of(note))
        for _, item in maps.maps if maps else ():
            if is_left_undefined(item):
                transfers.poison(s, Region(item.begin, item.size))

    def load_inputs(self, call: Call, owner: MapCall | None) -> None:
        with unified.host_blocks(self._s, owner):
            super().load_inputs(call, owner)

    def load(self, note: notes.HostBytes) -> None:
        host = self._run.host
        host.write(host.locate(region_of(note)), note["data"])

    def issue_maps(self, maps: MapCall) -> None:
        self._run.heartbeat[CURRENT_CALL] = maps.call.id
        with unified.host_blocks(self._s, maps):
            directives.issue(self._s, maps)
        self._tidy()

    def issue_routine(self, call: Call) -> None:
        self._run.heartbeat[CURRENT_CALL] = call.id
        routines.issue(self._s, call)
        self._tidy()

    def issue_life_cycle(self, call: Call) -> None:
        s = self._s
        # A runtime that has __tgt_rtl_init finds the requirements among the entries.
        if not (call.args and s.runtime.offers("__tgt_rtl_init")):
            s.runtime.call(call.function, call.args)
        s.started |= not call.args

    def register(self, call: Call, library: Library) -> None:
        self._s.register(call, library)

    def unregister(self, call: Call) -> None:
        self._s.unregister(call)

    def _in_use(self) -> Iterator[Region]:
        yield from self._s.memory.in_use()
        for call in self.due:
            yield from (self._run.host.locate(region_of(note)) for note in call.notes(notes.INPUT))

    def _tidy(self) -> None:
        if self._loaded != len(self._s.globals):
            self._loaded = len(self._s.globals)
            runtime.remove_image_copies()
        if not self.due:
            self._run.host.trim()
