"""The numbers that a trace's launches had in the whole run, where it holds only some of them."""

from bisect import bisect_right
from collections.abc import Iterable
from operator import itemgetter
from typing import TYPE_CHECKING, Self

from offtrace.tracer.api.notes import RUN_NUMBERS
from offtrace.tracer.trace.call import Note

if TYPE_CHECKING:
    from offtrace.tracer.trace.columns import Column


class RunNumbers:
    """Stretches of consecutive launches, each given by its first one's number here and there."""

    def __init__(self) -> None:
        self.starts: list[tuple[int, int]] = [(0, 0)]
        self._count = 0

    @classmethod
    def of(cls, facts: Iterable[Note]) -> Self:
        numbers = cls()
        for fact in filter(RUN_NUMBERS.matches, facts):
            numbers.starts = [(here, there) for here, there in fact["starts"]]
        return numbers

    def __bool__(self) -> bool:
        """Whether they differ from the trace's own."""
        return self.starts != [(0, 0)]

    def __getitem__(self, launch: int) -> int:
        here, there = self.starts[max(1, bisect_right(self.starts, launch, key=itemgetter(0))) - 1]
        return there + launch - here

    def of_all(self, launches: "Column") -> "Column":
        import numpy as np

        here, there = np.array(self.starts).T
        return np.asarray(launches + (there - here)[np.searchsorted(here, launches, "right") - 1])

    def stretches(self, launch_count: int) -> list[range]:
        """In the run's numbers."""
        ends = [*(min(here, launch_count) for here, _ in self.starts[1:]), launch_count]
        pairs = zip(self.starts, ends, strict=True)
        return [range(there, there + end - here) for (here, there), end in pairs if end > here]

    def append(self, in_run: int) -> None:
        """The number of the next launch."""
        if not self._count:
            self.starts = [(0, in_run)]
        elif self[self._count] != in_run:
            self.starts.append((self._count, in_run))
        self._count += 1

    def extend(self, in_run: "Column") -> None:
        import numpy as np

        for stretch in np.split(in_run, np.flatnonzero(np.diff(in_run) != 1) + 1):
            if len(stretch):
                self.append(int(stretch[0]))
                self._count += len(stretch) - 1

    def to_fact(self) -> Note | None:
        return RUN_NUMBERS.new({"starts": self.starts}) if self else None
