"""Reads from a trace what a comparison needs: its calls by thread, its inputs and its results."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

from offtrace.replay.engine.outputs import Key, OutputKeys
from offtrace.replay.tools.diff.outcome import CallRef
from offtrace.tracer.api import notes
from offtrace.tracer.trace.batch import Batch, batches
from offtrace.tracer.trace.data import Data
from offtrace.tracer.trace.group import none_if_negative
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
    """It decodes no arguments. Every note that bears on a result has an address."""
    outline, keys = Outline(), OutputKeys()
    for batch in batches(trace):
        points: list[tuple[int, int, CallRef | Result]] = []  # with a place and a process
        for note, process, call_id, next_call in batch.placed_notes("address"):
            if (head := note.get("address", 0) >> _ADDRESS_BITS) >= _LEAST_HEAD:
                outline.address_heads |= {head - 1, head, head + 1}
            if key := keys.of(call_id, note, returning=False):
                outline.results.setdefault(key[0], []).append(result := Result(key, note["data"]))
                points.append((next_call, process, result))
            elif with_inputs and notes.INPUT.matches(note) and call_id < next_call:
                outline.inputs.setdefault(call_id, []).append(note["data"])
        for process, tid, call in _calls_in(trace, batch):
            outline.threads.setdefault((process, tid), []).append(call)
            if call.launch is not None:
                points.append((call.call, process, call))
        for _, process, point in sorted(points, key=itemgetter(0)):
            outline.points.setdefault(process, []).append(point)
    return outline


def _calls_in(trace: Trace, batch: Batch) -> Iterator[tuple[int, int, CallRef]]:
    """The program's own, each with its process and thread."""
    c, own, names = batch.columns, batch.own, [each.name for each in trace.table.functions]
    calls = map(
        CallRef,
        c.id[own].tolist(),
        map(names.__getitem__, c.function[own].tolist()),
        none_if_negative(c.launch[own]),
        map(trace.labels.get, c.label[own].tolist()),
    )
    return zip(c.process[own].tolist(), c.tid[own].tolist(), calls, strict=True)
