"""In the worker: describes the chosen launches to the parent, as the calls of a capsule."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import numpy as np
import xxhash

from offtrace.replay.backends.protocols import Snapshotter
from offtrace.replay.backends.registry import backend_of
from offtrace.replay.engine.launch import Launch, Operand
from offtrace.replay.engine.launch_outputs import as_bytes, attached_mask, launch_memory_in
from offtrace.replay.engine.region import Bytes
from offtrace.replay.engine.run import Probe, Run, Stop
from offtrace.replay.engine.settings import POISON
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.data import Blob, Data

ForkingPickler.register(Blob, lambda blob: (bytes, (bytes(blob),)))  # the parent gets its bytes


class Facts(NamedTuple):
    facts: list[Note]


class Began(NamedTuple):
    """The capsule has the launch with its inputs, and the launch now runs."""

    call: int


class Ended(NamedTuple):
    from_recording: bool


@dataclass
class Cutting(Probe):
    chosen: set[int]  # ids of the calls that are still to come
    _cutters: dict[Any, Snapshotter] = field(default_factory=dict)
    _held: dict[Hashable, dict[int, int]] = field(default_factory=dict)  # digests, by home and key
    _operands: Sequence[Operand] = ()
    _unwritten: dict[int, Any] = field(default_factory=dict)

    def waits_for(self, call: Call) -> bool:
        return call.id in self.chosen or bool(launch_memory_in(call.return_notes))

    def before(self, run: Run, launch: Launch) -> None:
        call = launch.call
        if call.id not in self.chosen:
            return
        launch.wait()
        _restore(run, launch, launch_memory_in(call.entry_notes))
        cutter = self._cutter(launch)
        self._operands = cutter.reach(launch)
        for made in cutter.make(launch):
            run.send(made)
        described, digests = [], {}
        for operand in self._operands:
            live = operand.read()
            data = cutter.portable(operand, live).tobytes()
            digests[operand.key] = xxhash.xxh3_128_intdigest(data)
            if self._held.get(cutter.home(operand), {}).get(operand.key) != digests[operand.key]:
                run.send(cutter.write(operand, data))
            described.append(_description(cutter, operand, data))
            if run.trace.meta.get("keep_outputs"):
                self._unwritten[operand.key] = live == POISON
        self._hold(cutter, digests)
        *settings, itself = cutter.launch(launch)
        itself.entry_notes = [*itself.entry_notes, *described]
        for made in (*settings, itself, *cutter.wait()):
            run.send(made)
        run.send(Facts(cutter.facts()))
        run.send(Began(call.id))
        run.beat()

    def after(self, run: Run, launch: Launch) -> None:
        call = launch.call
        kept = launch_memory_in(call.return_notes)
        if call.id in self.chosen or kept:
            launch.wait()
        if call.id in self.chosen:
            self._send_outputs(run, launch, kept)
            self.chosen.remove(call.id)
            if not self.chosen:
                raise Stop
        _restore(run, launch, kept)

    def _send_outputs(self, run: Run, launch: Launch, kept: dict[int, Data]) -> None:
        cutter, digests = self._cutter(launch), {}
        results = cutter.results(launch)
        recorded = {key: data for key, data in results.items() if data} | kept
        from_recording = bool(run.trace.meta.get("keep_outputs") and recorded)
        for operand in self._operands:
            run.beat()
            key, live = operand.key, operand.read()
            is_result = key in recorded if from_recording else results.get(key, b"") is not None
            if from_recording and is_result:
                unwritten = self._unwritten[key] & (live == POISON) & (key not in kept)
                live = np.where(unwritten, live, _made_live(run, operand, recorded[key], live))
            data = cutter.portable(operand, live).tobytes()
            digests[key] = xxhash.xxh3_128_intdigest(data)
            is_changed = digests[key] != self._held[cutter.home(operand)][key]
            if is_result and (is_changed or operand.declared_access != "read"):
                read = cutter.read(operand, data)
                read.return_notes = [*read.return_notes, _description(cutter, operand, data)]
                run.send(read)
        self._hold(cutter, digests)
        run.send(Ended(from_recording))

    def _hold(self, cutter: Snapshotter, digests: dict[int, int]) -> None:
        """What is known of other views of the same bytes is forgotten."""
        for operand in self._operands:
            self._held[cutter.home(operand)] = digests

    def _cutter(self, launch: Launch) -> Snapshotter:
        backend = backend_of(launch.call)
        if backend not in self._cutters:
            self._cutters[backend] = backend.snapshotter(launch)
        return self._cutters[backend]


def _description(cutter: Snapshotter, operand: Operand, data: bytes) -> Note:
    return {
        "note": "operand",
        "name": operand.name,
        "argument": operand.argument,
        "dtype": operand.dtype(),
        "layout": operand.layout,
        "data": data,
    }


def _made_live(run: Run, operand: Operand, recorded: Data, present: Bytes) -> Bytes:
    if len(recorded) != operand.size:
        raise OfftraceError(f"{operand.name} has another size on this device; choose another")
    live = run.host.pointers.translated(as_bytes(recorded))
    return np.where(attached_mask(operand), present, live) if operand.attached else live


def _restore(run: Run, launch: Launch, kept: dict[int, Data]) -> None:
    """Where the recording kept a launch's memory, this device's version of it does not count."""
    for operand in launch.operands() if kept else ():
        if operand.key in kept:
            present = operand.read()
            live = _made_live(run, operand, kept[operand.key], present)
            if not np.array_equal(live, present):
                operand.write(live)
