"""Keeps the file of a `--last` recording small.

Segments are appended to it like any records, so it is a trace at every moment and stores equal
bytes once. When it has grown enough, the segments that are still needed are copied to a new file,
which takes its name.
"""

import os
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from offtrace.tracer.agent import layout
from offtrace.tracer.analysis.text import size_text
from offtrace.tracer.api.table import Table
from offtrace.tracer.recorder.last import Last
from offtrace.tracer.recorder.output import Output
from offtrace.tracer.recorder.rewrite import Rewrite
from offtrace.tracer.recorder.ring import Batch, Ring
from offtrace.tracer.recorder.segments import Segments
from offtrace.tracer.trace import frames
from offtrace.tracer.trace.excerpt import Spans
from offtrace.tracer.trace.writer import Writer

_GROWTH = 4  # so a third as much is copied as is recorded
_GROWTH_OF_A_SIZE = 1.5
_MOST_OUTDATED_SEGMENTS = 16  # if the recorder is killed, a replay has to go through them
_PAUSE_SECONDS, _PAUSE_BYTES = 0.2, 8 << 20  # a small file is not rewritten more often
_LARGE_BYTES = 32 << 20


class RollingFile:
    def __init__(
        self, last: Last, session: layout.Session, output: Output, meta: Mapping[str, Any]
    ) -> None:
        self._last, self._session, self._output, self._meta = last, session, output, meta
        self._table, self._opening = Table.from_plain(meta["table"]), frames.opening(meta)
        self._segments = Segments(last, session, [each.role for each in self._table.functions])
        self._dropped: set[int] = set()  # processes that a waiting thread may still return to
        self._size_after_copy = self._size_counted = len(self._opening)
        self._segments.shared_bytes = len(self._opening)
        self._copied_at = 0.0
        self._rewrite: Rewrite | None = None  # one that is under way
        self._ending = 0, 0.0  # the segment that is being ended, and since when
        self._segments_seen: set[int] = set()

    def admit(self, batches: Sequence[Batch]) -> list[Batch]:
        admitted = [batch for batch in batches if batch.thread.process not in self._dropped]
        for batch in admitted:
            self._segments.add(batch)
        return admitted

    def count_stored(self, batches: Sequence[Batch], writer: Writer) -> None:
        """With a size, tells the agent how much more than it thinks a segment has room for."""
        if not self._last.size:
            return
        writer.flush()
        segments, session = self._segments, self._session
        share = (writer.size - self._size_counted) / sum(batch.raw_bytes for batch in batches)
        self._size_counted = writer.size
        for batch in batches:
            segments.parts[batch.thread.process].stored_bytes += share * batch.raw_bytes
        segment = session.segment
        saved = sum(part.raw_bytes - part.stored_bytes for part in segments.of(segment))
        session.compressed_away, session.compressed_segment = max(0, int(saved)), segment
        room = max(self._last.size - segments.shared_bytes, self._last.size / 4)
        session.byte_limit = int(layout.SEGMENT_SHARE * room)

    def shrink(self, writer: Writer, rings: Collection[Ring]) -> Writer:
        """Drops outdated segments if that is worth a copy, and gives the writer to go on with."""
        self._watch_ending()
        if self._rewrite:
            return self._complete(self._rewrite, rings) if self._rewrite.is_ready else writer
        grown = writer.size - self._size_after_copy
        if grown < _PAUSE_BYTES and time.monotonic() < self._copied_at + _PAUSE_SECONDS:
            return writer
        # Just after a segment has become outdated, there is least to copy.
        if (recent := self._segments.recent()) == self._segments_seen:
            return writer
        self._segments_seen = recent
        in_rings = {ring.thread.process for ring in rings}
        outdated = set(self._segments.outdated(in_rings))
        largest = _GROWTH_OF_A_SIZE * self._last.size or _GROWTH * self._size_after_copy
        count = len({self._segments.parts[process].segment for process in outdated})
        if not outdated or (writer.size < largest and count < _MOST_OUTDATED_SEGMENTS):
            return writer
        rewrite = self._rewrite = self._rewrite_without(outdated, writer)
        if writer.size < _LARGE_BYTES:
            return self._complete(rewrite, rings)
        rewrite.copy_data_ahead(min(first for first, _ in self._spans(outdated).values()))
        return writer

    def _watch_ending(self) -> None:
        """A process that is killed while it ends a segment would keep the others in that one."""
        segment, now = self._session.segment, time.monotonic()
        if self._session.ending_segment != segment or self._ending[0] != segment:
            self._ending = self._session.ending_segment, now
        elif now > self._ending[1] + layout.STALL_SECONDS:
            self._session.ending_segment = segment - 1

    def finish(self, writer: Writer) -> Writer:
        """Leaves only the window in the file."""
        outdated = set(self._segments.outdated())
        if self._rewrite and self._rewrite.left_out == outdated:
            return self._complete(self._rewrite, ())
        self.close()
        return self._complete(self._rewrite_without(outdated, writer), ()) if outdated else writer

    def window(self) -> Spans:
        return self._spans(set(self._segments.outdated()))

    def _spans(self, left_out: Collection[int]) -> Spans:
        parts = self._segments.parts.items()
        return {key: (part.first_ns, part.last_ns) for key, part in parts if key not in left_out}

    def _rewrite_without(self, outdated: set[int], writer: Writer) -> Rewrite:
        return Rewrite(self._output, writer, outdated, self._meta, self._table, self._opening)

    def _complete(self, rewrite: Rewrite, rings: Collection[Ring]) -> Writer:
        self._rewrite = None
        new = rewrite.finish(self._spans(rewrite.left_out), rings)
        in_rings = {process for ring in rings for process in ring.processes}
        self._dropped = (self._dropped | rewrite.left_out) & in_rings
        self._size_after_copy = self._size_counted = new.size
        self._segments.forget(rewrite.left_out, new.size)
        self._copied_at = time.monotonic()
        return new

    def close(self) -> None:
        rewrite, self._rewrite = self._rewrite, None
        if rewrite:
            rewrite.cancel()

    def warnings(self) -> list[str]:
        segments, said = self._segments, []
        if (origins := segments.nan_origins()) and self._session.stopped_on != layout.STOP_ON_NAN:
            said.append("what looks like a NaN appeared on a device, but never came back")
            said[-1] += "; the trace holds those launches too" * bool(origins - segments.recent())
        elif 0 < self._last.size < os.fstat(self._output.descriptor).st_size:
            said.append(
                f"the trace is larger than {size_text(self._last.size)}: it needs room for two "
                "snapshots of the device's memory and the launches after each"
            )
        return said
