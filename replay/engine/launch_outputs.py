"""Checks what each launch wrote against what `record --keep-outputs` kept of it."""

from collections.abc import Iterable

import numpy as np

from offtrace.replay.engine.probe import Launch, Operand, Probe, title_of
from offtrace.replay.engine.read_backs import ReadBack, Source
from offtrace.replay.engine.region import Bytes, Mask
from offtrace.replay.engine.run import Run
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.data import Data


def kept_in(notes: Iterable[Note]) -> dict[int, Data]:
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


class KeptOutputs(Probe):
    alters_results = True  # it adds read-backs, which the second replay must judge

    def waits_for(self, call: Call) -> bool:
        return bool(kept_in(call.return_notes))

    def after(self, run: Run, launch: Launch) -> None:
        call = launch.call
        before, after = kept_in(call.entry_notes), kept_in(call.return_notes)
        if not after:
            return
        launch.wait()
        writer = f"kernel {call.kernel} (launch {call.launch}, call {call.id})"
        for operand in launch.operands():
            if (kept := after.pop(operand.key, None)) is None:
                continue
            if not operand.writable and before.get(operand.key) == kept:
                continue
            name = title_of(operand)
            if len(kept) != operand.size:
                run.findings.skip(call.id, f"{name} has another size here", spoils=False)
                continue
            found, expected, hidden = operand.read(), as_bytes(kept), None
            if not np.array_equal(found, expected):
                hidden = attached_mask(operand)
                if operand.key in before:  # what nobody has written yet holds anything
                    as_it_was = as_bytes(before[operand.key]) == expected
                    hidden |= as_it_was & (found == run.poison) & (found != expected)
            source = Source(name, writer, operand.dtype)
            run.read_backs.check(
                ReadBack(call.id, operand.key, kept, found, source, hidden, run.host.pointers)
            )
        if any(before.get(key) != kept for key, kept in after.items()):
            reason = "memory that this launch wrote in the recording is out of its reach here"
            run.findings.skip(call.id, reason, spoils=False)
