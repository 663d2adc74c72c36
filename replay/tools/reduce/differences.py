"""In the worker: finds the first wrong element of each read-back."""

from typing import NamedTuple

import numpy as np

from offtrace.replay.engine.compare import differing, elements, whole_elements
from offtrace.replay.engine.floats import guessed_dtype
from offtrace.replay.engine.read_backs import ReadBack
from offtrace.replay.engine.run import Probe, Run
from offtrace.tracer.trace.data import CHUNK_BYTES

_MOST_DIFFERENCES = 1000


class WrongElement(NamedTuple):
    call: int
    memory: str
    dtype: str | None
    element: int
    expected: str
    got: str
    writer: str | None


class DifferenceFinder(Probe):
    _sent = 0

    def came_back(self, run: Run, read_back: ReadBack) -> None:
        if self._sent < _MOST_DIFFERENCES and (wrong := _first_wrong(run, read_back)):
            self._sent += 1
            run.send(wrong)


def _first_wrong(run: Run, read_back: ReadBack) -> WrongElement | None:
    """An element that was left unwritten counts only if no written one is wrong."""
    tolerance, source, unwritten = run.options.tolerance, read_back.source, None
    for number, expected, found in read_back.chunks():
        if np.array_equal(expected, found) or not read_back.departs(expected, found, tolerance):
            continue
        dtype = tolerance.dtype or source.dtype() or guessed_dtype(expected)
        old, new = elements(expected, dtype), elements(found, dtype)
        wrong = differing(expected, found, dtype, tolerance)
        written = wrong & whole_elements(found != run.poison, dtype)[:: old.itemsize]
        at = int((written if written.any() else wrong).argmax())
        place = dtype, number * CHUNK_BYTES // old.itemsize + at, str(old[at]), str(new[at])
        first = WrongElement(read_back.call, source.name, *place, source.writer)
        if written.any():
            return first
        unwritten = unwritten or first
    return unwritten
