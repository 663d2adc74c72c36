"""In the worker: one launch's operands and zones, and runs of it with other fillings in them."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from offtrace.replay.engine.guards import Guard, Guarded
from offtrace.replay.engine.launch import Operand
from offtrace.replay.engine.pixels import Grid
from offtrace.replay.engine.region import Bytes, Mask
from offtrace.replay.engine.run import Run
from offtrace.replay.tools.sanitize import masks
from offtrace.replay.tools.sanitize.experiment import (
    FILLING,
    ZERO,
    Overrun,
    Plan,
    Running,
    Subject,
    Zone,
)
from offtrace.tracer.trace.call import Call

GUARD_FILLINGS = range(FILLING + 1, FILLING + 25)

Contents = dict[int, Bytes]  # by the operands' keys
Fillings = Mapping[Zone, int]  # the other zones have their usual filling


class Stage:
    def __init__(self, run: Run, call: Call, guarded: Sequence[Guarded], plan: Plan) -> None:
        self._run, self.call, self._plan = run, call, plan
        self.guarded = guarded
        self.unguarded = sorted({each.why_unguarded for each in guarded} - {""})
        self.operands: dict[int, Operand] = {}
        self.subjects: dict[int, Subject] = {}
        self._guards: dict[Zone, Guard] = {}
        # Of two arguments with the same memory, the one that may be written names it.
        for each in sorted(guarded, key=lambda each: each.operand.declared_access == "read"):
            operand = each.operand
            if operand.key not in self.operands and operand.writable:
                about = operand.argument, each.position, operand.size, each.allocated_by
                subject = Subject(operand.name, *about, Grid.of(operand.layout))
                self.subjects[operand.key] = subject
                self.operands[operand.key] = operand
                self._guards |= {Zone(subject, guard.side): guard for guard in each.guards}
        # Each has its own, so that a copy from one guard to another shows.
        self._guard_fillings = {
            zone: GUARD_FILLINGS[i % len(GUARD_FILLINGS)] for i, zone in enumerate(self._guards)
        }
        self.inputs: Contents = {}
        self.holes: dict[Zone, tuple[int, Mask]] = {}  # with the operand's key
        self.overruns: dict[Zone, Overrun] = {}
        self.usual_seconds: float | None = None
        self._now: Contents = {}  # what the device is known to hold
        self._filled: dict[Zone, int] = {}  # the same for guards

    @property
    def read_only(self) -> list[int]:
        """The keys of the operands that the launch has no right to change."""
        declared = {key: each.declared_access for key, each in self.operands.items()}
        shared = [self.operands[key].provenance for key in declared if declared[key] != "read"]
        return [key for key, each in self.operands.items() if each.provenance not in shared]

    @property
    def zones(self) -> list[Zone]:
        """Those whose filling may be varied."""
        return [zone for zone in (*self._guards, *self.holes) if self.usual(zone) != ZERO]

    def usual(self, zone: Zone) -> int:
        if (self.call.kernel, zone.role) in self._plan.zeroed:
            return ZERO
        return self._guard_fillings.get(zone, FILLING)

    def save_inputs(self) -> None:
        """Needed before `run`."""
        self.inputs = self.read()
        for key, data in self.inputs.items():
            if (holes := masks.holes_in(data, self._run.poison)) is not None:
                self.holes[Zone(self.subjects[key], "unwritten")] = key, holes

    def read(self) -> Contents:
        self._now = {key: operand.read() for key, operand in self.operands.items()}
        return self._now

    def load(self, contents: Contents) -> None:
        for key, data in contents.items():
            if not _is_same(self._now.get(key), data):
                self.operands[key].write(data)
        self._now = contents

    def prepare(self, fillings: Fillings) -> None:
        """Restores the inputs, fills the zones, and tells the parent that the kernel runs next."""
        inputs = dict(self.inputs)
        for zone, (key, holes) in self.holes.items():
            if (byte := fillings.get(zone, self.usual(zone))) != FILLING:
                inputs[key] = inputs[key].copy()
                np.putmask(inputs[key], holes, byte)
        self.load(inputs)
        self.fill_guards(fillings)
        risky = tuple(zone for zone in self.zones if fillings.get(zone) != ZERO)
        alone = self.holes.get(risky[0]) if len(risky) == 1 else None
        mask = masks.packed(alone[1]) if alone else b""
        self._run.beat()
        self._run.send(Running(self.call.id, risky, self.usual_seconds, mask))
        self._now = {}

    def fill_guards(self, fillings: Fillings) -> None:
        for zone, guard in self._guards.items():
            if (byte := fillings.get(zone, self.usual(zone))) != self._filled.get(zone):
                guard.fill(byte)
                self._filled[zone] = byte

    def run(self, kernel: Callable[[], object], fillings: Fillings) -> Contents:
        self.prepare(fillings)
        start = time.monotonic()
        kernel()
        self.usual_seconds = self.usual_seconds or time.monotonic() - start
        self.check_guards()
        return self.read()

    def check_guards(self) -> None:
        """Keeps the widest overrun of each: a store may equal one of the fillings."""
        for zone, guard in self._guards.items():
            changed = guard.read() != self._filled[zone]
            if not changed.any():
                continue
            del self._filled[zone]
            outwards = changed[::-1] if zone.part == "before" else changed
            nearest, end = int(outwards.argmax()), len(outwards) - int(outwards[::-1].argmax())
            if known := self.overruns.get(zone):
                nearest, end = min(nearest, known.nearest), max(end, known.nearest + known.span)
            is_full = end > guard.size - 8
            self.overruns[zone] = Overrun(self.call.id, zone, nearest, end - nearest, is_full)

    def differences(self, usual: Contents, other: Contents, fillings: Fillings) -> dict[int, Mask]:
        """By key, the bytes that differ between two runs, other than by staying unwritten."""
        found = {}
        for key, data in usual.items():
            if _is_same(data, other[key]):
                continue
            differs = data != other[key]
            for zone, (owner, holes) in self.holes.items():
                if self.operands[owner].provenance is self.operands[key].provenance:
                    kept = (data == FILLING) & (other[key] == fillings.get(zone, FILLING))
                    differs &= ~(kept & holes if owner == key else kept)
            if differs.any():
                found[key] = differs
        return found


def _is_same(one: Bytes | None, other: Bytes) -> bool:
    if one is None or one is other:
        return one is other
    whole = len(one) - len(one) % 8
    return np.array_equal(one[:whole].view("u8"), other[:whole].view("u8")) and np.array_equal(
        one[whole:], other[whole:]
    )
