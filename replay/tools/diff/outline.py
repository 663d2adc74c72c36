"""Reads from a trace what a comparison needs: its calls by thread, its inputs and its results."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from offtrace.replay.engine.outputs import Key, OutputKeys
from offtrace.replay.tools.diff.outcome import CallRef
from offtrace.tracer.api import notes
from offtrace.tracer.trace.call import ENTERS, RETURNS, Annotation, Note
from offtrace.tracer.trace.data import Data
from offtrace.tracer.trace.reader import Trace

_ADDRESS_BITS = 32
_LEAST_HEAD = 1 << 12  # smaller ones are common numbers in data


class Result(NamedTuple):
    key: Key
    data: Data


@dataclass
class Outline:
    threads: dict[tuple[int, int], list[CallRef]] = field(default_factory=dict)  # by process, tid
    inputs: dict[int, list[Data]] = field(default_factory=dict)  # by call
    points: dict[int, list[CallRef | Result]] = field(default_factory=dict)  # by process
    results: dict[int, list[Result]] = field(default_factory=dict)  # by the call that asked
    address_heads: set[int] = field(default_factory=set)  # the upper halves of its addresses


def outline_of(trace: Trace, *, with_inputs: bool = False) -> Outline:
    outline, keys = Outline(), OutputKeys()

    def add_results(process: int, call_id: int, call_notes: Sequence[Note]) -> None:
        for note in call_notes:
            if (head := note.get("address", 0) >> _ADDRESS_BITS) >= _LEAST_HEAD:
                outline.address_heads |= {head - 1, head, head + 1}
            if key := keys.of(call_id, note, returning=False):
                outline.results.setdefault(key[0], []).append(result := Result(key, note["data"]))
                outline.points.setdefault(process, []).append(result)

    for step, call in trace.steps():
        if isinstance(call, Annotation):
            add_results(call.process, call.next_call, call.notes)
            continue
        if step & ENTERS and not call.inner:
            ref = CallRef(call.id, call.function, call.launch, call.kernel)
            outline.threads.setdefault((call.process, call.tid), []).append(ref)
            if call.launch is not None:
                outline.points.setdefault(call.process, []).append(ref)
            for note in call.notes(notes.INPUT) if with_inputs else ():
                outline.inputs.setdefault(call.id, []).append(note["data"])
        add_results(call.process, call.id, call.entry_notes if step & ENTERS else ())
        add_results(call.process, call.id, call.return_notes if step & RETURNS else ())
    return outline
