"""Learns from a replay what a trace does not say of its results: their types, and their holes."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from offtrace.replay.engine.outputs import Key, key_of
from offtrace.replay.engine.read_backs import ReadBack
from offtrace.replay.engine.region import Mask
from offtrace.replay.engine.run import Probe, Run
from offtrace.replay.engine.settings import POISON
from offtrace.tracer.trace.data import CHUNK_BYTES


class Expectation(NamedTuple):
    key: Key
    name: str
    dtype: str | None
    undefined: list[tuple[int, int]]  # bytes that nobody wrote, or that another read still fills
    is_defined: bool  # whether any byte is left to compare


class Learnt(NamedTuple):
    """What an API's own probe tells its writer."""

    key: Hashable
    value: Any


@dataclass
class Survey:
    results: dict[Key, Expectation] = field(default_factory=dict)
    learnt: dict[Hashable, Any] = field(default_factory=dict)

    def hear(self, message: object) -> None:
        if isinstance(message, Expectation):
            self.results[message.key] = message
        elif isinstance(message, Learnt):
            self.learnt[message.key] = message.value


def runs_in(mask: Mask) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _first_outside(runs: list[tuple[int, int]]) -> int:
    reached = 0
    for start, end in sorted(runs):
        if start <= reached:
            reached = max(reached, end)
    return reached


class Surveyor(Probe):
    def came_back(self, run: Run, read_back: ReadBack) -> None:
        undefined = [] if read_back.hidden is None else runs_in(read_back.hidden)
        for number, expected, found in read_back.chunks():
            if (unwritten := read_back.unwritten(expected, found)).any():
                start = number * CHUNK_BYTES
                # Whole runs of poison: the recording's garbage may equal it here and there.
                runs = runs_in(found == POISON)
                undefined += [(start + a, start + b) for a, b in runs if unwritten[a:b].any()]
        source, is_defined = read_back.source, _first_outside(undefined) < len(read_back.found)
        run.send(Expectation(key_of(read_back), source.name, source.dtype(), undefined, is_defined))
