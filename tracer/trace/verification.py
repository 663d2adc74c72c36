"""Checks a whole file. Ordinary reading checks only the parts that it uses."""

from collections import deque

from offtrace.tracer.trace import frames
from offtrace.tracer.trace.data import chunk_sizes
from offtrace.tracer.trace.index import ENDING_KEYS, Index
from offtrace.tracer.trace.packing import pack, require
from offtrace.tracer.trace.reader import Trace


def verify_checksums(trace: Trace) -> None:
    for kind, offset, _ in trace.frames.walk():
        trace.frames.stored(offset, kind)


def verify(trace: Trace) -> None:
    """Raises DamagedTraceError unless every record decodes and every total is true."""
    from offtrace.tracer.trace.summary import Summarizer

    verify_checksums(trace)
    deque(trace.steps(), maxlen=0)
    summarizer = Summarizer([function.role for function in trace.table.functions])
    rebuilt, chunks = Index(), set[tuple[int, int]]()
    for number, place in enumerate(trace.index.blocks):
        block = trace.decoder.block(number)
        for size, offsets in block.blobs.values():
            chunks.update(zip(offsets, chunk_sizes(size), strict=True))
        with block.reading():
            summary = summarizer.summarize(block.columns, block.threads)
            summary["data_bytes"] = sum(size for size, _ in block.blobs.values())
            stated = {key: block.summary[key] for key in summary}
            require(pack(summary) == pack(stated), "has a summary that is not true")
        rebuilt.add_block(place.offset, block.summary)
    for offset, size in sorted(chunks):
        trace.frames.chunk(offset, size)
    if (tail := trace.frames.tail_offset()) is not None:
        blocks = [offset for kind, offset, _ in trace.frames.walk() if kind == frames.BLOCK]
        ours, stated = rebuilt.to_plain(), trace.index.to_plain()
        with frames.Blame(trace.path, trace.frames.index_offset(tail)):
            require(
                blocks == [place.offset for place in rebuilt.blocks]
                and all(ours[key] == stated[key] for key in ours.keys() - ENDING_KEYS)
                and set(map(pack, ours["facts"])) <= set(map(pack, stated["facts"])),
                "has totals that are not true",
            )
