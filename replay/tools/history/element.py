"""The history of one element: the commands that changed it, and those that made what was copied."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from offtrace.replay.backends.replaying import run_probes
from offtrace.replay.engine.heartbeat import CURRENT_CALL
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.runner import default_watchdog
from offtrace.replay.engine.settings import POISON, SECOND_POISON
from offtrace.replay.tools.arguments import Progress
from offtrace.replay.tools.history.caveats import Caveats
from offtrace.replay.tools.history.element_probe import ElementProbe, Observed, Reached, Watch
from offtrace.replay.tools.history.flow import Flow, Move, Part, position_in
from offtrace.replay.tools.history.shapes import image_layout, place_of
from offtrace.tracer.analysis.details import Layout
from offtrace.tracer.model.effects import Access
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.stacks import Site, plain_site

_MOST_WATCHES = 64
_SMALL_BYTES = 2  # a value of this size may well equal the poison

Value = int | float | list[int | float]  # a list has a pixel's channels


@dataclass(frozen=True)
class Change:
    call: int
    launch: int | None  # None unless a kernel made it
    kernel: str | None
    value: Value
    before: Value | None  # None if nobody had written it
    kind: str  # "launch", "upload", "copy", "fill", "host" or "initial"
    function: str
    object: str  # another one, if its value was copied later
    element: int
    pixel: tuple[int, ...] | None  # its x and y, if the object has rows
    source: str | None  # the object that the value came from
    site: Site | None


@dataclass
class History:
    """The fields are the keys of `history --json`."""

    object: str
    element: int
    pixel: tuple[int, ...] | None
    dtype: str
    changes: list[Change] = field(default_factory=list)  # oldest first
    gaps: list[str] = field(default_factory=list)  # why changes may be missing or wrong
    notes: list[str] = field(default_factory=list)

    @property
    def status(self) -> Literal["complete", "incomplete"]:
        return "incomplete" if self.gaps else "complete"

    def to_plain(self) -> dict[str, Any]:
        """JSON has no NaN and no infinity, so those become strings."""

        def plain(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: plain(each) for key, each in value.items()}
            if isinstance(value, list | tuple):
                return list(map(plain, value))
            return str(value) if isinstance(value, float) and not math.isfinite(value) else value

        return {"status": self.status, **plain(asdict(self))}


class Spot(NamedTuple):
    """One element or pixel, within the object that it is counted in."""

    whole: Part
    offset: int
    size: int

    @property
    def part(self) -> Part:
        return replace(self.whole, start=self.whole.start + self.offset, size=self.size)


class Sightings(NamedTuple):
    """What one replay saw."""

    observed: list[Observed]
    poison: int
    caveats: Caveats
    failure: str | None


class Tracking:
    """Plans the replays and reads their results. Only `observe` is slow, and it needs no `Flow`."""

    def __init__(self, flow: Flow, spots: Sequence[Spot], layout: Layout) -> None:
        """The spots are one element, in each of the objects that have the name asked for."""
        self._flow, self._asked = flow, len(spots)
        self._layout, self._dtype = layout, layout.dtype
        self._spots = list(spots)
        self._origins: dict[tuple[int, int], int] = {}  # by spot and call: the spot that it reads
        self._is_cut = False
        ends = [flow.calls] * len(spots)
        waiting = list(range(len(spots)))
        while waiting:
            number = waiting.pop()
            for move in self._moves(number, ends[number]):
                if not (origin := self._origin(self._spots[number], move)):
                    continue
                known = [each.part for each in self._spots]
                if origin.part not in known:
                    if len(known) == _MOST_WATCHES:
                        self._is_cut = True
                        continue
                    self._spots.append(origin)
                    ends.append(0)
                other = known.index(origin.part) if origin.part in known else len(known)
                self._origins[number, move.call] = other
                if ends[other] < move.call:
                    ends[other] = move.call
                    waiting += [other] * (other not in waiting)
        self._watches = [self._watch(number, end) for number, end in enumerate(ends)]
        self._processes = [flow.process_of(spot.whole) for spot in self._spots]
        self._firsts = [self._first_write(spot) for spot in self._spots]

    def _moves(self, number: int, end: int) -> list[Move]:
        flow, part = self._flow, self._spots[number].part
        uses = flow.uses(part)
        moves = (move for call in uses[: bisect_left(uses, end)] for move in flow.moves(call))
        return [move for move in moves if move.writes and move.may_touch(part)]

    def _origin(self, spot: Spot, move: Move) -> Spot | None:
        """Where a copy takes the element from. An upload may send what a download brought."""
        if not move.region or not move.covers(spot.part):
            return None
        position, source = position_in(move.region, spot.part.start) or 0, move.source
        if move.kind == "upload":
            address = move.address + position
            source = self._flow.download_to(address, move.call, self._flow.process_of(spot.whole))
            position = address - source.address if source else 0
        if not source or not source.region:
            return None
        offset = source.region.address + source.region.offset_of(position) - source.part.start
        origin = Spot(source.part, offset, spot.size)
        return origin if source.covers(origin.part) else None

    def _watch(self, number: int, end: int) -> Watch:
        part, moves = self._spots[number].part, self._moves(number, end)
        renewals = [move for move in moves if move.kind in ("made", "freed")]
        first = renewals[0].call if renewals and renewals[0].kind == "made" else 0
        end = renewals[-1].call + 1 if renewals and renewals[-1].kind == "freed" else end
        calls = (frozenset(move.call for move in some) for some in (moves, renewals))
        return Watch(part.extent, next(calls), next(calls), range(first, end))

    def _first_write(self, spot: Spot) -> tuple[int, bool] | None:
        """The first call that may write it, and whether by its kernel."""
        for call in self._flow.uses(spot.part):
            if any(move.writes and move.covers(spot.part) for move in self._flow.moves(call)):
                return call, False
            if any(o.access != Access.READS for o in self._flow.operands_on(call, spot.part)):
                return call, True
        return None

    def observe(self, path: Path, options: Options, on_progress: Progress) -> Sightings:
        """Opens the trace anew, so that it can run in a thread. `on_progress` may raise to stop."""
        with Trace(path) as trace:
            seen = self._replay(trace, options, POISON, on_progress)
            if self._spots[0].size <= _SMALL_BYTES and self._may_hide_a_write(seen):
                again = self._replay(trace, options, POISON ^ 0xFF, on_progress)
                return again if len(again.observed) > len(seen.observed) else seen
        return seen

    def _may_hide_a_write(self, seen: Sightings) -> bool:
        """A command that stores the poison's own value changes nothing."""
        written = {(each.watch, (each.call, each.when == "after")) for each in seen.observed}
        return any(first and (n, first) not in written for n, first in enumerate(self._firsts))

    def _replay(
        self, trace: Trace, options: Options, poison: int, on_progress: Progress
    ) -> Sightings:
        observed, caveats, failure = list[Observed](), Caveats(), None
        limits, numbers = default_watchdog(trace, options.timeout), list[int]()
        reached: list[Reached] = []

        def receive(message: object) -> None:
            if isinstance(message, Observed):
                observed.append(message._replace(watch=numbers[message.watch]))
            reached.extend([message] if isinstance(message, Reached) else ())
            caveats.hear(message)

        def watchdog(call: int, lasted: float, idle: float) -> str | None:
            on_progress(call)
            return limits(call, lasted, idle)

        for process in dict.fromkeys(self._processes):
            numbers[:] = (n for n, each in enumerate(self._processes) if each == process)
            probe = ElementProbe([self._watches[number] for number in numbers])
            probed = replace(
                options, probes=(*options.probes, probe), poisons=(poison, SECOND_POISON)
            )
            reached.clear()
            ending = run_probes(trace, process, probed, receive, watchdog)
            if not reached:
                why = ending.breakdown or f"stopped ({caveats.last_reason})"
                where = f"in call {ending.heartbeat[CURRENT_CALL]}"
                failure = f"the replay {why} {where}, so later changes are missing"
        return Sightings(observed, poison, caveats, failure)

    def concluded(self, seen: Sightings) -> History:
        asked = self._spots[0]
        history = History(asked.whole.name, *self._place(asked), self._dtype)
        events = list(self._events(seen))
        # Going back in time, a copy makes the earlier changes of its source count too.
        wanted, sources, kept = set(range(self._asked)), dict[int, str](), list[int]()
        for at in reversed(range(len(events))):
            each, kind = events[at]
            if each.watch not in wanted:
                continue
            kept.append(at)
            if (origin := self._origins.get((each.watch, each.call))) is None or kind == "launch":
                continue
            last = next((e for e, _ in reversed(events[:at]) if e.watch == origin), None)
            if kind == "copy" or (last and last.data == each.data and origin != each.watch):
                wanted.add(origin)
                sources[at] = self._spots[origin].whole.name
        history.changes = [self._change(*events[at], sources.get(at)) for at in reversed(kept)]
        last_call = max(watch.calls.stop for watch in self._watches)
        history.gaps = [text for text in (seen.caveats.gap(last_call), seen.failure) if text]
        if self._flow.trace.truncated:
            history.gaps.append("the trace is truncated, so later changes may be missing")
        if not seen.observed and not history.gaps:
            history.gaps.append(f"{asked.whole.name} was never on the device in the replay")
        history.notes += filter(None, [seen.caveats.departure])
        if self._is_cut:
            history.notes.append(f"copies were followed to {_MOST_WATCHES} places, and no further")
        history.notes += [
            f"where call {change.call} copied it from is not known"
            for change in history.changes
            if change.kind == "copy" and not change.source
        ]
        return history

    def _events(self, seen: Sightings) -> Iterator[tuple[Observed, str]]:
        """The changes, each with its kind."""
        unwritten: set[int] = set()
        for each in seen.observed:
            if not self._flow.exists(self._spots[each.watch].whole.memory, each.call):
                continue  # other memory has its address for now
            if kind := self._kind(each, seen.poison):
                yield each._replace(before=None) if each.watch in unwritten else each, kind
            unwritten.discard(each.watch)
            if not kind and set(each.data) == {seen.poison}:
                unwritten.add(each.watch)

    def _kind(self, seen: Observed, poison: int) -> str | None:
        """None for what was merely there when the memory was first looked at."""
        if seen.when == "after":
            return "launch"
        part = self._spots[seen.watch].part
        moves = [m for m in self._flow.moves(seen.call) if m.writes and m.may_touch(part)]
        transfers = [m for m in moves if m.kind in ("upload", "copy", "fill")]
        if seen.before is not None:
            return transfers[-1].kind if transfers else "host"
        is_poison = set(seen.data) == {poison}
        if covering := [m for m in transfers if m.covers(part) or not (m.region or is_poison)]:
            return covering[-1].kind
        return "initial" if not is_poison and any(m.kind == "made" for m in moves) else None

    def _change(self, seen: Observed, kind: str, source: str | None) -> Change:
        call, spot = self._flow.trace.call(seen.call), self._spots[seen.watch]
        launch, kernel = (call.launch, call.kernel) if kind == "launch" else (None, None)
        before = None if seen.before is None else value_of(seen.before, self._dtype)
        return Change(
            call.id, launch, kernel, value_of(seen.data, self._dtype), before, kind, call.function,
            spot.whole.name, *self._place(spot), source, plain_site(self._flow.trace.site(call)),
        )  # fmt: skip

    def _place(self, spot: Spot) -> tuple[int, tuple[int, ...] | None]:
        """A buffer that is as large as the one asked about is taken to have the same rows."""
        element, layout = spot.offset // np.dtype(self._dtype).itemsize, self._layout
        if image := self._flow.images.get(spot.whole.memory.key):
            at = spot.offset // np.dtype(image.dtype).itemsize
            return element, place_of(image_layout(image), at)
        has_rows = layout.width and spot.whole.size == self._spots[0].whole.size
        return element, place_of(layout, element) if has_rows else None


def value_of(data: bytes, dtype: str) -> Value:
    """A float has the fewest digits that tell it from its neighbours."""
    numbers = [
        float(str(each)) if "float" in dtype else int(each) for each in np.frombuffer(data, dtype)
    ]
    return numbers[0] if len(numbers) == 1 else numbers
