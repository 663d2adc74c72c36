"""Pairs the calls of two traces by the work that they do, whichever thread or process does it.

The workers of a pool take other tasks in each run. So whole threads are paired if their work is
the same, then single tasks, and what remains is paired in order.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache
from itertools import chain

from offtrace.replay.tools.diff.outcome import CallRef
from offtrace.replay.tools.diff.outline import Outline
from offtrace.tracer.trace.data import Data, digest_of

_WINDOWS = (64, 512, 4096)  # difflib's time grows with the square of what it is given
# What identifies work besides its kernels, the strictest first. Inputs may hold addresses or old
# heap, and the results of faulty work differ.
_IDENTITIES = (("inputs", "results"), ("results",), ("inputs",), ())

Calls = list[CallRef]
Pairs = Iterator[tuple[CallRef, CallRef]]


def aligned(a: Outline, b: Outline) -> dict[CallRef, CallRef]:
    ours, theirs, partners = _Unpaired(a), _Unpaired(b), dict[CallRef, CallRef]()
    for identity in _IDENTITIES if max(len(a.threads), len(b.threads)) > 1 else ():
        for by_task in (False, True) if identity else (False,):
            our_work, their_work = (side.work(identity, by_task) for side in (ours, theirs))
            pairs: dict[CallRef, CallRef] = {}
            for key in our_work.keys() & their_work.keys():
                # Tasks that look alike may be the steps of different threads.
                if not by_task or len(our_work[key]) == len(their_work[key]) == 1:
                    for one, other in zip(our_work[key], their_work[key], strict=False):
                        pairs.update(_paired(one, other))
            ours.remove(pairs.keys())
            theirs.remove(pairs.values())
            partners |= pairs
    return partners | dict(_paired(ours.in_order(), theirs.in_order()))


class _Unpaired:
    """The calls of one trace that have no partner yet."""

    def __init__(self, outline: Outline) -> None:
        by_process = sorted(outline.threads.items(), key=lambda item: item[0][0])
        self._processes = [process for (process, _), _ in by_process]
        self._threads = [calls for _, calls in by_process]
        results = {call: [each.data for each in its] for call, its in outline.results.items()}
        self._data: dict[str, dict[int, list[Data]]] = {
            "inputs": outline.inputs,
            "results": results,
        }
        self._digest = cache(digest_of)

    def work(self, identity: Sequence[str], by_task: bool) -> dict[Hashable, list[Calls]]:
        """Its threads or tasks, by their kernels and the digests of the data in `identity`."""
        work: dict[Hashable, list[Calls]] = defaultdict(list)
        for calls in chain(*map(self._tasks, self._threads)) if by_task else self._threads:
            kernels = tuple(call.kernel for call in calls if call.launch is not None)
            digests = tuple(self._digests(calls, name) for name in identity)
            if calls and (any(digests) or not identity):
                work[kernels, digests].append(calls)
        return work

    def _digests(self, calls: Calls, name: str) -> tuple[int, ...]:
        data = self._data[name]
        return tuple(self._digest(each) for call in calls for each in data.get(call.call, ()))

    def _tasks(self, calls: Calls) -> Iterator[Calls]:
        """A task ends with its last read-back before the next upload or launch."""
        start = end = 0
        for position, call in enumerate(calls):
            if end > start and (call.launch is not None or call.call in self._data["inputs"]):
                yield calls[start:end]
                start = end
            if call.call in self._data["results"]:
                end = position + 1
        yield from (calls[start:end], calls[max(start, end) :])

    def remove(self, paired: Iterable[CallRef]) -> None:
        ids = {call.call for call in paired}
        self._threads = [[call for call in each if call.call not in ids] for each in self._threads]

    def in_order(self) -> Calls:
        threads = zip(self._processes, self._threads, strict=True)
        placed = [((process, call.call), call) for process, calls in threads for call in calls]
        return [call for _, call in sorted(placed, key=lambda each: each[0])]


def _exactly(call: CallRef) -> Hashable:
    return call.function, call.kernel


def _roughly(call: CallRef) -> Hashable:
    """An OpenMP kernel is named after its line, which an edit may move."""
    return call.function, re.sub(r":\d+$", "", call.kernel or "")


def _paired(a: Sequence[CallRef], b: Sequence[CallRef]) -> Pairs:
    """Calls that are left over on both sides were moved, and pair in their order."""
    same_kernels = {call.kernel for call in a} == {call.kernel for call in b}
    name = _exactly if same_kernels else _roughly
    pairs = dict(_in_order(a, b, name))
    taken = set(pairs.values())
    waiting: dict[Hashable, deque[CallRef]] = defaultdict(deque)
    for call in b:
        if call not in taken:
            waiting[name(call)].append(call)
    for call in a:
        if call in pairs:
            yield call, pairs[call]
        elif waiting[name(call)]:
            yield call, waiting[name(call)].popleft()


def _in_order(
    a: Sequence[CallRef], b: Sequence[CallRef], name: Callable[[CallRef], Hashable]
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
