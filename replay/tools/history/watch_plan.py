"""Which bytes a replay must watch for an element's history: its own, and those copied into it."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from offtrace.replay.tools.history.element_probe import Watch
from offtrace.replay.tools.history.flow import Flow, Move, Part, position_in
from offtrace.tracer.model.effects import Access

MOST_SPOTS = 64


class Spot(NamedTuple):
    """One element or pixel, within the object that it is counted in."""

    whole: Part
    offset: int
    size: int

    @property
    def part(self) -> Part:
        return replace(self.whole, start=self.whole.start + self.offset, size=self.size)


class WatchPlan:
    def __init__(self, flow: Flow, asked: Sequence[Spot]) -> None:
        """The spots are one element, in each of the objects that have the name asked for."""
        self._flow = flow
        self.spots = list(asked)
        self.origins: dict[tuple[int, int], int] = {}  # by spot and call: the spot that it reads
        self.is_cut = False
        numbers = {spot.part: number for number, spot in enumerate(asked)}
        ends, waiting = [flow.calls] * len(asked), set(range(len(asked)))
        while waiting:
            number = waiting.pop()
            for move in self._writes(self.spots[number], ends[number]):
                if not (origin := self._origin(self.spots[number], move)):
                    continue
                if origin.part not in numbers:
                    if len(self.spots) >= MOST_SPOTS:
                        self.is_cut = True
                        continue
                    numbers[origin.part] = len(self.spots)
                    self.spots.append(origin)
                    ends.append(0)
                other = self.origins[number, move.call] = numbers[origin.part]
                if ends[other] < move.call:  # its changes count up to its last copy
                    ends[other] = move.call
                    waiting.add(other)
        self.watches = list(map(self._watch, self.spots, ends))

    def _writes(self, spot: Spot, end: int) -> list[Move]:
        part, uses = spot.part, self._flow.uses(spot.whole)
        moves = (move for call in uses[: bisect_left(uses, end)] for move in self._flow.moves(call))
        return [move for move in moves if move.writes and move.may_touch(part)]

    def _origin(self, spot: Spot, move: Move) -> Spot | None:
        """Where a copy takes the element from. An upload may send what a download brought."""
        if not move.region or not move.covers(part := spot.part):
            return None
        position, source = position_in(move.region, part.start) or 0, move.source
        if move.kind == "upload":
            address = move.address + position
            source = self._flow.download_to(address, move.call, self._flow.process_of(part))
            position = address - source.address if source else 0
        if not source or not source.region:
            return None
        offset = source.region.address + source.region.offset_of(position) - source.part.start
        origin = Spot(source.part, offset, spot.size)
        return origin if source.covers(origin.part) else None

    def _watch(self, spot: Spot, end: int) -> Watch:
        writes = self._writes(spot, end)
        renewals = [move for move in writes if move.kind in ("made", "freed")]
        first = renewals[0].call if renewals and renewals[0].kind == "made" else 0
        end = renewals[-1].call + 1 if renewals and renewals[-1].kind == "freed" else end
        writers, renewers = (frozenset(move.call for move in some) for some in (writes, renewals))
        return Watch(spot.part.extent, writers, renewers, range(first, end))

    def first_write(self, spot: Spot) -> tuple[int, bool] | None:
        """The first call that may write it, and whether by its kernel."""
        part = spot.part
        for call in self._flow.uses_from(part, 0, 1):
            if any(move.writes and move.covers(part) for move in self._flow.moves(call)):
                return call, False
            if any(each.access != Access.READS for each in self._flow.operands_on(call, part)):
                return call, True
        return None
