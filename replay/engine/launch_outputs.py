"""Checks what each launch wrote against the outputs that `record --keep-outputs` saved."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from offtrace.replay.engine.compare import whole_elements
from offtrace.replay.engine.kinds import NotCompared
from offtrace.replay.engine.launch import Launch, Operand, title_of
from offtrace.replay.engine.pixels import places_in, position_namer
from offtrace.replay.engine.read_backs import ReadBack, Source
from offtrace.replay.engine.region import Bytes, Mask
from offtrace.replay.engine.run import Probe, Run
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.data import Data
from offtrace.tracer.trace.symbols import short_name


def launch_memory_in(notes: Iterable[Note]) -> dict[int, Data]:
    """By `Operand.key`. A launch's entry has the bytes before it, and its return those after."""
    kept = (note for note in notes if note.get("note") == "kept")
    return {note.get("object") or note["address"]: note["data"] for note in kept}


def as_bytes(data: Data) -> Bytes:
    return np.frombuffer(bytes(data), np.uint8)


def attached_mask(operand: Operand) -> Mask:
    mask = np.zeros(operand.size, np.bool_)
    for offset in operand.attached:
        mask[offset : offset + 8] = True
    return mask


def _holds(run: Run, operand: Operand, kept: Data) -> bool:
    if len(kept) != operand.size:
        return False
    is_same = operand.read() == run.host.pointers.translated(as_bytes(kept))
    return bool((is_same | attached_mask(operand)).all())


class LaunchOutputs(Probe):
    alters_results = True  # it adds read-backs, which the confirmation pass must judge

    def waits_for(self, call: Call) -> bool:
        return bool(launch_memory_in(call.return_notes))

    def before(self, run: Run, launch: Launch) -> None:
        """With the recorded inputs, a difference cannot come from an input that the trace lacks."""
        kept = launch_memory_in(launch.call.entry_notes)
        self._has_inputs = False
        if kept and run.conditions.hidden_input:
            launch.wait()
            operands = (each for each in launch.operands() if each.key in kept)
            self._has_inputs = all(_holds(run, each, kept[each.key]) for each in operands)

    def after(self, run: Run, launch: Launch) -> None:
        call = launch.call
        before, after = launch_memory_in(call.entry_notes), launch_memory_in(call.return_notes)
        if not after:
            return
        launch.wait()
        writer = f"kernel {short_name(call.kernel)} (launch {call.launch}, call {call.id})"
        for operand in launch.operands():
            if (saved := after.pop(operand.key, None)) is None:
                continue
            if not operand.writable and before.get(operand.key) == saved:
                continue
            name = title_of(operand)
            if len(saved) != operand.size:
                resized = NotCompared(what=name, why="it has another size here")
                run.findings.skip(call.id, resized, taints=False)
                continue
            found, expected, hidden = operand.read(), as_bytes(saved), None
            if not np.array_equal(found, expected):
                hidden = attached_mask(operand)
                if operand.key in before:  # memory that nobody has written may hold anything
                    written = (as_bytes(before[operand.key]) != expected) | (found != run.poison)
                    hidden |= ~whole_elements(written, operand.dtype()) & (found != expected)
            grid, depends_on = places_in(operand), operand.provenance.launches
            source = Source(
                name, writer, operand.dtype, position_namer(grid), depends_on=depends_on, grid=grid
            )
            source = replace(source, has_inputs=self._has_inputs)
            run.read_backs.check(
                ReadBack(call.id, operand.key, saved, found, source, hidden, run.host.pointers)
            )
        if any(before.get(key) != saved for key, saved in after.items()):
            what = "memory that this launch wrote in the recording"
            reason = NotCompared(what=what, why="it is out of the launch's reach here")
            run.findings.skip(call.id, reason, taints=False)
