"""Masks over the bytes of an operand."""

import numpy as np
import xxhash
import zstandard

from offtrace.replay.engine.read_backs import ReadBack
from offtrace.replay.engine.region import Bytes, Mask

_WORD = 4


def holes_in(data: Bytes, filling: int) -> Mask | None:
    """The bytes that look unwritten: whole words of the filling, and any of it at the very end.

    The program's own data may look so by chance. A second replay tells the two apart.
    """
    whole = len(data) - len(data) % _WORD
    words = data[:whole].view(np.uint32) == filling * 0x01010101
    if not (words.any() or (len(data) and data[-1] == filling)):
        return None
    holes = np.zeros(len(data), np.bool_)
    holes[:whole].view(np.uint32)[:] = words * np.uint32(0x01010101)
    tail = np.logical_and.accumulate(data[: -2 * _WORD : -1] == filling)
    holes[len(data) - len(tail) :] |= tail[::-1]
    return holes


def unwritten_tail(data: Bytes, filling: int) -> int:
    """How many bytes at the end look unwritten, if those are all that do."""
    if not len(data) or data[-1] != filling or (holes := holes_in(data, filling)) is None:
        return 0
    return int(holes.sum()) if count_runs(holes) == 1 else 0


def packed(mask: Mask) -> bytes:
    return zstandard.compress(np.packbits(mask).tobytes(), 1)


def unpacked(mask: bytes, size: int) -> Mask:
    bits = np.frombuffer(zstandard.decompress(mask), np.uint8)
    return np.unpackbits(bits, count=size).view(np.bool_)


def count_runs(mask: Mask) -> int:
    return int(np.count_nonzero(mask[1:] & ~mask[:-1]) + mask[0])


def digest_of(data: Bytes) -> int:
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(data).data)


def comparable(read_back: ReadBack) -> Bytes:
    """What came back, without what differs in each replay: pointers, and bytes still in flight."""
    if not len(read_back.found) or not (read_back.pointers or read_back.hidden is not None):
        return read_back.found
    return np.concatenate([found for *_, found in read_back.chunks()])
