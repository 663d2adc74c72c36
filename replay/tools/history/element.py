"""The history of one element: the commands that changed it, and those that made what was copied."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from offtrace.replay.backends.replaying import run_probes
from offtrace.replay.engine.heartbeat import CURRENT_CALL
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.runner import default_watchdog
from offtrace.replay.engine.settings import POISON, SECOND_POISON
from offtrace.replay.tools.arguments import Progress
from offtrace.replay.tools.history.caveats import Caveats
from offtrace.replay.tools.history.element_probe import ElementProbe, Observed, Reached
from offtrace.replay.tools.history.flow import Flow
from offtrace.replay.tools.history.shapes import image_layout, place_of
from offtrace.replay.tools.history.watch_plan import MOST_SPOTS, Spot, WatchPlan
from offtrace.tracer.analysis.details import Layout
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.stacks import Site, plain_site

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


class Tracking:
    """It opens the trace anew and only reads the `Flow`, so that it can run in a thread."""

    def __init__(self, flow: Flow, asked: Sequence[Spot], layout: Layout) -> None:
        self._flow, self._asked, self._layout = flow, asked, layout
        self.spots: list[Spot] = []  # of each change, once it has run

    def run(self, options: Options, on_progress: Progress) -> History:
        """`on_progress` may raise, to stop it."""
        plan = WatchPlan(self._flow, self._asked)
        with Trace(self._flow.trace.path) as trace:
            seen = _Sightings(self._flow, plan, POISON).replay(trace, options, on_progress)
            if self._asked[0].size <= _SMALL_BYTES and seen.may_hide_a_write():
                again = _Sightings(self._flow, plan, POISON ^ 0xFF)
                again.replay(trace, options, on_progress)
                seen = again if len(again.observed) > len(seen.observed) else seen
            return self._history(trace, plan, seen)

    def _history(self, trace: Trace, plan: WatchPlan, seen: "_Sightings") -> History:
        asked = self._asked[0]
        history = History(asked.whole.name, *self._place(asked), self._layout.dtype)
        # Going back in time, a copy makes the earlier changes of its source count too.
        wanted = set(range(len(self._asked)))
        for event in reversed(list(seen.events())):
            if event.seen.watch in wanted:
                wanted.update(() if event.origin is None else [event.origin])
                source = None if event.origin is None else plan.spots[event.origin].whole.name
                self.spots.append(spot := plan.spots[event.seen.watch])
                history.changes.append(self._change(trace, event, spot, source))
        history.changes.reverse()
        self.spots.reverse()
        last_call = max(watch.calls.stop for watch in plan.watches)
        history.gaps += filter(None, (seen.caveats.gap(last_call), seen.failure))
        if trace.truncated:
            history.gaps.append("the trace is truncated, so later changes may be missing")
        if not seen.observed and not history.gaps:
            history.gaps.append(f"{asked.whole.name} was never on the device in the replay")
        history.notes += filter(None, [seen.caveats.departure])
        if plan.is_cut:
            history.notes.append(f"copies were followed to {MOST_SPOTS} places, and no further")
        if lost := [
            each.call for each in history.changes if each.kind == "copy" and not each.source
        ]:
            history.notes.append(f"where call {lost[0]} copied it from is not known")
        return history

    def _change(self, trace: Trace, event: "_Event", spot: Spot, source: str | None) -> Change:
        (_, call_id, _, data, old), kind, dtype = event.seen, event.kind, self._layout.dtype
        call, before = trace.call(call_id), None if old is None else _value_of(old, dtype)
        launch, kernel = (call.launch, call.kernel) if kind == "launch" else (None, None)
        return Change(
            call.id, launch, kernel, _value_of(data, dtype), before, kind, call.function,
            spot.whole.name, *self._place(spot), source, plain_site(trace.site(call)),
        )  # fmt: skip

    def _place(self, spot: Spot) -> tuple[int, tuple[int, ...] | None]:
        """A buffer that is as large as the one asked about is taken to have the same rows."""
        layout = self._layout
        element = spot.offset // np.dtype(layout.dtype).itemsize
        if image := self._flow.images.get(spot.whole.memory.key):
            at = spot.offset // np.dtype(image.dtype).itemsize
            return element, place_of(image_layout(image), at)
        has_rows = layout.width and spot.whole.size == self._asked[0].whole.size
        return element, place_of(layout, element) if has_rows else None


class _Event(NamedTuple):
    seen: Observed
    kind: str
    origin: int | None  # the spot that the value came from


class _Sightings:
    """What one replay saw."""

    def __init__(self, flow: Flow, plan: WatchPlan, poison: int) -> None:
        self._flow, self._plan, self._poison = flow, plan, poison
        self.observed: list[Observed] = []
        self.caveats = Caveats()
        self.failure: str | None = None

    def replay(self, trace: Trace, options: Options, on_progress: Progress) -> Self:
        processes = [self._flow.process_of(spot.whole) for spot in self._plan.spots]
        options = replace(options, poisons=(self._poison, SECOND_POISON))
        for process in dict.fromkeys(processes):
            numbers = [number for number, each in enumerate(processes) if each == process]
            self._replay_process(trace, process, numbers, options, on_progress)
        return self

    def _replay_process(
        self, trace: Trace, process: int, numbers: list[int], options: Options, advance: Progress
    ) -> None:
        limits, has_reached = default_watchdog(trace, options.timeout), False

        def receive(message: object) -> None:
            nonlocal has_reached
            if isinstance(message, Observed):
                self.observed.append(message._replace(watch=numbers[message.watch]))
            has_reached |= isinstance(message, Reached)
            self.caveats.hear(message)

        def watchdog(call: int, lasted: float, idle: float) -> str | None:
            advance(call)
            return limits(call, lasted, idle)

        probes = *options.probes, ElementProbe([self._plan.watches[each] for each in numbers])
        ending = run_probes(trace, process, replace(options, probes=probes), receive, watchdog)
        if not has_reached:
            why = ending.breakdown or f"stopped ({self.caveats.last_reason})"
            where = f"in call {ending.heartbeat[CURRENT_CALL]}"
            self.failure = f"the replay {why} {where}, so later changes are missing"

    def may_hide_a_write(self) -> bool:
        """A command that stores the poison's own value changes nothing."""
        written = {(each.watch, (each.call, each.when == "after")) for each in self.observed}
        firsts = enumerate(map(self._plan.first_write, self._plan.spots))
        return any(first and (number, first) not in written for number, first in firsts)

    def events(self) -> Iterator[_Event]:
        """The changes, oldest first."""
        values: dict[int, bytes | None] = {}  # by spot; None while nobody has written it
        for each in self.observed:
            if not self._flow.exists(self._plan.spots[each.watch].whole.memory, each.call):
                continue  # other memory has its address for now
            if kind := self._kind(each):
                origin = self._plan.origins.get((each.watch, each.call))
                is_sent_back = (
                    origin not in (None, each.watch) and values.get(origin or 0) == each.data
                )
                is_copied = kind == "copy" or (kind == "upload" and is_sent_back)
                before = None if values.get(each.watch) is None else each.before
                yield _Event(each._replace(before=before), kind, origin if is_copied else None)
            values[each.watch] = each.data if kind or set(each.data) != {self._poison} else None

    def _kind(self, seen: Observed) -> str | None:
        """None for what was merely there when the memory was first looked at."""
        if seen.when == "after":
            return "launch"
        part = self._plan.spots[seen.watch].part
        moves = [m for m in self._flow.moves(seen.call) if m.writes and m.may_touch(part)]
        transfers = [m for m in moves if m.kind in ("upload", "copy", "fill")]
        if seen.before is not None:
            return transfers[-1].kind if transfers else "host"
        is_poison = set(seen.data) == {self._poison}
        if covering := [m for m in transfers if m.covers(part) or not (m.region or is_poison)]:
            return covering[-1].kind
        return "initial" if not is_poison and any(m.kind == "made" for m in moves) else None


def _value_of(data: bytes, dtype: str) -> Value:
    """A float has the fewest digits that tell it from its neighbours."""
    numbers = [
        float(str(each)) if "float" in dtype else int(each) for each in np.frombuffer(data, dtype)
    ]
    return numbers[0] if len(numbers) == 1 else numbers
