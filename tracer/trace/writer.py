"""Appends frames to a trace file."""

import os
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import xxhash

from offtrace.tracer.trace import frames, limits, native
from offtrace.tracer.trace.call import Note
from offtrace.tracer.trace.columns import Column, Columns
from offtrace.tracer.trace.index import ENDING_KEYS, Index
from offtrace.tracer.trace.packing import has_few_enough_values, pack, unpack_all
from offtrace.tracer.trace.records import BLOB_EXTENSION, HAS_FACTS
from offtrace.tracer.trace.summary import Summarizer, ThreadId
from offtrace.tracer.trace.turns import Turns

_REMEMBERED_CHUNKS = 1 << 19  # bounds the memory of deduplication to about 70 MB
_WORTH_A_THREAD = 1 << 17
_SAMPLE_BYTES = 1 << 12
_LONG_RECORD = 256  # bytes of payload
_LARGE_PAYLOAD = 1 << 23  # several at once would take too much memory
_CORES = len(os.sched_getaffinity(0))
_WORKERS = min(8, _CORES)
_BLOCK_WORKERS = min(12, max(1, _CORES - 1))  # a core is left to the program that makes the calls
_MADE, _SUMMED, _WRITTEN = range(3)  # the steps that blocks take in their order
_PAYLOAD_KEY, _BIN_32 = pack("payload"), b"\xc6"

# Where a chunk's frame is, or will be once a worker has compressed it.
ChunkPlace = int | Future[int]
NewBlob = tuple[int, Sequence[ChunkPlace]]
Summary = dict[str, Any]
MakeRecords = Callable[[], tuple[Columns, frames.Buffer]]


class Writer:
    """Use it from one thread. It does not own the descriptor.

    Writing is asynchronous, so `index` and `size` are up to date only after `flush`.
    """

    def __init__(self, descriptor: int, meta: Mapping[str, Any], size: int = 0) -> None:
        """`size` is that of `frames.opening`, if the file has it already."""
        self.index = Index()
        self.size = size
        self._descriptor = descriptor
        self._appending = threading.Lock()
        self._failure: OSError | None = None
        self._summarizer = Summarizer([entry["role"] for entry in meta["table"]["functions"]])
        self._chunks: dict[int, ChunkPlace] = {}
        self._loose_facts: list[Note] = []
        # A block waits for its chunks, so the two have workers of their own.
        self._workers, self._block_workers = map(ThreadPoolExecutor, (_WORKERS, _BLOCK_WORKERS))
        self._turns: Turns | None = None
        self._blocks: deque[Future[tuple[int, Summary]]] = deque()
        self._in_flight: deque[tuple[int, Future[int]]] = deque()
        if not size:
            self._append(frames.opening(meta))

    def _append(self, *parts: frames.Buffer) -> int:
        with self._appending:
            # Nothing may follow half a frame: the file would be damaged rather than cut short.
            if self._failure:
                raise self._failure
            offset = self.size
            try:
                rest = [memoryview(part) for part in parts if part]
                while rest:
                    written = os.writev(self._descriptor, rest)
                    self.size += written
                    while rest and written >= len(rest[0]):
                        written -= len(rest.pop(0))
                    if rest:
                        rest[0] = rest[0][written:]
            except OSError as error:
                self._failure = error
                raise
            return offset

    def add_chunk(self, chunk: frames.Buffer) -> ChunkPlace:
        """Stores up to CHUNK_BYTES of a blob, unless the file has those bytes already."""
        digest = xxhash.xxh3_128_intdigest(chunk)
        if digest in self._chunks:
            return self._chunks[digest]
        if len(self._chunks) >= _REMEMBERED_CHUNKS:
            self._chunks.clear()
        place: ChunkPlace
        if len(chunk) < _WORTH_A_THREAD:
            place = self._write_chunk(chunk)
        else:
            copy = np.frombuffer(chunk, np.uint8).copy()  # unlike bytes(), this releases the GIL
            place = self._workers.submit(self._write_chunk, copy.data)
            self._in_flight.append((digest, place))
        self._chunks[digest] = place
        if len(self._in_flight) > 2 * _WORKERS:
            oldest, future = self._in_flight.popleft()
            self._chunks[oldest] = future.result()
        return place

    def _write_chunk(self, chunk: frames.Buffer) -> int:
        return self._append(*frames.encode(frames.DATA, chunk, compressed=_may_shrink(chunk)))

    def add_frame(self, frame: bytes) -> int:
        """Takes a chunk's frame as another file has it."""
        return self._append(frame)

    def remember_chunks(self, closed: "Writer", moved: Mapping[int, int]) -> None:
        """The chunks that were copied from its file are not stored again."""
        for digest, place in closed._chunks.items():
            if (offset := place if isinstance(place, int) else place.result()) in moved:
                self._chunks[digest] = moved[offset]

    def add_fact(self, fact: Note) -> None:
        """Adds a fact that is in no record. The next block stores it, so it survives truncation."""
        self.index.add_fact(fact)
        self._loose_facts.append(fact)

    def add_block(
        self,
        columns: Columns,
        threads: Sequence[ThreadId],
        payload: bytes,
        blobs: Mapping[int, NewBlob],
    ) -> None:
        """`payload` holds the records' msgpack thread after thread."""
        if len(columns) > 1 and not _fits_a_block(columns, payload):
            for rows in np.array_split(np.arange(len(columns)), 2):
                part = _payload_of(columns, payload, rows)
                self.add_block(columns.take(rows), threads, part, blobs_in(part, blobs))
            return
        self._submit(lambda: (columns, payload), len(payload), threads, blobs)

    def add_block_later(
        self,
        make: MakeRecords,
        size: tuple[int, int],
        threads: Sequence[ThreadId],
        blobs: Mapping[int, NewBlob],
        made: Callable[[], None],
    ) -> None:
        """A worker calls `make`, and then `made` in the order of the blocks.

        `size` is the count of the records, and the bytes of their payload.
        """
        if size[0] <= limits.BLOCK_RECORDS and size[1] < _LARGE_PAYLOAD:
            self._submit(make, size[1], threads, blobs, made)
            return
        self.flush()
        columns, payload = make()
        made()
        self.add_block(columns, threads, bytes(payload), blobs)

    def _submit(
        self,
        make: MakeRecords,
        payload_bytes: int,
        threads: Sequence[ThreadId],
        blobs: Mapping[int, NewBlob],
        made: Callable[[], None] = lambda: None,
    ) -> None:
        facts, self._loose_facts = self._loose_facts, []
        turns = self._turns = Turns(self._turns, _WRITTEN + 1)

        def write() -> tuple[int, Summary]:
            with turns:
                columns, payload = make()
                with turns.turn(_MADE):
                    made()
                body, summary = self._packed(columns, payload, threads, blobs, facts, turns)
                is_mostly_data = len(payload) > max(_LONG_RECORD * len(columns), _WORTH_A_THREAD)
                frame = frames.encode(frames.BLOCK, body, in_haste=is_mostly_data)
                with turns.turn(_WRITTEN):
                    return self._append(*frame), summary

        self._blocks.append(self._block_workers.submit(write))
        self.flush(leave=_BLOCK_WORKERS + 2 if payload_bytes < _LARGE_PAYLOAD else 0)

    def _packed(
        self,
        columns: Columns,
        payload: frames.Buffer,
        threads: Sequence[ThreadId],
        blobs: Mapping[int, NewBlob],
        facts: list[Note],
        turns: Turns,
    ) -> tuple[memoryview, Summary]:
        tally = self._summarizer.tally(columns, threads)
        planes = native.planes(columns)
        with turns.turn(_SUMMED):
            summary = self._summarizer.summarize(columns, threads, tally)
        summary["facts"] = facts + (_facts_in(columns, payload) if tally.has_facts else [])
        summary["data_bytes"] = sum(size for size, _ in blobs.values())
        body = {
            "summary": summary,
            "records": len(columns),
            "threads": threads,
            "blobs": {
                number: [size, [p if isinstance(p, int) else p.result() for p in places]]
                for number, (size, places) in blobs.items()
            },
            "columns": None,
            "payload": None,
        }
        # msgpack would copy these two twice, and hold Python's lock meanwhile.
        start = pack(body).removesuffix(pack(None) + _PAYLOAD_KEY + pack(None))
        payload_header = _PAYLOAD_KEY + _BIN_32 + len(payload).to_bytes(4, "big")
        return native.joined([start, planes, payload_header, payload]), summary

    def flush(self, leave: int = 0) -> None:
        """Waits until all but the last few blocks are in the file."""
        while len(self._blocks) > leave:
            self.index.add_block(*self._blocks[0].result())
            self._blocks.popleft()

    def finish(
        self, ending: str, exit_status: int | None = None, signal: int | None = None
    ) -> None:
        """Writes the index. Without it, the file reads as truncated."""
        self.flush()
        self.close()
        self.index.ending, self.index.exit_status, self.index.signal = ending, exit_status, signal
        plain = self.index.to_plain()
        if not _is_within_limits(packed := pack(plain)):
            packed = pack({key: plain[key] for key in ENDING_KEYS})
        offset = self._append(*frames.encode(frames.INDEX, packed))
        self._append(*frames.encode(frames.TAIL, offset.to_bytes(8, "little"), compressed=False))

    def close(self) -> None:
        for threads in (self._block_workers, self._workers):
            threads.shutdown()


def _may_shrink(chunk: frames.Buffer) -> bool:
    """Tries a few samples: compressing takes ten times as long as writing, so it must save much."""
    if len(chunk) < _WORTH_A_THREAD:
        return True
    starts = range(0, len(chunk), len(chunk) // 4)
    sample = b"".join(chunk[start : start + _SAMPLE_BYTES] for start in starts)
    return len(frames.compress(sample)) < 0.75 * len(sample)


def _is_within_limits(packed: bytes) -> bool:
    return len(packed) <= limits.FRAME_BYTES // 2 and has_few_enough_values(packed)


def _fits_a_block(columns: Columns, payload: bytes) -> bool:
    return len(columns) <= limits.BLOCK_RECORDS and _is_within_limits(payload)


def _payload_of(columns: Columns, payload: frames.Buffer, rows: Column) -> bytes:
    starts = columns.payload_starts()[rows]
    spans = sorted(zip(starts.tolist(), columns.size[rows].tolist(), strict=True))
    return b"".join(payload[start : start + size] for start, size in spans)


def blobs_in(payload: bytes, blobs: Mapping[int, NewBlob]) -> dict[int, NewBlob]:
    found: list[tuple[int, bytes]] = []
    unpack_all(payload, hook=lambda *extension: found.append(extension))
    numbers = (int.from_bytes(data) for code, data in found if code == BLOB_EXTENSION)
    return {number: blobs[number] for number in numbers}


def _facts_in(columns: Columns, payload: frames.Buffer) -> list[Note]:
    rows = np.flatnonzero(columns.flags & HAS_FACTS)
    items = unpack_all(_payload_of(columns, payload, rows), hook=lambda *_: None)
    facts = {pack(item): item for item in items if isinstance(item, dict) and "fact" in item}
    return list(facts.values())
