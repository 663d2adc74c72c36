"""The host's time in calls, as a tree of the user's own stack frames."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.stacks import Frame


@dataclass
class Node:
    """A line of the program, with all that was called from it."""

    frame: Frame | None = None
    calls: int = 0
    total_ns: int = 0
    times: Counter[str] = field(default_factory=Counter)  # by the API's function
    children: dict[Frame, "Node"] = field(default_factory=dict)

    def by_time(self) -> list["Node"]:
        return sorted(self.children.values(), key=lambda node: -node.total_ns)


class CallTree:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._calls: Counter[int] = Counter()  # by stack and function
        self._times: Counter[int] = Counter()

    def advance(self, batch: Batch) -> None:
        calls = batch.columns
        at = np.flatnonzero((calls.stack > 0) & (calls.depth == 0))
        both = calls.stack[at].astype(np.int64) << 16 | calls.function[at]
        keys, groups, counts = np.unique(both, return_inverse=True, return_counts=True)
        times = np.bincount(groups, calls.duration_ns[at].clip(0)).astype(np.int64)
        self._calls.update(dict(zip(keys.tolist(), counts.tolist(), strict=True)))
        self._times.update(dict(zip(keys.tolist(), times.tolist(), strict=True)))

    def root(self) -> Node:
        root = Node()
        for key, calls in self._calls.items():
            path = [root]
            for frame in own_frames(self._trace, key >> 16):
                path.append(path[-1].children.setdefault(frame, Node(frame)))
            for node in path:
                node.calls, node.total_ns = node.calls + calls, node.total_ns + self._times[key]
            path[-1].times[self._trace.table.functions[key & 0xFFFF].name] += self._times[key]
        return root


def own_frames(trace: Trace, stack: int) -> list[Frame]:
    """From the outermost one down to the call's site."""
    frames, site = trace.stacks.frames(stack), trace.stacks.site(stack)
    outer = frames[frames.index(site) :] if site else []
    return [each for each in reversed(outer) if each.is_own and each.function != "_start"]
