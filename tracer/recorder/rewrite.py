"""Replaces the file of a running recording by one without some of its processes."""

import contextlib
import threading
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future
from itertools import takewhile
from pathlib import Path
from typing import Any

from offtrace.tracer.api.table import Table
from offtrace.tracer.recorder.output import Output
from offtrace.tracer.recorder.ring import Ring
from offtrace.tracer.trace import frames
from offtrace.tracer.trace.excerpt import Excerpt, Spans
from offtrace.tracer.trace.writer import Writer


class Rewrite:
    """End it with `finish` or `cancel`. The old writer may be used until then."""

    def __init__(
        self,
        output: Output,
        old: Writer,
        left_out: set[int],
        meta: Mapping[str, Any],
        table: Table,
        opening: bytes,
    ) -> None:
        self.left_out, self._output, self._old = left_out, output, old
        self._is_cancelled = False
        self._ahead: Future[None] | None = None
        with contextlib.ExitStack() as undo:
            self._reader = frames.FrameReader(Path(f"/proc/self/fd/{output.descriptor}"))
            undo.callback(_close_later, self._reader)
            self._draft = undo.enter_context(output.draft())
            with open(self._draft.descriptor, "wb", closefd=False) as file:
                self._new = Writer(self._draft.descriptor, meta, file.write(opening))
            self._excerpt = Excerpt(self._reader, old.index, table, self._new)
            self._cleanup = undo.pop_all()

    def copy_data_ahead(self, from_ns: int) -> None:
        """Copies bulk data in another thread, so that the program does not wait for that."""
        self._old.flush()
        blocks, ahead = self._old.index.blocks[:], Future[None]()
        self._ahead = ahead

        def chunks() -> Iterator[int]:
            first = max(0, sum(place.start_ns < from_ns for place in blocks) - 1)
            for number in range(first, len(blocks)):
                yield from self._excerpt.chunks_in(number, self.left_out)
            # Then those that have come since, unless the copy is too slow to catch up.
            for kind, offset, _ in self._reader.walk(blocks[-1].offset):
                if offset > 2 * blocks[-1].offset:
                    return
                yield from [offset] * (kind == frames.DATA)

        def copy() -> None:
            try:
                for offset in takewhile(lambda _: not self._is_cancelled, chunks()):
                    self._excerpt.copy_chunk(offset)
                ahead.set_result(None)
            except Exception as error:
                ahead.set_exception(error)

        threading.Thread(target=copy, daemon=True).start()

    @property
    def is_ready(self) -> bool:
        return not self._ahead or self._ahead.done()

    def finish(self, spans: Spans, rings: Collection[Ring]) -> Writer:
        with self._cleanup, contextlib.ExitStack() as undo:
            undo.callback(self._new.close)
            if self._ahead:
                self._ahead.result()
            self._old.flush()
            self._excerpt.copy(spans)
            for ring in rings:
                ring.move_chunks(self._excerpt.copy_chunk)
            self._old.close()
            self._new.remember_chunks(self._old, self._excerpt.moved)
            self._output.replace_by(self._draft)
            undo.pop_all()
        return self._new

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._ahead:
            self._ahead.exception()
        self._new.close()
        self._cleanup.close()


def _close_later(reader: frames.FrameReader) -> None:
    """Closing the last descriptor of a deleted file frees it, which takes long for a large one."""
    threading.Thread(target=reader.close, daemon=True).start()
