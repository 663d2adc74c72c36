"""Copies some processes of a trace to another file, without decoding their calls."""

import contextlib
from collections.abc import Container, Iterable, Mapping

import numpy as np

from offtrace.tracer.api import notes
from offtrace.tracer.api.table import Table
from offtrace.tracer.trace import frames
from offtrace.tracer.trace.block import Block
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.decoder import CallColumns, Decoder
from offtrace.tracer.trace.index import Index
from offtrace.tracer.trace.run_numbers import RunNumbers
from offtrace.tracer.trace.writer import Writer, blobs_in

# By process, the times of its first and last records.
Spans = Mapping[int, tuple[int, int]]

# They are stated once, and hold for the whole recording.
_LASTING_FACTS = (notes.LABEL, notes.STACKS, notes.UNKNOWN_FUNCTION)


class Excerpt:
    def __init__(self, reader: frames.FrameReader, index: Index, table: Table, to: Writer) -> None:
        self._reader, self._index, self._table, self._writer = reader, index, table, to
        self.moved: dict[int, int] = {}  # chunks' offsets in the old file and in the new

    def copy(self, spans: Spans) -> None:
        """The new trace may be appended to afterwards, with the old one's next records."""
        for fact in self._index.facts:
            if fact["fact"] in _LASTING_FACTS:
                self._writer.add_fact(fact)
        starts = [place.start_ns for place in self._index.blocks]
        ends = [*starts[1:], self._index.end_ns]
        numbers = [
            number
            for number, (start, end) in enumerate(zip(starts, ends, strict=False))
            if any(start <= last and first <= end for first, last in spans.values())
        ]
        with contextlib.closing(Decoder(self._reader, self._index, self._table, {})) as decoder:
            # The numbers go first, so that they are in the file as soon as a launch is.
            self._number_launches(map(decoder.columns, numbers), spans)
            for number in numbers:
                self._copy_block(decoder.block(number), spans)
        self._writer.flush()

    def _number_launches(self, blocks: Iterable[CallColumns], spans: Spans) -> None:
        old, new = RunNumbers.of(self._index.facts), RunNumbers()
        for calls in blocks:
            launches = calls.launch[(calls.launch >= 0) & np.isin(calls.process, list(spans))]
            new.extend(old.of_all(launches))
        new.append(old[self._index.launches])
        if numbering := new.to_fact():
            self._writer.add_fact(numbering)

    def _copy_block(self, block: Block, spans: Spans) -> None:
        kept = np.array([thread.process in spans for thread in block.threads])
        if not kept.any():
            return
        columns = block.columns.take(np.flatnonzero(kept.take(block.columns.thread)))
        columns.thread = (np.cumsum(kept) - 1).astype(np.uint16).take(columns.thread)
        threads = [thread for thread in block.threads if thread.process in spans]
        blobs = {key: block.blobs[key] for key in _blobs_of(block, kept)}
        copied = {key: (size, [*map(self.copy_chunk, at)]) for key, (size, at) in blobs.items()}
        self._writer.add_block(columns, threads, block.payload_of_threads(kept), copied)

    def chunks_in(self, number: int, left_out: Container[int]) -> list[int]:
        """Those that a block's records refer to, but for some processes. Any thread may ask."""
        block = Block(self._reader, self._index.blocks[number], len(self._table.functions))
        kept = np.array([thread.process not in left_out for thread in block.threads])
        return [offset for key in _blobs_of(block, kept) for offset in block.blobs[key][1]]

    def copy_chunk(self, offset: int) -> int:
        if offset not in self.moved:
            self.moved[offset] = self._writer.add_frame(self._reader.whole_frame(offset))
        return self.moved[offset]


def _blobs_of(block: Block, threads: Column) -> Iterable[int]:
    """The keys of those that some of the block's threads refer to."""
    if threads.all() or not block.blobs:
        return block.blobs
    blobs = {key: (size, offsets) for key, (size, offsets) in block.blobs.items()}
    return blobs_in(block.payload_of_threads(threads), blobs)
