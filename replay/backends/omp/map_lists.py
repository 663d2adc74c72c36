"""Rebuilds a call's list of maps with live addresses."""

import ctypes
import struct
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from offtrace.replay.backends.omp.lowering import is_left_undefined, pointers_of
from offtrace.replay.backends.omp.state import State
from offtrace.tracer.analysis.omp.items import Item
from offtrace.tracer.api.omp.constants import Effect, MapType
from offtrace.tracer.trace.call import Call

_Mapper = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * 6)

Row = tuple[int, int, int, int]  # base, begin, size and type


def live_row(s: State, item: Item) -> Row:
    """A new block that gets no data is sent the poison that stands in host memory for it."""
    stays = item.effects == Effect.FOUND and s.overlapped is None
    base, begin = pointers_of(item, s.memory, is_touched=not stays)
    return base, begin, item.size, item.type | MapType.TO * is_left_undefined(item)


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
    """The arrays of one call. Mappers are host code, so a callback pushes what they pushed."""

    def __init__(
        self,
        s: State,
        items: Sequence[Item],
        runs: Sequence[Sequence[Item]],
        retype: Callable[[int], int] = lambda type_: type_,
    ) -> None:
        def row(item: Item) -> Row:
            base, begin, size, type_ = live_row(s, item)
            return base, begin, size, retype(type_)

        columns = list(zip(*map(row, items), strict=True)) or [()] * 4
        self.bases, self.begins, self.sizes, self.types = map(words, columns)
        self.mappers = None
        if runs:
            waiting = deque([*map(row, run)] for run in runs)
            push = s.runtime["__tgt_push_mapper_component"]

            def mapper(handle: int, *_: int) -> None:
                for pushed in waiting.popleft():
                    push(handle, *pushed, None)

            self._mapper = _Mapper(mapper)
            address = ctypes.cast(self._mapper, ctypes.c_void_p).value or 0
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


def issue_data_call(
    s: State, kind: str, live_device: int, lists: Lists, location: bytes | None = None
) -> None:
    """Every other form of these calls comes down to this one."""
    args = {"Loc": location, "DeviceId": live_device, **lists.as_args()}
    s.runtime.call(f"__tgt_target_data_{kind}_mapper", args)
