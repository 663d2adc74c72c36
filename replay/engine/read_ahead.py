"""Reads and decompresses large data on threads, while the replay waits for its device."""

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from itertools import islice

import numpy as np

from offtrace.replay.engine.region import Bytes
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.data import Blob, Data, chunk_sizes, chunks_of
from offtrace.tracer.trace.frames import DATA, FrameReader

_WORTH_A_THREAD = 1 << 17
_READERS = 4
_CHUNKS_AHEAD = 8
_CHUNKS_KEPT = 24
_BATCH_BYTES, _BATCHES_AHEAD = 4 << 20, 8

_threads = ThreadPoolExecutor(_READERS)


def read_ahead(data: Data) -> Iterator[bytes]:
    """As `chunks_of`, for a caller that goes through the trace in order."""
    if isinstance(data, Blob) and data.size >= _WORTH_A_THREAD:
        return _reader_of(data.frames).chunks(data)
    return chunks_of(data)


class _Reader:
    def __init__(self, frames: FrameReader) -> None:
        self._frames = frames
        self._body = lru_cache(_CHUNKS_KEPT)(self._begin)
        self._furthest = 0

    def _begin(self, offset: int) -> Future[bytes]:
        return _threads.submit(self._frames.body, offset, DATA)

    def chunks(self, blob: Blob) -> Iterator[bytes]:
        wanted = [*blob.offsets, *self._following(max(blob.offsets))]
        for number, size in enumerate(chunk_sizes(blob.size)):
            coming = [*map(self._body, wanted[number : number + _CHUNKS_AHEAD])]
            yield self._frames.sized(wanted[number], coming[0].result(), size)

    def _following(self, offset: int) -> list[int]:
        """New data lies in the file in the order of its first use."""
        if offset > self._furthest:
            self._furthest = offset
            with contextlib.suppress(OfftraceError):  # damage is reported where it is reached
                frames = islice(self._frames.walk(offset), 1, _CHUNKS_AHEAD)
                return [start for kind, start, _ in frames if kind == DATA]
        return []


_reader_of = lru_cache(1)(_Reader)


class BlobQueue:
    """Reads blobs whole, some way ahead of their use. Each comes with a key, in rising order."""

    def __init__(self, blobs: Iterable[tuple[int, Blob]]) -> None:
        self._batches = _batches_of(blobs)
        self._coming: deque[Future[list[tuple[int, Bytes]]]] = deque()
        self._taken: list[tuple[int, Bytes]] = []
        self._top_up(_BATCHES_AHEAD // 2)

    def _top_up(self, count: int) -> None:
        for batch in islice(self._batches, count - len(self._coming)):
            self._coming.append(_threads.submit(_read_whole, batch))

    def take(self, key: int) -> list[tuple[int, Bytes]]:
        """The batch that has this one. It is kept until the next is taken."""
        while not self._taken or self._taken[-1][0] < key:
            self._top_up(_BATCHES_AHEAD)
            self._taken = self._coming.popleft().result()
        return self._taken


def _batches_of(blobs: Iterable[tuple[int, Blob]]) -> Iterator[list[tuple[int, Blob]]]:
    batch, size = [], 0
    for key, blob in blobs:
        batch.append((key, blob))
        if (size := size + blob.size) >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _read_whole(batch: list[tuple[int, Blob]]) -> list[tuple[int, Bytes]]:
    read = {blob: np.frombuffer(bytes(blob), np.uint8) for blob in {blob for _, blob in batch}}
    return [(key, read[blob]) for key, blob in batch]
