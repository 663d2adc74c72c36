"""msgpack, with care for text that is not UTF-8 and for input that is not well formed."""

import math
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
    require(_count_values(packed, most=1), MALFORMED)
    return _unpacked(packed, msgpack.ExtType)


def unpack_all(packed: bytes, hook: ExtensionHook = msgpack.ExtType) -> list[Any]:
    """Unpacks consecutive values."""
    return unpack_whole(packed, _count_values(packed), hook)


def unpack_whole(packed: bytes | memoryview, count: int, hook: ExtensionHook) -> list[Any]:
    """For values whose lists are known to be as long as they claim."""
    values: list[Any] = _unpacked(b"\xdd" + count.to_bytes(4) + packed, hook)
    return values


def _unpacked(packed: bytes, hook: ExtensionHook) -> Any:
    try:
        return msgpack.unpackb(
            packed, ext_hook=hook, unicode_errors="surrogateescape", strict_map_key=False
        )
    except _ERRORS:
        raise MalformedError(MALFORMED) from None


def _count_values(packed: bytes, most: float = math.inf) -> int:
    """It also verifies the lengths that lists claim, which unpacking would allocate."""
    count, skipper = 0, _skipper(packed)
    try:
        while count < most and skipper.tell() < len(packed):
            skipper.skip()
            count += 1
    except _ERRORS:
        raise MalformedError(MALFORMED) from None
    return count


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
