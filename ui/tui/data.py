"""The Data tab: shows the selected call's bytes as a type that the user picks."""

import re
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import ClassVar

import numpy as np
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from offtrace.tracer.analysis.contents import (
    DTYPES,
    Piece,
    Values,
    carries_data,
    likely_dtype,
    likely_width,
)
from offtrace.tracer.analysis.details import Layout
from offtrace.tracer.analysis.selection import find_call
from offtrace.tracer.analysis.text import size_text
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.data import CHUNK_BYTES
from offtrace.tracer.trace.records import HAS_NOTES
from offtrace.ui.tui.contents import MODES, Contents, summary_rows
from offtrace.ui.tui.dialogs import Prompt
from offtrace.ui.tui.lines import Page
from offtrace.ui.tui.links import BLANK, Link, Row, styled
from offtrace.ui.tui.session import Session
from offtrace.ui.tui.view import View

_BINS = 24


def _has_notes(batch: Batch) -> Column:
    return np.asarray(batch.columns.flags & HAS_NOTES != 0)


class Data(View):
    TITLE, FIRST_PANE = "Data", "contents"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("m", "next_mode", "Mode"),
        Binding("t", "next_type(1)", "Type"),
        Binding("T", "next_type(-1)", show=False),
        Binding("w", "ask_width", "Width"),
        Binding("full_stop", "seek(1)", "Other data", key_display=", ."),
        Binding("comma", "seek(-1)", show=False),
        Binding("exclamation_mark", "first_nan", show=False),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._contents, self._about = Contents(), Page("about-data", "Values")
        self._pieces: Sequence[Piece] = ()
        self._shown: object = None
        self._call = self._piece = 0
        self.wanted: int | None = None  # among the call's pieces

    def compose(self) -> ComposeResult:
        yield self._contents
        yield self._about

    def update(self) -> None:
        state = self.session.call, self.session.index is not None
        if state != self._shown or self.wanted is not None:
            self._shown = state
            self.session.perform(self, self._open_near())

    def _open_near(self) -> Steps[None]:
        call = self.session.call
        if not ((yield from self._open(call, 1)) or (yield from self._open(call, -1))):
            calls_only = self.session.trace.meta.get("calls_only")
            why = ": it was recorded with --calls-only" if calls_only else ""
            self._contents.placeholder = f"The trace holds no data{why}."
            self._contents.changed()

    def _open(self, first: int, step: int) -> Steps[bool]:
        """Shows the first call from `first` on that has data."""
        session, trace = self.session, self.session.trace
        has_data = partial(carries_data, trace)
        if 0 <= first < len(trace) and has_data(trace.call(first)):
            found: int | None = first
        else:
            found = yield from find_call(trace, first, step, _has_notes, has_data)
        if found is None:
            return False
        if not (pieces := (yield from session.pieces(trace.call(found)))):
            return (yield from self._open(found + step, step))
        self._pieces, self._call, session.call = pieces, found, found
        self._shown = found, session.index is not None
        largest = max(range(len(pieces)), key=lambda number: len(pieces[number].data))
        wanted, self.wanted = self.wanted, None
        yield from self._show(largest if wanted is None else min(wanted, len(pieces) - 1))
        return True

    def _show(self, number: int) -> Steps[None]:
        contents, piece, index = self._contents, self._pieces[number], self.session.index
        call = self.session.trace.call(self._call)
        known = index.details(call).layout(call) if index else Layout()
        self._piece = number
        if piece.dtype:
            channels = piece.pixel_bytes // np.dtype(piece.dtype).itemsize
            width = piece.row_bytes // (piece.pixel_bytes or 1) or self._guess(piece.dtype).width
            contents.shape = Layout(piece.dtype, width, "RGBA"[:channels] or "R")
            contents.mode = "picture" if piece.row_bytes else "numbers"
        elif known.dtype:
            contents.shape, contents.mode = known, "picture"
        elif len(piece.data) != len(contents.values.data):  # one of the same size is shown alike
            contents.shape, contents.mode = self._guess(likely_dtype(piece.data)), "numbers"
        contents.place(0)
        yield from self._read()

    def _guess(self, dtype: str) -> Layout:
        piece, size = self._pieces[self._piece], np.dtype(dtype).itemsize
        return Layout(dtype, piece.row_bytes // size or likely_width(len(piece.data) // size))

    def _read(self) -> Steps[None]:
        contents = self._contents
        contents.values = Values(self._pieces[self._piece].data, contents.shape.dtype)
        contents.summary = None
        if len(contents.values.data) > CHUNK_BYTES:  # summarising it is slow
            self._redraw()
        contents.summary = yield from contents.values.summary(_BINS)
        self._redraw()

    def _redraw(self) -> None:
        contents = self._contents
        dtype, width, channels, _ = contents.shape
        height = len(contents.values) // (width * len(channels))
        how = {"hex": "hex", "numbers": dtype}.get(
            contents.mode,
            f"{width}×{height} {f'{channels} ' * (len(channels) > 1)}{dtype}",  # noqa: RUF001
        )
        function = self.session.trace.call(self._call).function
        contents.entitle(f"Call {self._call} {function}", how)
        contents.changed()
        self._about.show(lambda width: list(self._rows(width)), anew=False)

    def _rows(self, width: int) -> Iterator[Row]:
        for number, piece in enumerate(self._pieces):
            mark = " ▶ " if number == self._piece else "   "
            text = styled((mark, "key"), f"{piece.title} {size_text(len(piece.data))}")
            yield Row(text, Link("data", number))
        yield BLANK
        if summary := self._contents.summary:
            yield from summary_rows(summary, self._contents.values.dtype, width)

    def action_next_mode(self) -> None:
        contents = self._contents
        if self._pieces:
            contents.mode = MODES[(MODES.index(contents.mode) + 1) % len(MODES)]
            contents.place(0)
            self._redraw()

    def action_next_type(self, step: int) -> None:
        contents = self._contents
        if self._pieces:
            contents.shape = self._guess(
                DTYPES[(DTYPES.index(contents.shape.dtype) + step) % len(DTYPES)]
            )
            contents.mode = contents.mode.replace("hex", "numbers")
            self.session.perform(self, self._read())

    def action_ask_width(self) -> None:
        def apply(text: str) -> None:
            if not (
                found := re.fullmatch(r"\s*([1-9][0-9]{0,8})\s*([RGBAX]{2,4})?\s*", text.upper())
            ):
                raise OfftraceError("write the pixels in a row, and any channels: 640, or 640 RGBA")
            self._contents.shape = Layout(
                self._contents.shape.dtype, int(found[1]), found[2] or "R"
            )
            self._contents.mode = "picture"
            self._redraw()

        if self._pieces:
            self.app.push_screen(
                Prompt("Width", "pixels in a row, and any channels: 640, or 640 RGBA", apply)
            )

    def action_seek(self, step: int) -> None:
        def seek() -> Steps[None]:
            if 0 <= self._piece + step < len(self._pieces):
                yield from self._show(self._piece + step)
                return
            self.wanted = 0 if step > 0 else sys.maxsize
            if not (yield from self._open(self._call + step, step)):
                self.wanted = None
                self.notify(f"No {'later' if step > 0 else 'earlier'} call has data.")

        self.session.perform(self, seek())

    def action_first_nan(self) -> None:
        contents = self._contents
        if contents.summary and contents.summary.first_nan is not None:
            contents.mode = "numbers"
            self._redraw()
            contents.place(contents.summary.first_nan // contents.per_line)
