"""In the worker: describes the chosen launches to the parent, as the calls of a capsule."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from multiprocessing.reduction import ForkingPickler
from typing import NamedTuple

import numpy as np
import xxhash

from offtrace.replay.backends.protocols import Backend, Snapshotter
from offtrace.replay.backends.registry import backend_of
from offtrace.replay.engine.launch import Launch, Operand
from offtrace.replay.engine.launch_outputs import as_bytes, attached_mask, launch_memory_in
from offtrace.replay.engine.pixels import Subscripts, places_in
from offtrace.replay.engine.region import Bytes, Mask
from offtrace.replay.engine.run import Probe, Run, Stop
from offtrace.tracer.api import notes
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.data import Blob, Data

ForkingPickler.register(Blob, lambda blob: (bytes, (bytes(blob),)))  # the parent gets its bytes


class Write(NamedTuple):
    """The call that uploads an operand of the next launch."""

    call: Call
    key: int  # the operand's, in the capsule


class Began(NamedTuple):
    """The capsule has the launch with its inputs, and the launch now runs."""

    source_call: int
    call: Call
    keys: list[int]  # of the operands, in the order of the notes that describe them
    facts: list[Note]


class Read(NamedTuple):
    """The call that checks an operand of the last launch."""

    call: Call
    key: int
    is_recorded: bool  # otherwise the expected bytes are this replay's
    is_changed: bool


class MayLackInput(NamedTuple):
    """The program could have changed the launches' memory in a way that is not recorded."""

    cause: str


class Ended:
    """All the reads of the last launch have been sent."""


@dataclass
class SnapshotProbe(Probe):
    chosen: set[int]  # ids of the calls that are still to come
    _snapshotters: dict[Backend, Snapshotter] = field(default_factory=dict)
    _held: dict[Hashable, dict[int, int]] = field(default_factory=dict)  # digests, by home and key
    _operands: Sequence[Operand] = ()
    _unwritten: dict[int, Mask] = field(default_factory=dict)

    def waits_for(self, call: Call) -> bool:
        return call.id in self.chosen or bool(launch_memory_in(call.return_notes))

    def before(self, run: Run, launch: Launch) -> None:
        call = launch.call
        if call.id not in self.chosen:
            return
        launch.wait()
        _restore(run, launch, launch_memory_in(call.entry_notes))
        snapshotter = self._snapshotter(launch)
        self._operands = snapshotter.reach(launch)
        for made in snapshotter.make(launch):
            run.send(made)
        described, digests = [], {}
        for operand in self._operands:
            key, live = operand.key, operand.read()
            data = snapshotter.portable(operand, live).tobytes()
            digests[key] = xxhash.xxh3_128_intdigest(data)
            if self._held.get(snapshotter.home(operand), {}).get(key) != digests[key]:
                run.send(Write(snapshotter.write(operand, data), snapshotter.key(operand)))
            described.append(_description(operand, data))
            if run.trace.meta.get("keep_outputs"):
                self._unwritten[key] = live == run.poison
        self._hold(snapshotter, digests)
        *settings, itself = snapshotter.launch(launch)
        itself.entry_notes = [*itself.entry_notes, *described]
        for made in settings:
            run.send(made)
        keys = [*map(snapshotter.key, self._operands)]
        run.send(Began(call.id, itself, keys, snapshotter.facts()))
        for made in snapshotter.wait():
            run.send(made)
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
                if cause := run.conditions.hidden_input:
                    run.send(MayLackInput(cause))
                raise Stop
        _restore(run, launch, kept)

    def _send_outputs(self, run: Run, launch: Launch, kept: dict[int, Data]) -> None:
        """All memory is checked, since a faulty kernel or driver may write to an input."""
        snapshotter, digests = self._snapshotter(launch), {}
        results = snapshotter.results(launch)
        recorded = {key: data for key, data in results.items() if data} | kept
        recorded = recorded if run.trace.meta.get("keep_outputs") else {}
        for operand in self._operands:
            run.beat()
            key, live = operand.key, operand.read()
            if key in recorded:
                unwritten = self._unwritten[key] & (live == run.poison) & (key not in kept)
                live = np.where(unwritten, live, _made_live(run, operand, recorded[key], live))
            data = snapshotter.portable(operand, live).tobytes()
            digests[key] = xxhash.xxh3_128_intdigest(data)
            is_changed = digests[key] != self._held[snapshotter.home(operand)][key]
            if key in recorded or results.get(key, b"") is not None:
                read = snapshotter.read(operand, data)
                if is_changed or operand.declared_access != "read":
                    read.return_notes = [*read.return_notes, _description(operand, data)]
                run.send(Read(read, snapshotter.key(operand), key in recorded, is_changed))
        self._hold(snapshotter, digests)
        run.send(Ended())

    def _hold(self, snapshotter: Snapshotter, digests: dict[int, int]) -> None:
        """Forgets what was known of other views of the same bytes."""
        for operand in self._operands:
            self._held[snapshotter.home(operand)] = digests

    def _snapshotter(self, launch: Launch) -> Snapshotter:
        backend = backend_of(launch.call)
        if backend not in self._snapshotters:
            self._snapshotters[backend] = backend.snapshotter(launch)
        return self._snapshotters[backend]


def _description(operand: Operand, data: bytes) -> Note:
    note = notes.OPERAND.new(
        {
            "name": operand.name,
            "argument": operand.argument,
            "dtype": operand.dtype(),
            "layout": operand.layout,
            "data": data,
        }
    )
    places = places_in(operand)
    shape = isinstance(places, Subscripts) and places.array.shape_of(places.start, operand.size)
    return note | {"shape": shape} if shape else note


def _made_live(run: Run, operand: Operand, recorded: Data, present: Bytes) -> Bytes:
    if len(recorded) != operand.size:
        raise OfftraceError(f"{operand.name} has another size on this device; choose another")
    live = run.host.pointers.translated(as_bytes(recorded))
    return np.where(attached_mask(operand), present, live) if operand.attached else live


def _restore(run: Run, launch: Launch, kept: dict[int, Data]) -> None:
    """Where the recording kept a launch's memory, that replaces what this device computed."""
    for operand in launch.operands() if kept else ():
        if operand.key in kept:
            present = operand.read()
            live = _made_live(run, operand, kept[operand.key], present)
            if not np.array_equal(live, present):
                operand.write(live)
