"""Rebuilds a call's list of maps with live addresses."""

import ctypes
import struct
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from offtrace.replay.backends.omp.state import State
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.analysis.omp.items import Item
from offtrace.tracer.api.omp.constants import Effect, MapType
from offtrace.tracer.trace.call import Call

_WORD, DIMENSION_BYTES = 8, 24
_Mapper = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * 6)

Row = tuple[int, int, int, int]  # base, begin, size and type


def with_components(items: Sequence[Item]) -> Iterator[tuple[Item, Item]]:
    """Every map, after the item that it comes from."""
    for item in items:
        yield item, item
        yield from ((item, component) for run in item.runs for component in run)


def is_left_undefined(item: Item) -> bool:
    return item.effects & (Effect.ALLOCATED | Effect.SENT) == Effect.ALLOCATED


def names_pointer(item: Item) -> bool:
    """Its base is the address of a pointer, and `begin` lies in what that points to."""
    return bool(item.type & (MapType.ATTACH | MapType.PTR_AND_OBJ))


def live_row(s: State, item: Item) -> Row:
    """New blocks that get no data get the poison that stands in host memory for them."""
    on_host, type_ = s.memory.on_host, item.type | MapType.TO * is_left_undefined(item)
    if item.is_value:
        return s.memory.value(item.base), s.memory.value(item.begin), item.size, type_
    if item.type & MapType.NON_CONTIG:
        return (
            on_host(item.base),
            on_host(item.begin, item.size * DIMENSION_BYTES),
            item.size,
            type_,
        )
    if not (item.size or item.effects) and (known := s.memory.value(item.begin)) != item.begin:
        return item.base + known - item.begin, known, 0, type_  # a device address, passed on as is
    stays = item.effects == Effect.FOUND and s.overlapped is None
    untouched = stays or item.type & (MapType.ATTACH | MapType.LITERAL)
    begin = on_host(item.begin, 0 if untouched else max(item.size, 0))
    base = on_host(item.base, _WORD) if names_pointer(item) else item.base + begin - item.begin
    return base, begin, item.size, type_


def words(values: Sequence[int]) -> "ctypes.Array[ctypes.c_uint64]":
    return (ctypes.c_uint64 * len(values))(*values)


def location_of(call: Call) -> bytes | None:
    """Lets the runtime's own error messages name the line."""
    text = (call.args.get("Loc") or [None])[-1]
    return _location(text)[0] if text else None


@cache
def _location(text: str) -> tuple[bytes, object]:
    kept = ctypes.create_string_buffer(text.encode(errors="surrogateescape"))
    return struct.pack("4iQ", 0, 2, 0, len(kept) - 1, ctypes.addressof(kept)), kept


class Lists:
    """The arrays of one call. Mappers are host code, so a stand-in pushes what they pushed."""

    def __init__(
        self,
        s: State,
        items: Sequence[Item],
        runs: Sequence[Sequence[Item]],
        retype: Callable[[int], int] = lambda type_: type_,
    ) -> None:
        def row(item: Item) -> Row:
            *place, type_ = live_row(s, item)
            return place[0], place[1], place[2], retype(type_)

        if any(item.has_mapper for item in items) and not runs:
            raise UnreplayableError("it never returned, so the maps of its mapper are not known")
        columns = list(zip(*map(row, items), strict=True)) or [()] * 4
        self.bases, self.begins, self.sizes, self.types = map(words, columns)
        self.mappers = None
        if runs:
            waiting = deque([*map(row, run)] for run in runs)
            push = s.runtime["__tgt_push_mapper_component"]

            def stand_in(handle: int, *_: int) -> None:
                for pushed in waiting.popleft():
                    push(handle, *pushed, None)

            self._stand_in = _Mapper(stand_in)
            address = ctypes.cast(self._stand_in, ctypes.c_void_p).value or 0
            self.mappers = words([address * item.has_mapper for item in items])

    def as_args(self) -> dict[str, Any]:
        return {
            "ArgNum": len(self.bases),
            "ArgsBase": self.bases,
            "Args": self.begins,
            "ArgSizes": self.sizes,
            "ArgTypes": self.types,
            "ArgNames": None,
            "ArgMappers": self.mappers,
        }


def entering_runs(items: Sequence[Item]) -> list[list[Item]]:
    return [run for item in items for run in item.runs[:1]]


def leaving_runs(items: Sequence[Item]) -> list[list[Item]]:
    """The runtime unmaps from the last item to the first."""
    return [run for item in reversed(items) for run in item.runs[-1:]]
