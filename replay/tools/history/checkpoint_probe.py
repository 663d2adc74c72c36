"""In the worker: copies out the memory around a wanted call, and then waits for the next order."""

import contextlib
import os
import pickle
import select
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from offtrace.replay.engine.launch import Extent, Launch, Operand
from offtrace.replay.engine.pixels import Subscripts, places_in
from offtrace.replay.engine.region import Bytes
from offtrace.replay.engine.run import Probe, Run, UnreplayableError
from offtrace.replay.tools.pointers import with_recorded_pointers
from offtrace.tracer.trace.call import ENTERS, RETURNS, Call

NEIGHBOUR_BYTES = 32 << 20  # a call with more memory is captured only if it is asked for
_SPARE_SECONDS = 0.15  # for launches far from the wanted one; a short trace is captured whole
_CALLS_BETWEEN_LOOKS = 64


class Order(NamedTuple):
    serial: int
    call: int
    window: range  # of calls around it, which are captured too
    extents: Mapping[int, Sequence[Extent]]  # to capture at each call, besides a launch's operands


class Mailbox:
    """Holds the latest order. Leaving one never blocks, whatever the worker is doing."""

    def __init__(self, folder: Path) -> None:
        self._order, self._bell = folder / "order", folder / "bell"
        os.mkfifo(self._bell)

    def open(self) -> int:
        return os.open(self._bell, os.O_RDWR | os.O_NONBLOCK)

    def leave(self, bell: int, order: Order) -> None:
        draft = self._order.with_suffix(".new")
        draft.write_bytes(pickle.dumps(order))
        draft.replace(self._order)
        with contextlib.suppress(BlockingIOError):  # it rings already
            os.write(bell, b"!")

    def take(self, bell: int, seconds: float | None) -> Order | None:
        if not select.select([bell], [], [], seconds)[0]:
            return None
        os.read(bell, 1 << 16)
        order: Order = pickle.loads(self._order.read_bytes())
        return order


class Declared(NamedTuple):
    """What a kernel's types, or a Fortran descriptor, say of an operand."""

    dtype: str | None = None
    sides: tuple[int, ...] = ()  # the one whose elements are adjacent first


@dataclass
class Seen:
    """Some memory before and after a call. None where it does not exist."""

    before: Bytes | None
    after: Bytes | None = None
    key: int = 0  # this and the rest are known for an operand
    name: str = ""
    argument: str = ""
    declared: Declared = field(default_factory=Declared)


@dataclass
class Captured:
    call: int
    operands: list[Seen] | None = None  # of a launch
    extents: dict[Extent, Seen] = field(default_factory=dict)
    why_missing: str = ""


class Passed(NamedTuple):
    """The order's call is behind the replay, and all that was captured of it has been sent."""

    serial: int


class Paused(NamedTuple):
    is_paused: bool


class CheckpointProbe(Probe):
    sees_steps = True

    def __init__(self, mailbox: Mailbox, order: Order) -> None:
        self._mailbox, self._order, self._bell = mailbox, order, -1
        self._is_answered = False
        self._open: dict[int, Captured] = {}  # by call
        self._held: set[int] = set()  # launches that wait for a user event
        self._operands: list[Operand] = []
        self._spent = 0.0

    def before_step(self, run: Run, step: int, call: Call) -> None:
        if not step & ENTERS:
            return
        if self._bell < 0:
            self._bell = self._mailbox.open()
        if call.launch is not None or not call.id % _CALLS_BETWEEN_LOOKS:
            self._follow(self._mailbox.take(self._bell, 0))
        while True:
            order, unfinished = self._order, {*self._open, *self._held}
            if not self._is_answered and call.id > order.call and order.call not in unfinished:
                self._is_answered = True
                run.send(Passed(order.serial))
            if call.id < order.window.stop or not self._is_answered:
                break
            run.send(Paused(True))
            self._follow(self._mailbox.take(self._bell, None))
            run.beat()
            run.send(Paused(False))
        if call.launch is None and call.id in self._order.extents:
            self._open[call.id] = captured = Captured(call.id)
            if wait_for_all(run):
                self._begin(run, captured)
            else:
                captured.why_missing = "a user event that is set only later holds back a queue"

    def _follow(self, order: Order | None) -> None:
        if order:
            self._order, self._is_answered = order, False

    def after_step(self, run: Run, step: int, call: Call) -> None:
        if step & RETURNS and call.launch is None and (captured := self._open.pop(call.id, None)):
            if not wait_for_all(run):
                captured.why_missing = "it is held back by a user event that is set only later"
            self._end(run, captured)

    def waits_for(self, call: Call) -> bool:
        if call.id in self._order.window:
            self._held.add(call.id)
        return call.id in self._held

    def before(self, run: Run, launch: Launch) -> None:
        call, order = launch.call.id, self._order
        self._held.discard(call)
        if call not in order.window and self._spent > _SPARE_SECONDS:
            return
        try:
            launch.wait()
        except UnreplayableError as error:
            if call == order.call:
                run.send(Captured(call, why_missing=str(error)))
            return
        began, self._operands = time.monotonic(), list(launch.operands())
        if call == order.call or sum(each.size for each in self._operands) <= NEIGHBOUR_BYTES:
            operands = [
                Seen(_portable(run, op.read()), None, op.key, op.name, op.argument, _declared(op))
                for op in self._operands
            ]
            self._open[call] = Captured(call, operands)
            self._begin(run, self._open[call])
        self._spent += time.monotonic() - began

    def after(self, run: Run, launch: Launch) -> None:
        if captured := self._open.pop(launch.call.id, None):
            launch.wait()
            began = time.monotonic()
            for operand, seen in zip(self._operands, captured.operands or (), strict=True):
                seen.after = _portable(run, operand.read())
            self._end(run, captured)
            self._spent += time.monotonic() - began

    def _begin(self, run: Run, captured: Captured) -> None:
        for extent in self._order.extents.get(captured.call, ()):
            captured.extents[extent] = Seen(read_from(run, extent))

    def _end(self, run: Run, captured: Captured) -> None:
        for extent, seen in captured.extents.items():
            seen.after = read_from(run, extent)
        for seen in (*(captured.operands or ()), *captured.extents.values()):
            both = seen.before, seen.after
            if both[0] is not None and both[1] is not None and np.array_equal(both[0], both[1]):
                seen.after = seen.before  # so that it is sent once
        run.send(captured)


def _declared(operand: Operand) -> Declared:
    places = places_in(operand)
    if isinstance(places, Subscripts):
        return Declared(
            operand.dtype(), tuple(places.array.shape_of(places.start, operand.size) or ())
        )
    return Declared(operand.dtype())


def wait_for_all(run: Run) -> bool:
    """False if some work is held back."""
    return all([replayer.wait() for replayer in run.replayers])  # noqa: C419 (each must wait)


def read_from(run: Run, extent: Extent) -> Bytes | None:
    for replayer in run.replayers:
        if (data := replayer.read(extent)) is not None:
            return _portable(run, data)
    return None


def _portable(run: Run, data: Bytes) -> Bytes:
    return with_recorded_pointers(run, data) if run.host.pointers else data
