"""Replaces the input bytes that the fault does not need with a filler.

A filler can cause a fault by itself, as zeros do in a division. So one is chosen with which the
fault goes away when it replaces everything: what must then be put back is the fault's real cause.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from offtrace.replay.engine.addresses import words_in
from offtrace.replay.engine.floats import guessed_dtype
from offtrace.replay.engine.launch_outputs import as_bytes
from offtrace.replay.engine.region import Bytes
from offtrace.replay.tools.reduce.fault import Fault
from offtrace.replay.tools.reduce.trials import Outcome, Trials
from offtrace.replay.tools.rewriting import copy_calls
from offtrace.tracer.api import notes
from offtrace.tracer.api.omp.notes import EXPOSED, HOST_COPY
from offtrace.tracer.model.effects import Allocated
from offtrace.tracer.model.model import Model
from offtrace.tracer.trace.call import Note, name_of
from offtrace.tracer.trace.composer import Stored, composing
from offtrace.tracer.trace.data import Data, digest_of
from offtrace.tracer.trace.reader import Trace

_INPUTS = (notes.INPUT, notes.CONTENTS, HOST_COPY)
_LEAST_BYTES = 32  # a smaller input is a parameter: a count, a pointer or a descriptor
_MOST_MISSES = 8  # in a row, after which the remaining bytes are taken to be needed
_FLOAT_FILLERS, _OTHER_FILLERS = (0.75, 0), (0, 1)
_LOWEST_ADDRESS = 1 << 16


class _Input(NamedTuple):
    data: Data
    dtype: str  # for the filler


class _Piece(NamedTuple):
    digest: int  # of its input
    start: int
    end: int


Pieces = Sequence[_Piece]


def _size(pieces: Pieces) -> int:
    return sum(end - start for _, start, end in pieces)


class Blanker:
    def __init__(self, trace: Trace, trials: Trials) -> None:
        self._trace, self._trials, self._fault = trace, trials, trials.best.fault
        self._inputs = _inputs_of(trace)
        self._addresses = _address_ranges(trace)
        self._filler = 0
        self._whole = [_Piece(digest, 0, len(each.data)) for digest, each in self._inputs.items()]
        self.bytes_kept = {trials.best.path: _size(self._whole)}  # by each trace that it wrote

    def run(self) -> None:
        if not self._whole or self._blank_everything():
            return
        guess = self._at_the_faulty_element()
        needed = [guess if guess and self._attempt(guess) else self._whole]
        settled: list[_Piece] = []
        misses = 0
        while needed and misses < _MOST_MISSES:
            needed.sort(key=_size)
            halves = self._halves(needed.pop())
            rest = [*settled, *(piece for pieces in needed for piece in pieces)]
            if len(halves) == 1:
                settled += halves[0]
            elif enough := next((half for half in halves if self._attempt([*rest, *half])), None):
                needed, misses = [*needed, enough], 0
            else:
                needed, misses = [*needed, *halves], misses + 2

    def _blank_everything(self) -> bool:
        """Chooses the filler. Says whether the fault needs no input at all."""
        shown = []
        for self._filler in (0, 1):
            outcome, candidate = self._trials.examine(lambda path: self._write([], path))
            if outcome == Outcome.CLEAN:
                return False
            shown += [candidate] if candidate else []
        self._filler = 0
        if shown:
            self._trials.kept.append(shown[0])
            self.bytes_kept[shown[0].path] = 0
        return bool(shown)

    def _at_the_faulty_element(self) -> Pieces:
        """Many kernels compute each element from the same element of their inputs."""
        if (element := self._fault.element) is None:
            return []
        widths = {digest: np.dtype(each.dtype).itemsize for digest, each in self._inputs.items()}
        return [
            _Piece(digest, element * widths[digest], (element + 1) * widths[digest])
            for digest, _, size in self._whole
            if (element + 1) * widths[digest] <= size
        ]

    def _halves(self, pieces: Pieces) -> list[Pieces]:
        """One part only, if it is a single element."""
        if len(pieces) > 1:
            return [pieces[: len(pieces) // 2], pieces[len(pieces) // 2 :]]
        ((digest, start, end),) = pieces
        width = np.dtype(self._inputs[digest].dtype).itemsize
        middle = start + (end - start) // width // 2 * width
        if middle == start:
            return [pieces]
        return [[_Piece(digest, start, middle)], [_Piece(digest, middle, end)]]

    def _attempt(self, kept: Pieces) -> bool:
        if is_shown := self._trials.attempt(lambda path: self._write(kept, path)):
            self.bytes_kept[self._trials.best.path] = _size(kept)
        return is_shown

    def _write(self, kept: Pieces, path: Path) -> Fault:
        with composing(path, self._trace) as composer:

            @cache
            def stored(digest: int) -> Stored:
                own = [piece for piece in kept if piece.digest == digest]
                return composer.store([self._blanked(self._inputs[digest], own).data])

            def rewrite(call: int, old_notes: Sequence[Note], returning: bool) -> Iterator[Note]:
                for note in old_notes:
                    is_input = name_of(note) in _INPUTS or (
                        notes.OPERAND.matches(note) and not returning
                    )
                    digest = digest_of(note["data"]) if is_input else None
                    yield note | {"data": stored(digest)} if digest in self._inputs else note

            copy_calls(self._trace, composer, rewrite)
        return self._fault

    def _blanked(self, given: _Input, kept: Pieces) -> Bytes:
        old = as_bytes(given.data)
        fillers = _FLOAT_FILLERS if "float" in given.dtype else _OTHER_FILLERS
        count = -(-len(old) // np.dtype(given.dtype).itemsize)
        new = np.full(count, fillers[self._filler], given.dtype).view(np.uint8)[: len(old)]
        for _, start, end in kept:
            new[start:end] = old[start:end]
        # A kernel would crash on a pointer that has been blanked.
        words, (starts, ends) = words_in(old), self._addresses
        is_pointer = words <= ends[np.searchsorted(starts, words, "right") - 1]
        is_pointer &= words >= _LOWEST_ADDRESS
        words_in(new)[is_pointer] = words[is_pointer]
        return new


def _inputs_of(trace: Trace) -> dict[int, _Input]:
    """By digest. A capsule describes its inputs again, with their types."""
    declared = {digest_of(note["data"]): note["dtype"] for note in trace.notes(notes.OPERAND)}
    inputs: dict[int, _Input] = {}
    for note in trace.notes(*_INPUTS):
        if len(data := note["data"]) >= _LEAST_BYTES and (digest := digest_of(data)) not in inputs:
            dtype = declared.get(digest) or guessed_dtype(as_bytes(data)) or "uint32"
            inputs[digest] = _Input(data, dtype)
    return inputs


def _address_ranges(trace: Trace) -> tuple[np.ndarray, np.ndarray]:
    """What a pointer may lead to: the starts in order, and the furthest end up to each."""
    model = Model(trace)
    made = (each for call in trace.calls() for each in model.effects(call))
    ranges = {
        (0, 0),
        *((m.memory.address, m.memory.size) for m in made if isinstance(m, Allocated)),
    }
    ranges |= {(note["address"], note["size"]) for note in trace.notes(EXPOSED)}
    ranges |= {(note["address"], len(note["data"])) for note in trace.notes(notes.INPUT)}
    starts, sizes = np.array(sorted(ranges), np.uint64).T
    return starts, np.maximum.accumulate(np.where(starts, starts + sizes, 0).astype(np.uint64))
