"""Gives the device the host's recorded bytes, and checks what comes back."""

from typing import NamedTuple

import numpy as np

from offtrace.replay.backends.cuda.memory import Allocation
from offtrace.replay.backends.cuda.state import State
from offtrace.replay.engine.kinds import NotCompared
from offtrace.replay.engine.provenance import NO_LAUNCHES
from offtrace.replay.engine.read_backs import ReadBack, Source
from offtrace.replay.engine.region import Bytes, Region
from offtrace.tracer.api import notes as shared_notes
from offtrace.tracer.api.cuda import notes
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Data

_LARGEST_TABLE_BYTES = 1 << 16  # larger uploads are taken to hold no pointers, as in the agent


class _Result(NamedTuple):
    """Bytes that the replay has produced, and whose recorded twin may come later."""

    call: int
    found: Bytes
    source: Source
    before: Bytes | None = None  # of memory that the host could write too
    is_volatile: bool = False  # the kernel expects the host to do so while it runs


class Transfers:
    def __init__(self, s: State) -> None:
        self._s = s
        self._pending: dict[int, _Result] = {}  # by command

    def upload(self, target: Region, data: Bytes) -> None:
        memory = self._s.memory
        self._overwrite(target, None)
        if len(data) <= _LARGEST_TABLE_BYTES:
            for allocation in memory.pointed_to(data):
                allocation.is_pointed_to = True
        memory.write(target, memory.globals.translated(data))

    def _overwrite(self, target: Region, source: Allocation | None) -> None:
        for allocation in self._s.memory.under(target):
            allocation.used_to = max(allocation.used_to, target.address + target.extent)
            if target.size >= allocation.size and allocation is not source:
                allocation.writer, allocation.provenance.launches = None, NO_LAUNCHES
            if source:
                allocation.writer = self._writer_of(source) or allocation.writer
                allocation.provenance.launches |= source.provenance.launches

    def _writer_of(self, allocation: Allocation) -> str | None:
        return self._s.last_writer if allocation.is_pointed_to else allocation.writer

    def copy(self, target: Region, source: Region) -> None:
        self._overwrite(target, self._s.memory.under(source)[0])
        self._s.memory.copy(target, source)

    def fill(self, target: Region, pattern: bytes) -> None:
        self._overwrite(target, None)
        self._s.memory.fill(target, pattern)

    def expect(
        self, call: Call, host: Region, device: Region, found: Bytes, before: Bytes | None = None
    ) -> None:
        """`found` was read from `device`, and the recording has or will have it at `host`."""
        is_unchanged = before is not None and np.array_equal(found, before)
        writer = None if is_unchanged else self._writer_of(self._s.memory.under(device)[0])
        source = self._source(device, writer, all_written=before is not None)
        result = _Result(call.id, found, source, before, "volatile" in (call.kernel or ""))
        for pending in call.notes(shared_notes.PENDING):
            if pending["address"] == host.address:
                self._pending[pending["command"]] = result
        for output in call.notes(shared_notes.OUTPUT):
            if output["address"] == host.address:
                self._check(result, output["address"], output["data"])

    def _source(self, device: Region, writer: str | None, *, all_written: bool = False) -> Source:
        allocation = self._s.memory.under(device)[0]
        start = device.address - allocation.address
        return Source(
            allocation.name,
            writer,
            place=lambda position: f"offset {start + device.offset_of(position)}",
            all_written=all_written,
            provenance=allocation.provenance,
            depends_on=allocation.provenance.launches,
            extent=allocation.size,
        )

    def check_changes(self, call: Call) -> None:
        """Of a launch or a graph that was recorded with `--keep-outputs`."""
        memory = self._s.memory
        for change in call.notes(notes.CHANGED):
            region = Region(change["address"], len(change["data"]))
            source = self._source(region, self._s.last_writer)
            result = _Result(call.id, memory.read(region), source)
            self._check(result, region.address, change["data"])

    def arrived(self, output: shared_notes.HostBytes) -> None:
        if result := self._pending.pop(output.get("command", 0), None):
            self._check(result, output["address"], output["data"])

    def _check(self, result: _Result, address: int, recorded: Data) -> None:
        run, hidden = self._s.run, None
        if result.before is not None:
            # The host may write parts of it while the kernel runs.
            expected = np.frombuffer(bytes(recorded), np.uint8)
            hidden = (result.found == result.before) & (expected != result.before)
            if result.is_volatile and (hidden := result.found != expected).any():
                why = "a kernel with a volatile parameter may exchange it with the host as it runs"
                run.findings.note(NotCompared(what=f"part of {result.source.name}", why=why))
            if hidden.any() and (change := run.conditions.changed_set_up):
                why = f"it changed only in the recording, and {change} is not as recorded"
                part = NotCompared(what=f"part of {result.source.name}", why=why)
                run.findings.skip(result.call, part, taints=False)
        found, pointers = result.found, self._s.memory.globals
        run.read_backs.check(
            ReadBack(result.call, address, recorded, found, result.source, hidden, pointers)
        )
