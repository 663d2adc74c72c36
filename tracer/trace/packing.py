"""msgpack, with care for text that is not UTF-8 and for input that is not well formed."""

from collections.abc import Callable
from typing import Any

import msgpack

from offtrace.tracer.trace import limits

ExtensionHook = Callable[[int, bytes], Any]

MALFORMED = "is not well-formed msgpack"
_ERRORS = ValueError, TypeError, OverflowError, msgpack.UnpackException


class MalformedError(Exception):
    """Contents that break the format. Its message follows "the frame at byte N"."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise MalformedError(fault)


def pack(value: Any) -> bytes:
    """Text from a program need not be UTF-8, so stray bytes pass through both ways."""
    return msgpack.packb(value, unicode_errors="surrogateescape") or b""


def unpack(packed: bytes) -> Any:
    require(has_few_enough_values(packed), f"has more than {limits.VALUES:,} values")
    return unpack_all(packed, 1)[0]


def unpack_all(
    packed: bytes, count: int | None = None, hook: ExtensionHook = msgpack.ExtType
) -> list[Any]:
    """Unpacks consecutive values. Knowing their count makes it faster."""
    try:
        if count is None:
            count, skipper = 0, _skipper(packed)
            while skipper.tell() < len(packed):
                skipper.skip()
                count += 1
        # Unpacking allocates the lengths that lists claim, so verify them first.
        _skipper(_as_list(packed, count)).skip()
    except _ERRORS:
        raise MalformedError(MALFORMED) from None
    return unpack_whole(packed, count, hook)


def unpack_whole(packed: bytes | memoryview, count: int, hook: ExtensionHook) -> list[Any]:
    """For values whose lists are known to be as long as they claim."""
    try:
        values: list[Any] = msgpack.unpackb(
            _as_list(packed, count),
            ext_hook=hook,
            unicode_errors="surrogateescape",
            strict_map_key=False,
        )
    except _ERRORS:
        raise MalformedError(MALFORMED) from None
    return values


def _as_list(packed: bytes | memoryview, count: int) -> bytes:
    return b"\xdd" + count.to_bytes(4) + packed


def _skipper(packed: bytes) -> msgpack.Unpacker:
    unpacker = msgpack.Unpacker(max_buffer_size=len(packed) or 1, read_size=len(packed) or 1)
    unpacker.feed(packed)
    return unpacker


def has_few_enough_values(packed: bytes) -> bool:
    """One byte can unpack to a 64-byte list, so count the values before building any."""
    if len(packed) <= limits.VALUES:
        return True
    skipper, count, owed = _skipper(packed), 0, 0
    try:
        while (at := skipper.tell()) < len(packed) and count + owed <= limits.VALUES:
            count, owed = count + 1, max(0, owed - 1)
            if packed[at] >> 4 == 0x9 or packed[at] in b"\xdc\xdd":
                owed += skipper.read_array_header()
            elif packed[at] >> 4 == 0x8 or packed[at] in b"\xde\xdf":
                owed += 2 * skipper.read_map_header()
            else:
                skipper.skip()
    except (ValueError, msgpack.UnpackException):
        raise MalformedError(MALFORMED) from None
    return count + owed <= limits.VALUES
