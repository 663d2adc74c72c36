"""Memory that every launch on its device can reach, since a stored pointer may lead there.

Listing it with each launch would take the product of the launches and the blocks.
"""

import sys
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator
from operator import attrgetter

from offtrace.tracer.model.memory import Memory

_OPEN = sys.maxsize


class Ambient:
    """A space is a device of one process. It answers for past launches too."""

    def __init__(self) -> None:
        self.live: dict[Hashable, dict[Memory, None]] = defaultdict(dict)  # by space
        self._launches: dict[Hashable, array[int]] = defaultdict(lambda: array("q"))  # their calls
        self._spaces: dict[Memory, Hashable] = {}
        # When each could be reached, as positions among the launches of its space.
        self._spans: dict[Memory, list[range]] = defaultdict(list)

    def __bool__(self) -> bool:
        """Whether there has been any."""
        return bool(self._spaces)

    def __contains__(self, memory: Memory) -> bool:
        return memory in self._spaces and memory in self.live[self._spaces[memory]]

    def add(self, space: Hashable, memory: Memory) -> None:
        if memory not in self.live[space]:
            self.live[space][memory], self._spaces[memory] = None, space
            self._spans[memory].append(range(len(self._launches[space]), _OPEN))

    def remove(self, memory: Memory) -> None:
        if memory in self:
            space, spans = self._spaces[memory], self._spans[memory]
            del self.live[space][memory]
            spans += filter(None, [range(spans.pop().start, len(self._launches[space]))])

    def add_launch(self, space: Hashable, call: int) -> None:
        self._launches[space].append(call)

    def space_of(self, call: int) -> Hashable:
        """None unless the call is a launch that was added."""
        spaces = (space for space in self._launches if self._position(space, call) is not None)
        return next(spaces, None)

    def _position(self, space: Hashable, call: int) -> int | None:
        at = bisect_left(launches := self._launches[space], call)
        return at if at < len(launches) and launches[at] == call else None

    def reaches(self, call: int, memory: Memory) -> bool:
        spans = self._spans.get(memory)
        if not spans or (at := self._position(self._spaces[memory], call)) is None:
            return False
        return at in spans[bisect_right(spans, at, key=attrgetter("start")) - 1]

    def reached_by(self, call: int) -> Iterator[Memory]:
        return (memory for memory in self._spans if self.reaches(call, memory))

    def launches_from(self, memory: Memory, call: int, step: int) -> Iterator[int]:
        """Those that reach it, from this call on, going by `step`."""
        if not (spans := self._spans.get(memory)):
            return
        launches = self._launches[self._spaces[memory]]
        first = bisect_left(launches, call) if step > 0 else 0
        end = len(launches) if step > 0 else bisect_right(launches, call)
        for span in spans[::step]:
            positions = range(max(span.start, first), min(span.stop, end))
            yield from map(launches.__getitem__, positions[::step])
