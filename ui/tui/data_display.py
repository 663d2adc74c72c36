"""The Data tab's panes: shows the versions of one item in the type and shape that fit."""

from collections.abc import Iterator

import numpy as np
from textual.app import ComposeResult
from textual.containers import Container

from offtrace.replay.engine.settings import Tolerance
from offtrace.replay.tools.history.flow import Part
from offtrace.replay.tools.history.shapes import element_at
from offtrace.tracer.analysis.contents import likely_dtype
from offtrace.tracer.analysis.details import Layout
from offtrace.tracer.analysis.text import size_text
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.data import CHUNK_BYTES
from offtrace.tracer.trace.symbols import short_name
from offtrace.ui.tui.contents import Contents
from offtrace.ui.tui.data_panel import DataPanel
from offtrace.ui.tui.element_history import ElementHistory
from offtrace.ui.tui.items import Item, Versions
from offtrace.ui.tui.links import BLANK, Focus, Row, styled, wrapped
from offtrace.ui.tui.pair import Pair, Side
from offtrace.ui.tui.session import Session
from offtrace.ui.tui.view import View

_LONGEST_TITLE = 40  # so that the memory's name fits after it
_TWO_SIDES = 100  # columns, from which on before and after stand side by side


class DataDisplay(View):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.contents, self._panel = Contents(), DataPanel(session)
        self.history = ElementHistory(session)
        self.contents.redrawn = self._redraw
        self._call = 0
        self._items: list[Item] = []
        self.item: Item | None = None
        self._versions = Versions()
        self._has_holes = False  # memory that nobody wrote, among what was compared
        self._views: list[tuple[Pair, list[Side]]] = []
        self._view = 0
        self._place: tuple[int, ...] | None = None  # an element that was asked for ahead of time
        # What the user set, by the memory and by its size.
        self._layouts: dict[Part | int, Layout] = {}
        self._modes: dict[Part | int, str] = {}

    def compose(self) -> ComposeResult:
        with Container(id="data-panes"):
            yield self.contents
            yield self._panel
        yield self.history

    @property
    def call(self) -> int:
        return self._call

    @property
    def _itemsize(self) -> int:
        return np.dtype(self.contents.shape.dtype or "uint8").itemsize

    def _say(self, text: str) -> None:
        self._put_message(text)
        self._redraw()

    def _put_message(self, text: str) -> None:
        def rows(width: int) -> Iterator[Row]:
            for number, line in enumerate(text.split("\n")):
                yield BLANK
                yield from wrapped(styled(" "), styled((line, "key" if number else "")), width)

        self._views, self.contents.pair = [], None
        self.contents.message = lambda width: list(rows(width))

    def _keys(self) -> list[Part | int]:
        """Under which the user's choices for the item are kept. Images have rows of their own."""
        item, flow = self.item, self.session.flow
        if not item:
            return []
        is_image = item.part and flow and item.part.memory.key in flow.images
        keys: list[Part | int] = [item.part] if item.part and item.is_whole else []
        return keys if keys and is_image else [*keys, item.size]

    def _layout(self, item: Item) -> Layout:
        """What was set for other memory of this size serves where nothing better is known."""
        own, *alike = self._keys()
        known = self._layouts.get(own) or item.layout
        like = self._layouts.get(alike[0]) if alike and own not in self._layouts else None
        if like and known.dtype in ("", like.dtype):
            return like
        return known._replace(dtype=known.dtype or likely_dtype(self._versions.own[-1].data))

    def _read(self, focus: Focus) -> Steps[None]:
        assert self.item
        versions, layout = self._versions, self._layout(self.item)
        own = Pair([Side.of(each, layout.dtype) for each in versions.own])
        compared = Pair([Side.of(each, layout.dtype) for each in versions.compared], True)
        if len(own.subject.values.data) > 16 * CHUNK_BYTES:  # examining it is slow
            self._say(f"Reading {size_text(self.item.size)}…")
        tolerance = Tolerance().over(self.session.trace)
        yield from own.examine(tolerance)
        if compared.sides:
            yield from compared.examine(tolerance)
        self._views = self._views_of(own, compared)
        self._has_holes = any(each.summary and each.summary.unwritten for each in compared.sides)
        self._view = 0 if focus.seek else self._view
        self._present(focus, layout)

    def _present(self, focus: Focus, layout: Layout) -> None:
        """The cursor stays where it is, unless the focus or the new shape say otherwise."""
        assert self.item
        contents = self.contents
        old, (x, y), old_count = contents.grid, contents.pixel, len(contents.pair or ())
        modes = (self._modes[key] for key in self._keys() if key in self._modes)
        contents.mode = next(modes, "picture" if layout.width else "numbers")
        pair = self._views[self._view % len(self._views)][0]
        contents.shape, contents.pair = layout, pair
        grid = contents.grid
        if old.width != grid.width:
            contents.fit()
        found = pair.first_nan() if focus.seek == "nan" else pair.next_mark(0, 1)
        if focus.seek and found is not None:
            contents.element = found
        elif focus.offset is not None and (self.item.is_whole or not focus.memory):
            contents.element = focus.offset // self._itemsize
        elif old.width and grid.width == old.width:  # the same pixel of another picture
            contents.element = (y * grid.width + x) * len(grid.channels)
        elif old_count not in (0, len(pair)):
            contents.element = 0
        self._redraw()
        try:
            self._go_to_place()
        except OfftraceError as error:
            self.session.tell(str(error), bad=True)

    def _go_to_place(self) -> None:
        if self._place and self.item and (pair := self.contents.pair):
            place, self._place = self._place, None
            self.contents.put(element_at(self.contents.grid, place, len(pair), self.item.title))

    def _views_of(self, own: Pair, compared: Pair) -> list[tuple[Pair, list[Side]]]:
        """What `v` goes through: a pair, and which of its sides are drawn."""
        views: list[tuple[Pair, list[Side]]] = []
        if compared.sides and not compared.is_same:
            views += [(compared, compared.sides), *((compared, [s]) for s in compared.sides[::-1])]
        if own.is_same:
            own.sides, own.marks = own.sides[-1:], None
            return views if views and self.item and self.item.piece else [*views, (own, own.sides)]
        apart = [(own, [side]) for side in reversed(own.sides)]
        before = own.sides[0].summary
        is_wide = self.app.size.width >= _TWO_SIDES and before and before.unwritten < before.count
        return views + ([(own, own.sides), *apart] if is_wide else [*apart, (own, own.sides)])

    def _redraw(self) -> None:
        contents, trace, item = self.contents, self.session.trace, self.item
        if self._views:
            contents.pair, contents.shown = self._views[self._view % len(self._views)]
            contents.remark = styled(*self._remark(contents.pair))
        contents.changed()
        if not len(trace):
            return
        call = trace.call(self._call)
        what = f"Call {call.id} {call.function}"
        what = what if call.launch is None else f"Launch {call.launch} {short_name(call.kernel)}"
        what = what[:_LONGEST_TITLE] + "…" * (len(what) > _LONGEST_TITLE)
        contents.entitle(what, item.title if item else "")
        self._panel.show_call(call, self._items, item, contents, self._versions.remark)
        self.history.mark(self._call)

    def _remark(self, pair: Pair) -> Iterator[tuple[str, str]]:
        versions = self._versions
        if pair.differences:
            verb = "differ" + "s" * (pair.differences == 1) if pair.is_comparison else "changed"
            yield f" · {pair.differences:,} {verb}", "error" if pair.is_comparison else "changed"
        elif not pair.is_same:
            yield " · too large to compare" if pair.marks is None else " · other size", "warning"
        elif len(versions.own) > 1:
            yield " · unchanged", "faint"
        if versions.compared and not any(each.is_comparison for each, _ in self._views):
            yield f" · {versions.compared[0].label} = {versions.compared[1].label}", "good"
            yield " where written" * self._has_holes, "warning"
