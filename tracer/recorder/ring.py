"""Reads one thread's ring."""

import struct
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from offtrace.tracer.agent import layout
from offtrace.tracer.recorder.size_limit import SizeLimit
from offtrace.tracer.recorder.stacks import StackNamer
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.data import CHUNK_BYTES
from offtrace.tracer.trace.summary import ThreadId
from offtrace.tracer.trace.writer import ChunkPlace, NewBlob

_HEAD = np.dtype(layout.Head)
_BLOB_HEADER = struct.Struct("<3Q")


@dataclass
class _Blob:
    record: int
    id: int
    size: int
    places: list[ChunkPlace] = field(default_factory=list)

    @property
    def missing(self) -> int:
        return max(0, self.size - len(self.places) * CHUNK_BYTES)


@dataclass
class Batch:
    """Whole records of one thread."""

    thread: ThreadId
    heads: Column
    sizes: Column
    payload: bytes
    blobs: dict[int, NewBlob]


def _stretch(stream: memoryview, position: int, size: int) -> memoryview | bytes:
    start = position % len(stream)
    if start + size <= len(stream):
        return stream[start : start + size]
    return b"".join((stream[start:], stream[: start + size - len(stream)]))


class Ring:
    def __init__(self, memory: memoryview, number: int, stacks: StackNamer) -> None:
        self._stacks = stacks
        self.control = control = layout.Control.from_buffer(memory)
        self.thread = ThreadId(number, control.process, control.pid, control.tid)
        self._heads = np.frombuffer(memory[layout.HEADS_AT : layout.PAYLOAD_AT], _HEAD)
        self._payload = memory[layout.PAYLOAD_AT : layout.PAYLOAD_AT + layout.PAYLOAD_BYTES]
        self._bulk = memory[layout.BULK_AT :]
        self._payload_taken = 0
        self._early_payload = bytearray()  # of a record that is larger than the ring
        self._blobs: deque[_Blob] = deque()

    @property
    def backlog(self) -> int:
        return int(self.control.heads_written - self.control.heads_read)

    @property
    def is_filling(self) -> bool:
        waiting_bytes = self.control.payload_written - self.control.payload_read
        return bool(
            self.backlog >= layout.HEAD_COUNT / 5 or waiting_bytes >= layout.PAYLOAD_BYTES / 5
        )

    def published(self, most: int) -> Column:
        """The oldest unread heads, up to the ring's end. The rest come with the next call."""
        start = self.control.heads_read % layout.HEAD_COUNT
        return self._heads[start : start + min(self.backlog, most)]

    def store_bulk(self, store: SizeLimit) -> bool:
        """False if the file has no room for all of it."""
        control, written = self.control, self.control.bulk_written
        while True:
            missing = self._blobs[-1].missing if self._blobs else 0
            size = min(missing, CHUNK_BYTES) or _BLOB_HEADER.size
            if written - control.bulk_read < size:
                return True
            piece = _stretch(self._bulk, control.bulk_read, size)
            if not missing:
                self._blobs.append(_Blob(*_BLOB_HEADER.unpack(piece)))
            elif self._blobs[-1].id == layout.STACK_MESSAGE:  # it is shorter than a chunk
                self._stacks.add(bytes(piece), self.thread.pid)
                self._blobs.pop()
            elif (place := store.add_chunk(piece)) is not None:
                self._blobs[-1].places.append(place)
            else:
                return False
            control.bulk_read += size

    def relieve_payload(self) -> None:
        """Frees the ring for a record that cannot be published until it is all written."""
        size = self.control.payload_written - self.control.payload_read
        if size > 0 and not self.backlog:
            self._early_payload += _stretch(self._payload, self.control.payload_read, size)
            self.control.payload_read += size

    def _sizes(self, heads: Column) -> Column:
        return np.diff(heads["payload_end"], prepend=np.uint32(self._payload_taken & 0xFFFFFFFF))

    def fitting(self, heads: Column, room: float) -> int:
        """How many of these records have all their data stored, and fit into so many bytes."""
        count = len(heads)
        if room < np.inf:
            count = int(np.searchsorted(np.cumsum(self._sizes(heads) + _HEAD.itemsize), room))
        if self._blobs and self._blobs[-1].missing:
            count = min(count, self._blobs[-1].record - self.control.heads_read)
        return count

    def take(self, heads: Column) -> Batch:
        """`heads` is the start of what `published` gave. They stay valid until `release`."""
        sizes = self._sizes(heads)
        total = int(sizes.sum())
        self._payload_taken += total
        unread = max(0, self._payload_taken - self.control.payload_read)
        rest = _stretch(self._payload, self.control.payload_read, unread)
        payload = b"".join((self._early_payload[:total], rest))
        del self._early_payload[:total]
        self.control.payload_read += unread
        blobs: dict[int, NewBlob] = {}
        while self._blobs and self._blobs[0].record < self.control.heads_read + len(heads):
            blob = self._blobs.popleft()
            blobs[blob.id] = blob.size, blob.places
        return Batch(self.thread, heads, sizes, payload, blobs)

    def release(self, batch: Batch) -> None:
        self.control.heads_read += len(batch.heads)
