"""Gives any device memory before and after any call, from a replay that is kept running."""

import contextlib
import itertools
import queue
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

from offtrace.replay.engine.job import Options
from offtrace.replay.engine.launch import Extent
from offtrace.replay.engine.runner import require_data
from offtrace.replay.tools.history.caveats import Caveats
from offtrace.replay.tools.history.checkpoint_probe import NEIGHBOUR_BYTES, Captured, Order, Passed
from offtrace.replay.tools.history.checkpoints import Checkpoints, Snapshot
from offtrace.replay.tools.history.flow import Flow, Part
from offtrace.replay.tools.history.kept_replay import Ended, KeptReplay
from offtrace.tracer.errors import OfftraceError

_BEHIND, _AHEAD = 16, 16  # launches around a wanted call that are captured with it
_MOST_TRANSFERS = 128  # among those

_Found = TypeVar("_Found")


class _Wish(NamedTuple):
    call: int
    part: Part | None


class Inspector:
    """`operands` and `snapshot` never block: they give None while the replay is on its way.

    Only the latest wish is worked on. They raise OfftraceError if it cannot be met.
    """

    def __init__(self, flow: Flow, options: Options) -> None:
        require_data(flow.trace)
        self.flow, self._options = flow, options
        self.checkpoints, self.caveats = Checkpoints(flow), Caveats()
        self._replay: KeptReplay | None = None
        self._retired: list[KeptReplay] = []
        self._process_of = lru_cache(1)(lambda call: flow.trace.call(call).process)
        self._serials = itertools.count()
        self._wish: _Wish | None = None
        self._order = self._passed = -1  # serials
        self._reached = -1  # the last call that this replay has captured
        self._ending: str | None = None
        self._failure: Exception | None = None  # for which no other replay would do better
        self._asked: dict[tuple[int, Extent], Part] = {}  # by call and extent
        self._refusals: dict[int, str] = {}  # by call

    def operands(self, call: int) -> list[Snapshot] | None:
        """All the memory that a launch can reach."""
        return self._get(_Wish(call, None), lambda: self.checkpoints.operands(call))

    def snapshot(self, call: int, part: Part) -> Snapshot | None:
        return self._get(_Wish(call, part), lambda: self.checkpoints.find(call, part))

    def waited(self, ask: Callable[[], _Found | None]) -> _Found:
        """Blocks until `ask`, which calls one of the two above, has an answer."""
        while (found := ask()) is None:
            if self._replay:
                with contextlib.suppress(queue.Empty):
                    self._hear(self._replay.messages.get(timeout=1))
        return found

    @property
    def position(self) -> int:
        """The call that the replay has got to."""
        return max(self._replay.position if self._replay else 0, 0)

    def close(self) -> None:
        self._retire()
        while self._retired:
            self._retired.pop().close()

    def _get(self, wish: _Wish, look: Callable[[], _Found | None]) -> _Found | None:
        self.checkpoints.focus = wish.call
        self.catch_up()
        found, replay = look(), self._replay
        process = self._process_of(wish.call)
        is_running = replay and replay.process == process and self._ending is None
        if found is not None:
            if replay and is_running and (not self._wish or self._wish.call != wish.call):
                # So that the next steps are ready.
                replay.give(self._new_order(wish))
            return found
        if self._failure:
            raise self._failure
        if refusal := self._refusals.get(wish.call):
            raise OfftraceError(refusal)
        if wish == self._wish and replay:
            if is_running and self._passed != self._order:
                return None
            if replay.first_order == self._order or (self._ending and self._reached < wish.call):
                why = self._ending or self.caveats.last_reason or "the replay does not run it"
                raise OfftraceError(why)
        elif replay and is_running and max(self._reached, replay.position) < wish.call:
            replay.give(self._new_order(wish))
            return None
        self._retire()
        self._ending, self._reached = None, -1
        self._replay = KeptReplay(
            self.flow.trace.path, process, self._options, self._new_order(wish)
        )
        return None

    def _retire(self) -> None:
        for done in [each for each in self._retired if not each.is_alive]:
            self._retired.remove(done)
            done.close()
        if self._replay:
            self._replay.stop()
            self._retired.append(self._replay)
        self._replay = None

    def _new_order(self, wish: _Wish) -> Order:
        flow, (call, pinned) = self.flow, wish
        launches, at = flow.launches, bisect_left(flow.launches, call)
        first = launches[at - _BEHIND] if at >= _BEHIND else 0
        window = range(first, launches[at + _AHEAD] if at + _AHEAD < len(launches) else flow.calls)
        parts: dict[int, list[Part]] = {}
        for moves in itertools.islice(flow.moves_in(window), _MOST_TRANSFERS):
            written = {move.part for move in moves if move.kind in ("upload", "copy", "fill")}
            if written and sum(part.size for part in written) <= NEIGHBOUR_BYTES:
                parts[moves[0].call] = list(written)
        if pinned:
            near = launches[max(at - _BEHIND, 0) : at + _AHEAD] if self._is_elusive(pinned) else ()
            for each in {call, *near}:
                parts.setdefault(each, []).append(pinned)
        self._wish, self._order = wish, next(self._serials)
        extents = {each: self._extents(each, some) for each, some in parts.items()}
        return Order(self._order, call, window, extents)

    def _is_elusive(self, part: Part) -> bool:
        """Whether its contents at one launch may not follow from those at another."""
        memory = part.memory
        is_irregular = memory.hidden_uses or memory.storage in self.flow.aliased
        return part.size <= NEIGHBOUR_BYTES and (is_irregular or part.size < memory.size)

    def _extents(self, call: int, parts: Sequence[Part]) -> list[Extent]:
        asked = {part.extent: part for part in parts if self.flow.exists(part.memory, call)}
        self._asked.update(((call, extent), part) for extent, part in asked.items())
        return list(asked)

    def catch_up(self) -> None:
        """Takes in what the worker has sent."""
        while self._replay and not self._replay.messages.empty():
            self._hear(self._replay.messages.get())

    def _hear(self, message: object) -> None:
        match message:
            case Captured(call, why_missing=why) if why:
                self._refusals[call] = why
            case Captured(call):
                asked = {extent: self._asked[call, extent] for extent in message.extents}
                self.checkpoints.add(message, asked)
                self._reached = max(self._reached, call)
            case Passed(serial):
                self._passed = serial
            case Ended():
                self._ending = str(message)
            case Exception():
                self._retire()
                self._failure = message
            case _:
                self.caveats.hear(message)
