"""In the worker: finds the zones whose filling a launch's results depend on.

A kernel may give other results in each run. So a byte counts only if it has one value in all runs
with one filling, and another value in all runs with the other.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from offtrace.replay.engine.compare import elements
from offtrace.replay.engine.region import Bytes, Mask
from offtrace.replay.tools.sanitize import masks
from offtrace.replay.tools.sanitize.experiment import (
    FILLING,
    NEGATIVE,
    ONES,
    ZERO,
    Dependence,
    Witness,
    Zone,
)
from offtrace.replay.tools.sanitize.stage import Contents, Fillings, Stage

_ROUNDS, _NOISY_ROUNDS = 5, 16
_NEGATIVES = 32  # this many bytes from NEGATIVE on read as finite negative numbers


class Trials:
    def __init__(self, stage: Stage, kernel: Callable[[], object]) -> None:
        self._stage, self._kernel = stage, kernel
        self._tried: list[tuple[Fillings, Contents]] = []
        self._results: Contents = {}
        self._is_noisy = False
        self.is_erratic = False  # its results vary by more than rounding and order

    def run_ahead(self, *, one_by_one: bool) -> None:
        """Before the launch itself. Zeros come first, since they are the least likely to crash."""
        zones = self._stage.zones
        for byte in (ZERO, ONES, NEGATIVE)[: 3 if self._stage.holes else 2 if zones else 1]:
            self._tried.append((fillings := _fillings(zones, byte), self._run(fillings)))
            for zone in zones if one_by_one and byte == ZERO else ():
                for other in (FILLING, ONES, NEGATIVE):
                    self._run({**fillings, zone: other})

    def dependences(self, results: Contents, known: set[object]) -> list[Dependence]:
        """`results` are the launch's own. `known` has the roles that its kernel is seen to use."""
        stage, self._results = self._stage, results
        differing = [each for each in self._tried if stage.differences(results, each[1], each[0])]
        if not (known or any(self._lasting(*each) for each in differing)) or not differing:
            return []
        found = [self._dependence(zone, zone.role in known) for zone in self._suspects(stage.zones)]
        stage.load(results)
        return [each for each in found if each]

    def _run(self, fillings: Fillings) -> Contents:
        return self._stage.run(self._kernel, fillings)

    def _differing(self, zones: Sequence[Zone]) -> Iterator[tuple[Fillings, Contents]]:
        for byte in (ZERO, ONES, NEGATIVE):
            outputs = self._run(fillings := _fillings(zones, byte))
            if self._stage.differences(self._results, outputs, fillings):
                yield fillings, outputs

    def _suspects(self, zones: Sequence[Zone]) -> Iterator[Zone]:
        if len(zones) == 1:
            yield zones[0]
            return
        for half in (zones[: len(zones) // 2], zones[len(zones) // 2 :]):
            if len(half) == 1 or (half and any(self._differing(half))):
                yield from self._suspects(half)

    def _dependence(self, zone: Zone, is_known: bool) -> Dependence | None:
        stage, usual, found = self._stage, self._stage.usual(zone), None
        for fillings, outputs in self._differing([zone]):
            byte, changed = fillings[zone], stage.differences(self._results, outputs, fillings)
            computed = {
                key: mask
                for key, mask in changed.items()
                if ((self._results[key][mask] != usual) | (outputs[key][mask] != byte)).any()
            }
            if found and not computed:
                continue
            if not is_known or self._is_noisy:
                changed = self._lasting(fillings, outputs)
            if (key := next((k for k in (*computed, *changed) if k in changed), None)) is None:
                continue
            digest = masks.digest_of(self._results[key][changed[key]])
            witness = Witness(key, stage.operands[key].name, masks.packed(changed[key]), digest)
            holes = masks.packed(stage.holes[zone][1]) if zone in stage.holes else b""
            found = Dependence(stage.call.id, zone, byte, witness, key not in computed, holes)
            if not found.is_copy:
                break
        return found

    def _lasting(self, fillings: Fillings, outputs: Contents) -> dict[int, Mask]:
        """The differences that come again in every repeat of both runs."""
        lasting, rounds = self._stage.differences(self._results, outputs, fillings), 0
        while lasting and rounds < (_NOISY_ROUNDS if self._is_noisy else _ROUNDS):
            for given, first in (({}, self._results), (fillings, outputs)):
                again = self._run(given)
                for key, data in first.items():
                    if not (same := data == again[key]).all():
                        self._is_noisy = True
                        self.is_erratic = self.is_erratic or not _is_alike(data, again[key])
                    if key in lasting and not (lasting[key] & same).any():
                        del lasting[key]
                    elif key in lasting:
                        lasting[key] &= same
            rounds += 1
        self._stage.load(self._results)
        return lasting


def _fillings(zones: Sequence[Zone], byte: int) -> Fillings:
    """Each zone gets its own negative byte, so that a copy from one to another shows."""
    return {zone: byte + i % _NEGATIVES * (byte == NEGATIVE) for i, zone in enumerate(zones)}


def _is_alike(one: Bytes, other: Bytes) -> bool:
    """Whether they differ only by rounding or by order, neither of which can hide a filling."""
    with np.errstate(all="ignore"):
        for dtype in ("float32", "float64"):
            a, b = elements(one, dtype), elements(other, dtype)
            if np.allclose(a, b, rtol=1e-3, atol=0, equal_nan=True):
                return True
    return np.array_equal(np.bincount(one, minlength=256), np.bincount(other, minlength=256))
