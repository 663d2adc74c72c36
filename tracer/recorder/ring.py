"""Reads one thread's ring."""

import struct
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from offtrace.tracer.agent import layout
from offtrace.tracer.recorder.shared_memory import SharedMemory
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
    """Whole records of one thread. They lie in its ring until that is told to release them."""

    thread: ThreadId
    heads: Column
    payload_start: int  # in the ring's stream
    payload: list[bytes | memoryview]
    blobs: dict[int, NewBlob]
    segment: int  # with `--last`
    follows: int  # the process that the ring wrote to before, or 0

    @property
    def payload_bytes(self) -> int:
        return sum(map(len, self.payload))

    @property
    def raw_bytes(self) -> int:
        data = sum(size for size, _ in self.blobs.values())
        return self.heads.nbytes + self.payload_bytes + data


def _pieces(stream: memoryview, position: int, size: int) -> list[bytes | memoryview]:
    start = position % len(stream)
    if start + size <= len(stream):
        return [stream[start : start + size]]
    return [stream[start:], stream[: start + size - len(stream)]]


def _stretch(stream: memoryview, position: int, size: int) -> memoryview | bytes:
    pieces = _pieces(stream, position, size)
    return pieces[0] if len(pieces) == 1 else b"".join(pieces)


class Ring:
    def __init__(
        self, shared: SharedMemory, index: int, numbers: Iterator[int], stacks: StackNamer
    ) -> None:
        """`numbers` gives the trace's threads their numbers."""
        self._stacks, self._numbers = stacks, numbers
        memory = shared.ring(index)
        self.control = control = layout.Control.from_buffer(memory)
        self.thread = ThreadId(next(numbers), control.process, control.pid, control.tid)
        self._segment = self._follows = 0
        self._waiting: ThreadId | None = None  # a callback left its call open in an older segment
        self._heads = np.frombuffer(shared.heads(index), _HEAD)
        self._payload = memory[layout.PAYLOAD_AT : layout.PAYLOAD_AT + layout.PAYLOAD_BYTES]
        self._bulk = memory[layout.BULK_AT :]
        # The control area's counts of what was read follow these, once a worker has copied it.
        self.heads_taken = self._payload_taken = self._payload_read = 0
        self._early_payload = bytearray()  # of a record that is larger than the ring
        self._blobs: deque[_Blob] = deque()

    @property
    def processes(self) -> set[int]:
        """Those that it may still have records for."""
        return {thread.process for thread in (self.thread, self._waiting) if thread}

    @property
    def backlog(self) -> int:
        return int(self.control.heads_written - self.heads_taken)

    @property
    def is_filling(self) -> bool:
        waiting_bytes = self.control.payload_written - self._payload_read
        return bool(
            self.backlog >= layout.HEAD_COUNT / 5 or waiting_bytes >= layout.PAYLOAD_BYTES / 5
        )

    def published(self, most: int) -> Column:
        """The oldest heads that have not been taken."""
        start = self.heads_taken % layout.HEAD_COUNT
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
        control = self.control
        size = control.payload_written - self._payload_read
        if size > 0 and control.heads_read == control.heads_written:
            self._early_payload += _stretch(self._payload, self._payload_read, size)
            control.payload_read = self._payload_read = self._payload_read + size

    def _sizes(self, heads: Column) -> Column:
        return np.diff(heads["payload_end"], prepend=np.uint32(self._payload_taken & 0xFFFFFFFF))

    def fitting(self, heads: Column, room: float) -> int:
        """How many of these records have all their data stored, and fit into so many bytes."""
        count = len(heads)
        if room < np.inf:
            count = int(np.searchsorted(np.cumsum(self._sizes(heads) + _HEAD.itemsize), room))
        if self._blobs and self._blobs[-1].missing:
            count = min(count, self._blobs[-1].record - self.heads_taken)
        return count

    def take(self, heads: Column, *, has_marks: bool) -> list[Batch]:
        """`heads` is the start of what `published` gave."""
        marks = np.flatnonzero(heads["flags"] & layout.SEGMENT_MARK).tolist() if has_marks else []
        batches = []
        for mark, end in pairwise([-1, *marks, len(heads)]):
            if mark >= 0:
                self._follow(heads[mark])
            if mark + 1 < end:
                batches.append(self._take(heads[mark + 1 : end], end))
        self.heads_taken += len(heads)
        return batches

    def _follow(self, mark: np.void) -> None:
        if not mark["lag"] and self._waiting:
            self.thread, self._waiting = self._waiting, None
            return
        if mark["depth"] and not self._waiting:
            self._waiting = self.thread
        self._segment = int(mark["lag"])
        if (process := int(mark["value"])) != self.thread.process:
            self._follows = self.thread.process
            self.thread = self.thread._replace(number=next(self._numbers), process=process)

    def _take(self, heads: Column, end: int) -> Batch:
        start = self._payload_taken
        total = (int(heads["payload_end"][-1]) - start) & 0xFFFFFFFF
        self._payload_taken += total
        unread = max(0, self._payload_taken - self._payload_read)
        payload = _pieces(self._payload, self._payload_read, unread)
        if self._early_payload:
            payload.insert(0, bytes(self._early_payload[:total]))
            del self._early_payload[:total]
        self._payload_read += unread
        blobs: dict[int, NewBlob] = {}
        while self._blobs and self._blobs[0].record < self.heads_taken + end:
            blob = self._blobs.popleft()
            blobs[blob.id] = blob.size, blob.places
        return Batch(self.thread, heads, start, payload, blobs, self._segment, self._follows)

    def releaser(self) -> Callable[[], None]:
        """A function, for any thread, that frees the room of all that has been taken."""
        control, heads, payload = self.control, self.heads_taken, self._payload_read

        def release() -> None:
            control.payload_read = payload
            control.heads_read = heads

        return release

    def move_chunks(self, move: Callable[[int], int]) -> None:
        """For the data that is stored ahead of its records, when the file is replaced."""
        for blob in self._blobs:
            blob.places = [move(at if isinstance(at, int) else at.result()) for at in blob.places]
