"""Which commands feed a launch, and which it feeds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice

from offtrace.replay.tools.history.flow import Flow, Move, Part
from offtrace.tracer.model.effects import Access
from offtrace.tracer.trace.stacks import Site, plain_site

_MOST_EDGES = 4  # for each piece of memory
_MOST_STEPS = 64

# Whether a replay saw this launch change this memory. None if no replay has looked.
Changed = Callable[[int, Part], bool | None]
_Found = Iterator[tuple[int, str, bool]]  # a call, its kind, and whether that is certain


@dataclass(frozen=True)
class Edge:
    object: str
    call: int
    launch: int | None  # None for a transfer
    kernel: str | None
    function: str
    kind: str  # "launch", "upload", "download", "copy", "fill" or "host"
    certain: bool
    site: Site | None


@dataclass(frozen=True)
class Dataflow:
    """The fields are the keys of `history --launch N --json`."""

    call: int
    launch: int | None
    kernel: str | None
    fed_by: list[Edge]
    feeds: list[Edge]


def dataflow_of(flow: Flow, call: int, changed: Changed = lambda call, part: None) -> Dataflow:
    """It works for a transfer too."""
    walk, recorded = _Walk(flow, changed), flow.trace.call(call)
    parts = [flow.whole(operand.memory) for operand in flow.operands(call)]
    read = [part for part in parts if walk.reads(call, part)]
    written = [part for part in parts if walk.writes(call, part) is not False]
    for move in () if parts else flow.moves(call):
        read += [side.part for side in (move, move.source) if side and side.kind == "download"]
        written += [move.part] * (move.kind in ("upload", "copy", "fill", "host"))

    def edges(parts: list[Part], find: Callable[[int, Part], _Found]) -> list[Edge]:
        return [
            _edge(flow, part, *found)
            for part in dict.fromkeys(parts)
            for found in islice(find(call, part), _MOST_EDGES)
        ]

    fed_by, feeds = edges(read, walk.writers), edges(written, walk.readers)
    return Dataflow(call, recorded.launch, recorded.kernel, fed_by, feeds)


def _edge(flow: Flow, part: Part, call_id: int, kind: str, certain: bool) -> Edge:
    call = flow.trace.call(call_id)
    launch, kernel = (call.launch, call.kernel) if kind == "launch" else (None, None)
    site = plain_site(flow.trace.site(call))
    return Edge(part.name, call_id, launch, kernel, call.function, kind, certain, site)


class _Walk:
    def __init__(self, flow: Flow, changed: Changed) -> None:
        self._flow, self._changed = flow, changed
        self._call = cache(flow.trace.call)

    def reads(self, call_id: int, part: Part) -> bool:
        call = self._call(call_id)
        details = self._flow.details(call)
        return any(
            details.may_read(call, o.argument) for o in self._flow.operands_on(call_id, part)
        )

    def writes(self, call: int, part: Part) -> bool | None:
        access = max(each.access for each in self._flow.operands_on(call, part))
        if access == Access.WRITES:
            return True
        seen = self._changed(call, part)
        return False if seen is None and access == Access.READS else seen

    def _events(self, call: int, part: Part, step: int) -> Iterator[Move | int]:
        """The moves and launches that use it, beginning next to what this call is there for."""
        flow = self._flow
        for other in islice(flow.uses_from(part, call, step), _MOST_STEPS):
            sides = (side for move in flow.moves(other) for side in (move.source, move) if side)
            moves = [move for move in sides if move.may_touch(part)]
            first: list[Move | int] = [m for m in moves if m.kind in ("made", "upload")]
            last: list[Move | int] = [m for m in moves if m.kind not in ("made", "upload")]
            is_launch = bool(flow.operands_on(other, part))
            if other != call:
                yield from [*first, *[other] * is_launch, *last][::step]
            elif is_launch:
                yield from (last if step > 0 else first)[::step]

    def writers(self, call: int, part: Part, is_sure: bool = True) -> _Found:
        for event in self._events(call, part, -1):
            if isinstance(event, int):
                if (writes := self.writes(event, part)) is not False:
                    yield event, "launch", bool(writes) and is_sure
                    if writes:
                        return
            elif event.kind == "made":
                return
            elif event.writes and event.kind != "freed":
                yield event.call, event.kind, is_sure and bool(event.region)
                if event.covers(part):
                    yield from self._through_host(event)
                    return

    def _through_host(self, move: Move) -> _Found:
        """What an upload sends may be what an earlier launch gave the host."""
        flow = self._flow
        process = flow.process_of(move.part)
        if move.kind == "upload" and (back := flow.download_to(move.address, move.call, process)):
            is_launch = flow.operands_on(back.call, back.part)
            if is_launch and self.writes(back.call, back.part) is not False:
                yield back.call, "launch", False
            else:
                yield from self.writers(back.call, back.part, is_sure=False)

    def readers(self, call: int, part: Part) -> _Found:
        is_sure = not self._flow.operands_on(call, part) or bool(self.writes(call, part))
        on_host: set[int] = set()
        for event in self._events(call, part, 1):
            if isinstance(event, int):
                if self.reads(event, part):
                    yield event, "launch", is_sure
                if (writes := self.writes(event, part)) is not False:
                    if writes:
                        return
                    is_sure = False
            elif event.kind == "download":
                is_copy = any(move.source is event for move in self._flow.moves(event.call))
                on_host.add(event.address)
                yield event.call, "copy" if is_copy else "download", is_sure
            elif event.kind in ("made", "freed") or event.covers(part):
                if not on_host or (event.region and event.address not in on_host):
                    return
                is_sure = False  # the host may send back what it got
