"""The calls that a filter picks, as rows that can be reached without holding the calls."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from offtrace.tracer.analysis.filters import DeviceTimes, Filter
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.batch import Batch, batch_holding, function_counts
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.reader import Trace

_AT_A_TIME = 512  # calls that are decoded between two pauses


class Selection:
    """With an empty filter it is whole at once. Otherwise it grows as `scan` goes on."""

    def __init__(
        self, trace: Trace, text: str = "", device_times: DeviceTimes | None = None
    ) -> None:
        self.trace, self.filter = trace, Filter(trace, text, device_times)
        self._marks: list[Column | None] = []  # None where the summary gave the count
        self._rows_before = [0]
        self._positions = lru_cache(8)(lambda number: np.flatnonzero(self._marks_in(number)))

    def __len__(self) -> int:
        return self._rows_before[-1] if self.filter.text else len(self.trace)

    @property
    def scanned_calls(self) -> int:
        ahead = self.trace.index.blocks[len(self._marks) :][:1]
        return ahead[0].first_call if ahead and self.filter.text else len(self.trace)

    def scan(self) -> Steps[None]:
        functions = self.filter.functions
        while self.filter.text and (number := len(self._marks)) < len(self.trace.index.blocks):
            self._marks.append(None)
            if functions is None:
                count = int(np.count_nonzero(self._marks_in(number)))
            else:
                counts = function_counts(self.trace, number)
                count = sum(calls for function, calls in counts.items() if functions[function])
            self._rows_before.append(self._rows_before[-1] + count)
            yield

    def _marks_in(self, number: int) -> Column:
        if (marks := self._marks[number]) is None:
            marks = self._marks[number] = self.filter.marks(Batch(self.trace, number))
        return marks

    def call_id(self, row: int) -> int:
        if not self.filter.text:
            return row
        number = bisect_right(self._rows_before, row) - 1
        position = self._positions(number)[row - self._rows_before[number]]
        return self.trace.index.blocks[number].first_call + int(position)

    def row_from(self, call: int) -> int:
        """The row of this call, or of the first one after it; `len` if there is none."""
        if not self.filter.text:
            return call
        if call >= self.scanned_calls:
            return len(self)
        number, position = self._place(call)
        return self._rows_before[number] + int(np.searchsorted(self._positions(number), position))

    def mark(self, call: int) -> int:
        """As `Filter.marks` gives it."""
        if not self.filter.text:
            return 1
        number, position = self._place(call)
        return int(self._marks_in(number)[position]) if number < len(self._marks) else 0

    def _place(self, call: int) -> tuple[int, int]:
        blocks = self.trace.index.blocks
        number = bisect_right(blocks, call, key=lambda place: place.first_call) - 1
        return number, call - blocks[number].first_call

    def picked(self, batch: Batch) -> Column:
        if self.filter.text and batch.number < len(self._marks):
            return np.asarray(self._marks_in(batch.number) > 0)
        return np.full(len(batch.columns.id), not self.filter.text)


class SlowestFirst(Selection):
    """The same calls by their time on the device. It has no rows until `scan` has ended."""

    def __init__(self, trace: Trace, text: str, device_times: DeviceTimes) -> None:
        super().__init__(trace, text, device_times)
        self._device_times, self._calls = device_times, np.empty(0, np.int64)
        self._sorted_calls, self.filter.is_about_time = 0, True

    def __len__(self) -> int:
        return len(self._calls)

    @property
    def scanned_calls(self) -> int:
        return self._sorted_calls

    def scan(self) -> Steps[None]:
        yield from super().scan()
        if self._sorted_calls == len(self.trace):
            return
        picked = [np.empty(0, np.int64)]
        for number, block in enumerate(self.trace.index.blocks[: len(self._marks)]):
            picked.append(self._positions(number) + block.first_call)
            yield
        calls = np.concatenate(picked)
        self._calls = calls[np.argsort(-self._device_times(calls), kind="stable")]
        self._sorted_calls = super().scanned_calls

    def call_id(self, row: int) -> int:
        return int(self._calls[row])

    def row_from(self, call: int) -> int:
        """The first row, if the call is not among them."""
        return int(np.argmax(self._calls == call)) if len(self) else 0


def find_call(
    trace: Trace,
    start: int,
    step: int,
    where: Callable[[Batch], Column],
    accept: Callable[[Call], object] = bool,
) -> Steps[int | None]:
    """The first call from `start` on, going by `step`, that passes both tests."""
    for batch in _batches_from(trace, start, step):
        positions = np.flatnonzero(where(batch) & ((batch.columns.id - start) * step >= 0))[::step]
        for first in range(0, len(positions), _AT_A_TIME):
            calls = list(batch.calls(positions[first : first + _AT_A_TIME][::step]))
            if found := next(filter(accept, calls[::step]), None):
                return found.id
            yield
        yield
    return None


def find_launch(trace: Trace, launch: int) -> Steps[int | None]:
    blocks = trace.index.blocks
    number = bisect_right(blocks, launch, key=lambda place: place.launches_before) - 1
    start = blocks[number].first_call if 0 <= launch < trace.index.launches else len(trace)
    return find_call(trace, start, 1, lambda batch: batch.columns.launch == launch)


def _batches_from(trace: Trace, start: int, step: int) -> Iterator[Batch]:
    if 0 <= start < len(trace):
        first = batch_holding(trace, start).number
        for number in range(first, len(trace.index.blocks) if step > 0 else -1, step):
            yield Batch(trace, number)
