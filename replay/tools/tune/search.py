"""Which settings to try next. It is plain data, so it outlives a worker that a setting kills."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from offtrace.replay.backends.shared.changes import Changes

Point = tuple[int, ...]  # the position of a shape, then that of each macro's value

_EXPLORING_TURN = 3


@dataclass
class Search:
    defines: Mapping[str, Sequence[str]]
    shapes: list[Changes] = field(default_factory=list)  # the recorded one, then the likeliest
    times: dict[Point, int] = field(default_factory=dict)
    rejected: dict[Point, str] = field(default_factory=dict)

    @property
    def size(self) -> int:
        everything = len(self.shapes) * math.prod(map(len, self.defines.values()))
        return everything if self.defines else everything - 1

    @property
    def tried(self) -> int:
        return len(self.times) + len(self.rejected)

    def values(self, point: Point) -> dict[str, str]:
        pairs = zip(self.defines.items(), point[1:], strict=True)
        return {name: values[position] for (name, values), position in pairs}

    def changes(self, point: Point) -> Changes:
        options = " ".join(f"-D{name}={value}" for name, value in self.values(point).items())
        return replace(self.shapes[point[0]], build_options=options)

    def note(self, point: Point, time_ns: int, rejection: str | None) -> None:
        if rejection:
            self.times.pop(point, None)
            self.rejected[point] = rejection
        else:
            self.times[point] = time_ns

    def ranking(self) -> list[Point]:
        return sorted(self.times, key=self.times.__getitem__)

    def next(self) -> Point | None:
        """Usually a neighbour of the best so far; every few turns, the likeliest untried shape."""
        positions = [range(len(values)) for values in self.defines.values()]
        everything = itertools.product(range(not self.defines, len(self.shapes)), *positions)
        choices = [filter(self._is_new, everything)]
        if best := next(iter(self.ranking()), None):
            shapes = sorted(range(len(self.shapes)), key=lambda each: self._gap(each, best[0]))
            macros = [
                (*best[: axis + 1], position, *best[axis + 2 :])
                for axis, some in enumerate(positions)
                for position in some
            ]
            seen = {point[0] for point in (*self.times, *self.rejected)}
            far = [(shape, *best[1:]) for shape in range(len(self.shapes)) if shape not in seen]
            near = [(shape, *best[1:]) for shape in shapes]
            steps = [*macros, *(far if self.tried % _EXPLORING_TURN == 1 else ()), *near]
            choices.insert(0, filter(self._is_new, steps))
        return next(itertools.chain(*choices), None)

    def _is_new(self, point: Point) -> bool:
        return point not in self.times and point not in self.rejected and point != (0,)

    def _gap(self, one: int, other: int) -> float:
        """The distance between two shapes, in doublings; 0 if either has no sizes."""
        sizes, others = (
            shape.local_size or (shape.teams or 1, shape.threads or 0)
            for shape in (self.shapes[one], self.shapes[other])
        )
        if not (all(sizes) and all(others)):
            return 0
        return sum(abs(math.log2(a / b)) for a, b in zip(sizes, others, strict=True))
