"""Learns from a replay what a trace does not say of its results: types, and undefined bytes."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from offtrace.replay.engine.judging import ROUNDING
from offtrace.replay.engine.kinds import Accumulated, Differs, Rounding
from offtrace.replay.engine.outputs import Key, key_of
from offtrace.replay.engine.read_backs import ReadBack
from offtrace.replay.engine.region import Bytes, Mask
from offtrace.replay.engine.run import Probe, Run
from offtrace.tracer.trace.data import CHUNK_BYTES


class Expectation(NamedTuple):
    """The masks have a bit for each byte of the read-back, and are None if no bit is set."""

    key: Key
    name: str
    dtype: str | None
    is_kernels: bool  # a kernel may have written it
    is_unordered: bool  # it depends on a sum whose order is not fixed
    undefined: Bytes | None  # nothing could have written these, or another read still fills them
    poisoned: Bytes | None  # a kernel could have written these, and they hold the poison


class StillPoisoned(NamedTuple):
    """From the confirmation pass, whose poison is another."""

    key: Key
    poisoned: Bytes | None


class Learnt(NamedTuple):
    """What an API's own probe tells its writer."""

    key: Hashable
    value: Any


@dataclass
class Survey:
    results: dict[Key, Expectation] = field(default_factory=dict)
    learnt: dict[Hashable, Any] = field(default_factory=dict)
    has_run: bool = False
    verdicts: dict[int, str] = field(default_factory=dict)  # the kind of each finding, by call
    _unwritten: dict[Key, Bytes] = field(default_factory=dict)

    def hear(self, message: object) -> None:
        match message:
            case Expectation():
                self.results[message.key] = message
            case StillPoisoned(key, second) if key in self.results and second is not None:
                if (first := self.results[key].poisoned) is not None:
                    self._unwritten[key] = first & second
            case Learnt():
                self.learnt[message.key] = message.value

    def rounding(self, key: Key, dtype: str | None) -> float:
        """The share of its largest value by which a result may differ, and be no mismatch."""
        verdict = self.verdicts.get(key[0])
        if dtype not in ROUNDING or key not in self.results or verdict == Differs.kind:
            return 0
        if verdict == Accumulated.kind:
            return 1
        return ROUNDING[dtype] * (self.results[key].is_unordered or verdict == Rounding.kind)

    def undefined(self, key: Key) -> Mask:
        """The bytes of a read-back that cannot be compared."""
        mask = np.zeros(key[2], np.bool_)
        for bits in (self.results[key].undefined, self._unwritten.get(key)):
            if bits is not None:
                mask |= np.unpackbits(bits, count=len(mask)).view(np.bool_)
        return mask


def runs_in(mask: Mask) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _packed(mask: Mask) -> Bytes | None:
    return np.packbits(mask) if mask.any() else None


class Surveyor(Probe):
    alters_results = True  # it does not, but it needs to see the confirmation pass too

    def came_back(self, run: Run, read_back: ReadBack) -> None:
        key, source = key_of(read_back), read_back.source
        if run.is_confirmation:
            run.send(StillPoisoned(key, _packed(read_back.found == run.poison)))
            return
        undefined, poisoned = np.zeros((2, len(read_back.found)), np.bool_)
        if read_back.hidden is not None:
            undefined |= read_back.hidden
        for number, expected, found in read_back.chunks():
            here = slice(number * CHUNK_BYTES, number * CHUNK_BYTES + len(found))
            is_poison = found == run.poison
            if (is_poison & (found != expected)).any() and not source.all_written:
                (poisoned if source.writer else undefined)[here] |= is_poison
        masks = _packed(undefined), _packed(poisoned)
        is_unordered = bool(source.depends_on.bits() & run.conditions.unordered_launches)
        about = source.name, source.dtype(), bool(source.writer), is_unordered
        run.send(Expectation(key, *about, *masks))
