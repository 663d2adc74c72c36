"""Reads and decompresses large data on threads, while the replay waits for its device."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from itertools import islice

from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.data import Blob, Data, chunk_sizes, chunks_of
from offtrace.tracer.trace.frames import DATA, FrameReader

_WORTH_A_THREAD = 1 << 17
_READERS = 4
_CHUNKS_AHEAD = 8
_CHUNKS_KEPT = 24


def read_ahead(data: Data) -> Iterator[bytes]:
    """As `chunks_of`, for a caller that goes through the trace in order."""
    if isinstance(data, Blob) and data.size >= _WORTH_A_THREAD:
        return _reader_of(data.frames).chunks(data)
    return chunks_of(data)


class _Reader:
    def __init__(self, frames: FrameReader) -> None:
        self._frames = frames
        self._threads = ThreadPoolExecutor(_READERS)
        self._body = lru_cache(_CHUNKS_KEPT)(self._begin)
        self._furthest = 0

    def _begin(self, offset: int) -> Future[bytes]:
        return self._threads.submit(self._frames.body, offset, DATA)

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
