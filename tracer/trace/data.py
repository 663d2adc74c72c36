"""Bytes that a trace holds. Small ones are `bytes`; large ones stay in the file until asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from offtrace.tracer.trace.frames import DATA, FrameReader

CHUNK_BYTES = 1 << 20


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


def chunks_of(data: Data) -> Iterator[bytes]:
    """The bytes in pieces of CHUNK_BYTES, so that a large buffer is never in memory twice."""
    if isinstance(data, Blob):
        return (data.frames.body(offset, DATA) for offset in data.offsets)
    return (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))


StoredBlob = tuple[int, Sequence[int]]  # as a block lists it: size and offsets
