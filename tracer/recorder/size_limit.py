"""Keeps a trace within `--max-size`."""

import math
from concurrent.futures import Future

from offtrace.tracer.trace.call import Note
from offtrace.tracer.trace.frames import compress
from offtrace.tracer.trace.packing import pack
from offtrace.tracer.trace.writer import ChunkPlace, Writer

_INDEX_BYTES, _INDEX_BYTES_A_BLOCK = 12_000, 64
_SHARE_OF_RECORDS = 1 / 16  # data is stored ahead of its records, and must leave room for them
_SHARE_OF_FACTS = 1 / 32  # stacks are named after their calls, when the file may be full


class SizeLimit:
    """Counts all data at its uncompressed size."""

    def __init__(self, writer: Writer, limit: int | None) -> None:
        self._writer, self._limit = writer, limit
        self._in_flight: list[tuple[Future[int], int]] = []
        self._fact_bytes = 0

    @property
    def room(self) -> float:
        if self._limit is None:
            return math.inf
        self._writer.flush()
        self._in_flight = [(future, size) for future, size in self._in_flight if not future.done()]
        promised = sum(size for _, size in self._in_flight)
        index = _INDEX_BYTES + _INDEX_BYTES_A_BLOCK * len(self._writer.index.blocks)
        facts = max(self._fact_bytes, self._limit * _SHARE_OF_FACTS)
        return self._limit - self._writer.size - promised - index - facts

    def add_fact(self, fact: Note) -> None:
        """It is left out if it does not fit. A fact is stored in a block, and in the index."""
        size = 0 if self._limit is None else 2 * len(compress(pack(fact)))
        self._fact_bytes += size
        if self.room >= 0:
            self._writer.add_fact(fact)
        else:
            self._fact_bytes -= size

    def add_chunk(self, chunk: bytes | memoryview) -> ChunkPlace | None:
        """None if it does not fit."""
        if self._limit is None:
            return self._writer.add_chunk(chunk)
        needed = len(chunk) + self._limit * _SHARE_OF_RECORDS
        if needed > self.room:
            for future, _ in self._in_flight:
                future.result()
        if needed > self.room:
            return None
        place = self._writer.add_chunk(chunk)
        if isinstance(place, Future):
            self._in_flight.append((place, len(chunk)))
        return place
