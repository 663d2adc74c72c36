"""One frame of records, decoded as far as it is asked to be."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import msgpack
import numpy as np

from offtrace.tracer.trace import frames
from offtrace.tracer.trace.call import Note
from offtrace.tracer.trace.columns import Column, Columns
from offtrace.tracer.trace.data import Blob, Omitted
from offtrace.tracer.trace.index import BlockPlace
from offtrace.tracer.trace.records import ENTRY, HAS_NOTES, KIND_MASK, OMITTED_EXTENSION
from offtrace.tracer.trace.summary import ThreadId, end_times, launch_rows

ExtensionHook = Callable[[int, bytes], Any]


def payload_starts(columns: Columns) -> Column:
    """The payloads lie thread after thread, and in order within a thread."""
    order = np.argsort(columns.thread, kind="stable")
    sizes = columns.size[order].astype(np.int64)
    starts = np.empty(len(columns), np.int64)
    starts[order] = np.cumsum(sizes) - sizes
    return starts


def split_payload(payload: bytes, hook: ExtensionHook) -> tuple[list[Any], list[Note]]:
    """A record's array of values, and the notes around it."""
    unpacker = msgpack.Unpacker(
        ext_hook=hook, unicode_errors="surrogateescape", max_buffer_size=len(payload) or 1
    )
    unpacker.feed(payload)
    values, notes = [], []
    for item in unpacker:
        if isinstance(item, dict):
            notes.append(item)
        else:
            values = item
    return values, notes


class Block:
    def __init__(self, reader: frames.FrameReader, place: BlockPlace) -> None:
        plain = frames.unpack(reader.body(place.offset, frames.BLOCK))
        self.place = place
        self.columns = Columns.decode(plain["columns"], plain["records"], place.start_ns)
        self.threads = [ThreadId(*thread) for thread in plain["threads"]]
        self.return_rows: dict[int, int] = dict(plain["summary"]["closes"])  # of earlier calls
        self.entries = np.flatnonzero(self.columns.flags & KIND_MASK == ENTRY)
        self._payload: bytes = plain["payload"]
        blobs = plain["blobs"]

        def resolve(code: int, data: bytes) -> Blob | Omitted:
            number = int.from_bytes(data, "big")
            if code == OMITTED_EXTENSION:
                return Omitted(number)
            size, offsets = blobs[number]
            return Blob(size, tuple(offsets), reader)

        self._resolve = resolve

    @cached_property
    def partners(self) -> Column:
        return self.columns.partners()

    @cached_property
    def end_times(self) -> Column:
        return end_times(self.columns)

    @cached_property
    def _starts(self) -> Column:
        return payload_starts(self.columns)

    def launch_numbers(self, is_launch: Column, rejected: Sequence[int]) -> Column:
        """For each entry the number of its launch, or -1."""
        numbers = np.full(len(self.entries), -1)
        tried = launch_rows(self.columns, is_launch)[self.entries]
        first = self.place.first_call
        before, after = bisect_left(rejected, first), bisect_left(rejected, first + len(numbers))
        tried[[call - first for call in rejected[before:after]]] = False
        numbers[tried] = self.place.launches_before - before + np.arange(np.count_nonzero(tried))
        return numbers

    def payloads(self, rows: Column) -> Iterator[tuple[list[Any], Sequence[Note]]]:
        """The values and the notes of each of these records."""
        payload, resolve, unpack = self._payload, self._resolve, msgpack.unpackb
        starts = self._starts[rows]
        ends = starts + self.columns.size[rows]
        noted = self.columns.flags[rows] & HAS_NOTES
        for start, end, has_notes in zip(
            starts.tolist(), ends.tolist(), noted.tolist(), strict=True
        ):
            if has_notes:
                yield split_payload(payload[start:end], resolve)
            else:
                yield (
                    unpack(payload[start:end], ext_hook=resolve, unicode_errors="surrogateescape"),
                    (),
                )
