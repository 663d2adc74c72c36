"""Pairs the calls of two traces."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

import xxhash

from offtrace.replay.engine.outputs import Key, OutputKeys
from offtrace.replay.tools.diff.outcome import Called
from offtrace.tracer.trace.call import ENTERS, RETURNS, Aside, Note
from offtrace.tracer.trace.data import Data, chunks_of
from offtrace.tracer.trace.reader import Trace

_WINDOWS = (64, 512, 4096)  # difflib's time grows with the square of what it is given
_ADDRESS_BITS = 32
_LEAST_HEAD = 1 << 12  # smaller ones are common numbers in data


class Result(NamedTuple):
    key: Key
    data: Data


@dataclass
class Outline:
    """One trace, as far as a comparison needs it."""

    lanes: dict[int, dict[int, list[Called]]] = field(default_factory=dict)  # by process and tid
    inputs: dict[tuple[int, int], int] = field(default_factory=dict)  # a digest for each lane
    points: dict[int, list[Called | Result]] = field(default_factory=dict)  # launches and results
    results: dict[int, list[Result]] = field(default_factory=dict)  # by the call that asked
    address_heads: set[int] = field(default_factory=set)  # the upper halves of its addresses


def outline_of(trace: Trace) -> Outline:
    outline, keys = Outline(), OutputKeys()

    def take(process: int, call_id: int, notes: Sequence[Note]) -> None:
        for note in notes:
            if (head := note.get("address", 0) >> _ADDRESS_BITS) >= _LEAST_HEAD:
                outline.address_heads |= {head - 1, head, head + 1}
            if key := keys.of(call_id, note, returning=False):
                outline.results.setdefault(key[0], []).append(result := Result(key, note["data"]))
                outline.points.setdefault(process, []).append(result)

    has_threads = len(trace.index.threads) > 1
    for step, call in trace.steps():
        if isinstance(call, Aside):
            take(call.process, call.next_call, call.notes)
            continue
        if step & ENTERS and not call.inner:
            called = Called(call.id, call.function, call.launch, call.kernel)
            outline.lanes.setdefault(call.process, {}).setdefault(call.tid, []).append(called)
            if call.launch is not None:
                outline.points.setdefault(call.process, []).append(called)
            for note in call.notes("input") if has_threads else ():
                seed = outline.inputs.get(lane := (call.process, call.tid), 0)
                outline.inputs[lane] = xxhash.xxh3_64_intdigest(
                    next(chunks_of(note["data"]), b""), seed
                )
        take(call.process, call.id, call.entry_notes if step & ENTERS else ())
        take(call.process, call.id, call.return_notes if step & RETURNS else ())
    return outline


Pairs = Iterator[tuple[Called, Called]]


def aligned(a: Outline, b: Outline) -> dict[Called, Called]:
    """Processes pair in order. Threads pair by what they did, since their order varies."""
    partners: dict[Called, Called] = {}
    for process_a, process_b in zip(sorted(a.lanes), sorted(b.lanes), strict=False):
        lanes_a, lanes_b = _by_work(a, process_a), _by_work(b, process_b)
        rest: tuple[list[Called], list[Called]] = [], []
        for work in {**lanes_a, **lanes_b}:
            for one, other in zip_longest(lanes_a[work], lanes_b[work]):
                if one and other:
                    partners.update(_paired(one, other))
                else:
                    rest[0].extend(one or ())
                    rest[1].extend(other or ())
        partners.update(_paired(*(sorted(calls, key=lambda c: c.call) for calls in rest)))
    return partners


def _by_work(outline: Outline, process: int) -> dict[Hashable, list[list[Called]]]:
    lanes: dict[Hashable, list[list[Called]]] = defaultdict(list)
    for tid, calls in outline.lanes[process].items():
        kernels = tuple(call.kernel for call in calls if call.launch is not None)
        lanes[kernels, outline.inputs.get((process, tid))].append(calls)
    return lanes


def _exactly(call: Called) -> Hashable:
    return call.function, call.kernel


def _roughly(call: Called) -> Hashable:
    """An OpenMP kernel is named after its line, which an edit may move."""
    return call.function, re.sub(r":\d+$", "", call.kernel or "")


def _paired(a: Sequence[Called], b: Sequence[Called]) -> Pairs:
    """Calls that are left over on both sides were moved, and pair in their order."""
    same_kernels = {call.kernel for call in a} == {call.kernel for call in b}
    name = _exactly if same_kernels else _roughly
    pairs = dict(_in_order(a, b, name))
    taken = set(pairs.values())
    waiting: dict[Hashable, deque[Called]] = defaultdict(deque)
    for call in b:
        if call not in taken:
            waiting[name(call)].append(call)
    for call in a:
        if call in pairs:
            yield call, pairs[call]
        elif waiting[name(call)]:
            yield call, waiting[name(call)].popleft()


def _in_order(
    a: Sequence[Called], b: Sequence[Called], name: Callable[[Called], Hashable]
) -> Pairs:
    names_a, names_b = list(map(name, a)), list(map(name, b))
    i = j = 0
    while i < len(a) and j < len(b):
        if names_a[i] == names_b[j]:
            yield a[i], b[j]
            i, j = i + 1, j + 1
            continue
        skips = _next_match(names_a, i, names_b, j)
        i, j = i + skips[0], j + skips[1]


def _next_match(a: list[Hashable], i: int, b: list[Hashable], j: int) -> tuple[int, int]:
    """How many calls of each side to pass over."""
    for window in _WINDOWS:
        matcher = SequenceMatcher(None, a[i : i + window], b[j : j + window], autojunk=False)
        if (block := matcher.get_matching_blocks()[0]).size:
            break
    return block.a, block.b
