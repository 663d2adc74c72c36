"""One or two versions of some memory, and where they differ."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from offtrace.replay.engine.compare import differing
from offtrace.replay.engine.settings import POISON, Tolerance
from offtrace.tracer.analysis.contents import Summary, Values
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.data import Data

_BINS = 24
_AT_A_TIME = 1 << 21  # elements


class Version(NamedTuple):
    label: str  # such as "before" or "recorded"
    data: Data | Column
    is_replayed: bool = False  # so what nobody wrote holds the poison


@dataclass(eq=False)
class Side:
    label: str
    values: Values
    summary: Summary | None = None  # None until it is done

    @classmethod
    def of(cls, version: Version, dtype: str) -> "Side":
        filler = POISON if version.is_replayed else None
        return cls(version.label, Values(version.data, dtype, filler))


@dataclass(eq=False)
class Pair:
    """The last side is the subject. An earlier one is what it is held against."""

    sides: list[Side]
    is_comparison: bool = False  # of two runs, and not of before and after
    marks: Column | None = field(default=None, init=False)  # of the elements that differ
    differences: int = field(default=0, init=False)

    @property
    def subject(self) -> Side:
        return self.sides[-1]

    def __len__(self) -> int:
        return len(self.subject.values)

    @property
    def is_same(self) -> bool:
        """False too if a side is too large to be compared."""
        sizes = {len(side.values.data) for side in self.sides}
        return len(self.sides) == 1 or (
            len(sizes) == 1 and self.marks is not None and not self.differences
        )

    def examine(self, tolerance: Tolerance) -> Steps[None]:
        for side in self.sides:
            yield from side.values.load()
        yield from self._mark(tolerance)
        for side in reversed(self.sides):
            side.summary = yield from side.values.summary(_BINS)

    def _mark(self, tolerance: Tolerance) -> Steps[None]:
        old, new = self.sides[0].values, self.subject.values
        if old is new or old.array is None or new.array is None:
            return
        tolerance = tolerance if self.is_comparison else Tolerance()
        # Where one side was recorded, what nobody wrote may have held anything.
        skips_unwritten = self.is_comparison and (old.filler is None) != (new.filler is None)
        marks = np.ones(len(new), bool)
        # A byte may be given the poison's own value.
        is_all_new = old.is_blank and not new.is_blank and not skips_unwritten
        both = 0 if is_all_new else min(len(old), len(new))
        for start in range(0, both, _AT_A_TIME):
            here = slice(start, min(start + _AT_A_TIME, both))
            one, other = old.array[here], new.array[here]
            marks[here] = differing(one.view("u1"), other.view("u1"), new.dtype.name, tolerance)
            if skips_unwritten:
                marks[here] &= ~(old.unwritten(one) | new.unwritten(other))
            yield
        self.marks, self.differences = marks, int(np.count_nonzero(marks))

    @property
    def extremes(self) -> tuple[float, float]:
        """Of the finite values on all sides, so that equal values get equal colours."""
        known = [side.summary for side in self.sides if side.summary and side.summary.histogram]
        return min((s.least for s in known), default=0), max((s.most for s in known), default=1)

    def next_mark(self, start: int, step: int) -> int | None:
        """From `start` on, and round the end."""
        if self.marks is None or not self.differences:
            return None
        ahead = self.marks[start:] if step > 0 else self.marks[: start + 1][::-1]
        if ahead.any():
            return start + step * int(ahead.argmax())
        return self.next_mark(0 if step > 0 else len(self.marks) - 1, step)

    def first_nan(self) -> int | None:
        """A new one goes before an old one, and a NaN before an infinity."""
        side, array = self.subject, self.subject.values.array
        if array is None or array.dtype.kind != "f":
            return side.summary.first_nan if side.summary else None
        nans, odd = np.isnan(array), ~np.isfinite(array)
        new = [] if self.marks is None else [nans & self.marks, odd & self.marks]
        return next((int(each.argmax()) for each in (*new, nans, odd) if each.any()), None)
