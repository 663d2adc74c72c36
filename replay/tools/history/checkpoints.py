"""The memory that replays have captured, and what follows from it for other calls."""

import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from heapq import merge

import xxhash

from offtrace.replay.engine.launch import Extent
from offtrace.replay.engine.region import Bytes
from offtrace.replay.tools.history.checkpoint_probe import Captured, Declared, Seen
from offtrace.replay.tools.history.flow import Flow, Part

_MOST_BYTES = 256 << 20
_MOST_CALLS = 4096


@dataclass(frozen=True)
class Snapshot:
    """Some memory before and after a call: None where it does not exist, and one array for both
    if the call left it as it was."""

    part: Part
    before: Bytes | None
    after: Bytes | None
    argument: str = ""  # how a launch gets it

    @property
    def is_changed(self) -> bool:
        if self.before is self.after or self.after is None:
            return False
        return self.before is None or bool((self.before != self.after).any())

    def of(self, part: Part) -> "Snapshot":
        if part == self.part:
            return self
        here = slice(part.start - self.part.start, part.end - self.part.start)
        before, after = (None if each is None else each[here] for each in (self.before, self.after))
        return Snapshot(part, before, before if self.before is self.after else after)


@dataclass
class _Checkpoint:
    operands: list[Snapshot] | None
    others: dict[Part, Snapshot]


class Checkpoints:
    """Equal contents are kept once. Beyond a limit, the calls farthest from `focus` are dropped."""

    def __init__(self, flow: Flow) -> None:
        self._flow, self.focus = flow, 0
        self._calls: dict[int, _Checkpoint] = {}
        self._contents = weakref.WeakValueDictionary[int, Bytes]()
        self._bytes = 0
        self.declared: dict[Part, Declared] = {}  # at the last launch that was given it

    def add(self, captured: Captured, asked: Mapping[Extent, Part]) -> None:
        """`asked` gives the part for each of its extents."""
        kept = self._calls.setdefault(captured.call, _Checkpoint(None, {}))
        if captured.operands is not None:
            call, kept.operands = self._flow.trace.call(captured.call), []
            for seen in captured.operands:
                size = 0 if seen.before is None else len(seen.before)
                part = self._flow.part_at(call, seen.key, size, seen.name)
                kept.operands.append(self._snapshot(part, seen))
                if seen.declared.dtype:
                    self.declared[part] = seen.declared
        for extent, seen in captured.extents.items():
            kept.others[asked[extent]] = self._snapshot(asked[extent], seen)
        if len(self._calls) > _MOST_CALLS or self._bytes > _MOST_BYTES:
            self._trim()

    def _snapshot(self, part: Part, seen: Seen) -> Snapshot:
        before = self._shared(seen.before)
        after = before if seen.after is seen.before else self._shared(seen.after)
        return Snapshot(part, before, after, seen.argument)

    def _shared(self, data: Bytes | None) -> Bytes | None:
        if data is None:
            return None
        data.flags.writeable = False
        kept = self._contents.setdefault(xxhash.xxh3_128_intdigest(data.data), data)
        self._bytes += len(data) * (kept is data)
        return kept

    def _trim(self) -> None:
        by_distance = sorted(self._calls, key=lambda call: abs(call - self.focus))
        while len(by_distance) > 1 and (
            len(self._calls) > _MOST_CALLS or self._bytes > _MOST_BYTES
        ):
            for _ in range(len(by_distance) // 8 or 1):
                del self._calls[by_distance.pop()]
            self._bytes = sum(map(len, self._contents.values()))

    def operands(self, call: int) -> list[Snapshot] | None:
        return self._calls[call].operands if call in self._calls else None

    def _at(self, call: int) -> Iterator[Snapshot]:
        if kept := self._calls.get(call):
            yield from kept.operands or ()
            yield from kept.others.values()

    def _exactly(self, call: int, part: Part) -> Snapshot | None:
        covering = [each for each in self._at(call) if each.part.covers(part)]
        found = max(covering, key=lambda each: each.part == part, default=None)
        return found and found.of(part)

    def find(self, call: int, part: Part) -> Snapshot | None:
        if found := self._exactly(call, part):
            return found
        memory = part.memory
        if not self._flow.exists(memory, call):
            return Snapshot(part, None, None)
        if memory.hidden_uses or memory.storage in self._flow.aliased:
            return None
        if not self._leaves_alone(call, part):
            return None
        for step in (-1, 1):
            for other in self._calls_from(call + step, step, part):
                # An OpenMP launch's own transfers lie outside what was captured of it.
                is_plain = not self._flow.is_launch(other) or not self._is_moved(other, part)
                if is_plain and (found := self._exactly(other, part)):
                    data = found.after if step < 0 else found.before
                    return Snapshot(part, data, data)
                if not self._leaves_alone(other, part):
                    break
        return None

    def _calls_from(self, call: int, step: int, part: Part) -> Iterator[int]:
        """All that may change it: any launch may, through a stored pointer."""
        launches = self._flow.launches
        if step > 0:
            numbers = range(bisect_left(launches, call), len(launches))
        else:
            numbers = range(bisect_right(launches, call) - 1, -1, -1)
        uses = self._flow.uses_from(part, call, step)
        return merge(map(launches.__getitem__, numbers), uses, reverse=step < 0)

    def _is_moved(self, call: int, part: Part) -> bool:
        return any(move.writes and move.may_touch(part) for move in self._flow.moves(call))

    def _leaves_alone(self, call: int, part: Part) -> bool:
        if self._is_moved(call, part):
            return False
        if not self._flow.is_launch(call):
            return True
        operands = self.operands(call)
        return operands is not None and not any(
            each.part.overlaps(part) and each.before is not each.after for each in operands
        )
