"""Bytes that a trace holds. Small ones are `bytes`; large ones stay in the file until asked for."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import xxhash

from offtrace.tracer.trace.frames import FrameReader
from offtrace.tracer.trace.limits import CHUNK_BYTES

__all__ = ["CHUNK_BYTES", "Blob", "Data", "Omitted", "chunk_sizes", "chunks_of", "digest_of"]


@dataclass(frozen=True)
class Blob:
    """Equal contents are stored once, so blobs of one trace that compare equal hold equal bytes."""

    size: int
    offsets: tuple[int, ...]  # of its chunks' frames
    frames: FrameReader = field(compare=False, repr=False)

    def __len__(self) -> int:
        return self.size

    def __bytes__(self) -> bytes:
        return b"".join(chunks_of(self))


@dataclass(frozen=True)
class Omitted:
    """Bytes that were left out of the recording."""

    size: int


Data = bytes | Blob


def chunk_sizes(size: int) -> Iterator[int]:
    return (min(left, CHUNK_BYTES) for left in range(size, 0, -CHUNK_BYTES))


def chunks_of(data: Data) -> Iterator[bytes]:
    """The bytes in pieces of CHUNK_BYTES, so that a large buffer is never in memory twice."""
    if isinstance(data, Blob):
        return map(data.frames.chunk, data.offsets, chunk_sizes(data.size))
    return (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))


def digest_of(data: Data) -> int:
    """Equal for equal bytes, in any trace."""
    digest = xxhash.xxh3_128()
    for chunk in chunks_of(data):
        digest.update(chunk)
    return digest.intdigest()
