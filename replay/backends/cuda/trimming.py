"""Finds how much of each operand a launch needs, by running it with zeros in the rest."""

import time
from collections.abc import Sequence

import numpy as np

from offtrace.replay.backends.cuda.launches import Launch
from offtrace.replay.backends.cuda.operands import TABLE_BYTES, Operand
from offtrace.replay.engine.region import Bytes, Region

_GRAIN = 512  # PyTorch's
_SMALL_BYTES = 1 << 16  # not worth the trials
_SECONDS = 60


class Trimmer:
    """If a run faults, `sizes` and `results` still hold what was found until then."""

    def __init__(self, launch: Launch, operands: Sequence[Operand]) -> None:
        self._launch, self._memory = launch, launch.s.memory
        self.inputs = {each.key: each.read() for each in operands}
        self.results: dict[int, Bytes] = {}
        self.sizes = {key: len(data) for key, data in self.inputs.items()}
        self._present = dict(self.inputs)  # what the device holds

    def trim(self) -> None:
        """Leaves the memory as it found it."""
        large = [key for key, size in self.sizes.items() if size > _SMALL_BYTES]
        if not large:
            return
        self.results = self._run(self.inputs)
        deadline = time.monotonic() + _SECONDS
        # Results that vary from run to run prove nothing.
        if _are_equal(self._run(self.inputs), self.results):
            for key in sorted(large, key=self.sizes.__getitem__, reverse=True):
                if time.monotonic() < deadline:
                    self._trim(key)
        for key, data in self.inputs.items():
            self._memory.write(Region(key, len(data)), data)

    def _trim(self, key: int) -> None:
        whole, enough = self.sizes[key], -(-self.sizes[key] // _GRAIN)
        too_few = -(-self._least_size(key) // _GRAIN) - 1
        step = 1  # most operands are far smaller than their allocation, so start from below
        while enough - too_few > max(1, enough >> 10):
            grains = min(too_few + step, (too_few + enough) // 2)
            if self._suffices(key, grains * _GRAIN):
                enough = grains
                self.sizes[key] = grains * _GRAIN  # the rest is zeros now, and trials leave it out
            else:
                too_few, step = grains, step * 8
        self.sizes[key] = min(whole, enough * _GRAIN)
        self._memory.write(Region(key, whole), _with_zeros(self.inputs[key], self.sizes[key]))
        self._present[key] = self.inputs[key][: self.sizes[key]]

    def _least_size(self, key: int) -> int:
        """All that the launch changes, and the pointers, since a null one would fault."""
        changed = self.inputs[key] != self.results[key]
        end = len(changed) - int(changed[::-1].argmax()) if changed.any() else 1
        pointers = self._memory.pointers_in(self.inputs[key][:TABLE_BYTES])
        return max(end, max(pointers, default=0) + 8)

    def _suffices(self, key: int, size: int) -> bool:
        def cut(contents: dict[int, Bytes]) -> dict[int, Bytes]:
            kept = {each: data[: self.sizes[each]] for each, data in contents.items()}
            return kept | {key: _with_zeros(kept[key], size)}

        return _are_equal(self._run(cut(self.inputs)), cut(self.results))

    def _run(self, inputs: dict[int, Bytes]) -> dict[int, Bytes]:
        for key, data in inputs.items():
            if not np.array_equal(data, self._present[key]):
                self._memory.write(Region(key, len(data)), data)
        self._launch.s.run.beat()
        self._launch.issue()
        outputs = {key: self._memory.read(Region(key, len(data))) for key, data in inputs.items()}
        self._present = dict(outputs)
        return outputs


def _with_zeros(data: Bytes, size: int) -> Bytes:
    cut = np.zeros_like(data)
    cut[:size] = data[:size]
    return cut


def _are_equal(one: dict[int, Bytes], other: dict[int, Bytes]) -> bool:
    return all(np.array_equal(data, other[key]) for key, data in one.items())
