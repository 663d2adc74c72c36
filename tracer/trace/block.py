"""One frame of records, decoded on demand."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from offtrace.tracer.trace import frames, limits, packing, schema
from offtrace.tracer.trace.call import Note
from offtrace.tracer.trace.columns import Column, Columns
from offtrace.tracer.trace.data import Blob, Omitted
from offtrace.tracer.trace.index import BlockPlace
from offtrace.tracer.trace.packing import require
from offtrace.tracer.trace.payloads import NOTES_ONLY, Payloads
from offtrace.tracer.trace.records import (
    ANNOTATION,
    BLOB_EXTENSION,
    ENTRY,
    HAS_NOTES,
    KIND_MASK,
    OMITTED_EXTENSION,
    RETURN,
)
from offtrace.tracer.trace.summary import ThreadId


class Block:
    """Its methods raise MalformedError, to which `reading` adds the frame's offset."""

    def __init__(self, reader: frames.FrameReader, place: BlockPlace, function_count: int) -> None:
        self.place, self._reader = place, reader
        plain = reader.unpacked(place.offset, frames.BLOCK, schema.BLOCK)
        self.summary: dict[str, Any] = plain["summary"]
        self.threads = [ThreadId(*thread) for thread in plain["threads"]]
        self.blobs: dict[int, list[Any]] = plain["blobs"]
        self.return_rows: dict[int, int] = dict(self.summary["closes"])  # of earlier calls
        self.payload: bytes = plain["payload"]
        with self.reading():
            self.columns = Columns.decode(plain["columns"], plain["records"], place.start_ns)
            self.kinds: Column = self.columns.flags & KIND_MASK
            self.entries = np.flatnonzero(self.kinds == ENTRY)
            self.partners = self.columns.partners()
            self._check(function_count)

    def reading(self) -> frames.Blame:
        return frames.Blame(self._reader.path, self.place.offset)

    def _check(self, function_count: int) -> None:
        c, summary = self.columns, self.summary
        require(self.kinds.max() <= ANNOTATION, "has a record of an unknown kind")
        require(c.function.max() < function_count, "names a function that is not in the table")
        numbers = {thread.number for thread in self.threads}
        require(c.thread.max() < len(self.threads) == len(numbers), "lists the wrong threads")
        require(
            c.size.all() and c.size.sum() == len(self.payload), "has a payload of the wrong size"
        )
        require(
            packing.has_few_enough_values(self.payload), f"has more than {limits.VALUES:,} values"
        )
        require(
            c.time[0] == summary["start"] == self.place.start_ns
            and c.time[-1] == summary["end"]
            and (c.time[1:] >= c.time[:-1]).all(),
            "has times that are out of order",
        )
        returns = self.partners.take(self.entries)
        late = np.flatnonzero((self.kinds == RETURN) & (self.partners < 0)).tolist()
        require(
            late == sorted(self.return_rows.values())
            and ((c.function.take(returns) == c.function.take(self.entries)) | (returns < 0)).all(),
            "has a return that belongs to no call",
        )

    @cached_property
    def starts(self) -> Column:
        return self.columns.payload_starts()

    def pieces(self, rows: Column) -> list[bytes]:
        """These records' payloads, still packed."""
        payload, starts = self.payload, self.starts[rows]
        ends = starts + self.columns.size[rows]
        return [
            payload[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
        ]

    def payload_of_threads(self, chosen: Column) -> bytes:
        """`chosen` is a mask of the block's threads."""
        sizes = np.bincount(self.columns.thread, self.columns.size, len(chosen)).astype(np.int64)
        spans = zip(np.cumsum(sizes)[chosen].tolist(), sizes[chosen].tolist(), strict=True)
        return b"".join(self.payload[end - size : end] for end, size in spans)

    def noted_rows(self, words: Sequence[bytes]) -> Column:
        """The records with notes whose packed payloads hold one of these words."""
        words = [word for word in words if word in self.payload]
        rows = np.flatnonzero(self.columns.flags & HAS_NOTES * bool(words))
        pieces, found = self.pieces(rows) if words else [], np.zeros(len(rows), bool)
        for word in words:
            found |= np.array([word in piece for piece in pieces], bool)
        return rows[found]

    def payloads(self, rows: Column, width: int) -> Payloads:
        spans = np.empty((len(rows), 2), np.uint32)
        spans[:, 0], spans[:, 1] = self.starts.take(rows), self.columns.size.take(rows)
        found = Payloads(self.payload, spans, width, self._resolve)
        noted = self.columns.flags.take(rows) & HAS_NOTES != 0
        require(((found.note_counts != 0) == noted).all(), "has notes in the wrong records")
        return found

    def notes(self, rows: Column) -> Iterable[Sequence[Note]]:
        with self.reading():
            return self.payloads(rows, NOTES_ONLY).notes() if len(rows) else ()

    def _resolve(self, code: int, data: bytes) -> Blob | Omitted:
        number = int.from_bytes(data, "big")
        if code == OMITTED_EXTENSION and len(data) == 8:
            return Omitted(number)
        require(code == BLOB_EXTENSION, "refers to data that it lacks")
        return self.blob(number)

    def blob(self, number: int) -> Blob:
        require(number in self.blobs, "refers to data that it lacks")
        size, offsets = self.blobs[number]
        return Blob(size, tuple(offsets), self._reader)
