"""The Data tab: any memory at the selected call, from the trace or from a replay."""

import asyncio
import itertools
import re
import sys
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from offtrace.replay.engine.settings import Tolerance
from offtrace.replay.tools.history.flow import Part
from offtrace.replay.tools.history.shapes import element_at, parsed_place
from offtrace.replay.tools.history.watch_plan import Spot
from offtrace.tracer.analysis.contents import DTYPES, carries_data, likely_dtype
from offtrace.tracer.analysis.details import Layout
from offtrace.tracer.analysis.selection import find_call
from offtrace.tracer.analysis.text import counted, size_text
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.data import CHUNK_BYTES
from offtrace.tracer.trace.records import HAS_NOTES
from offtrace.tracer.trace.symbols import short_name
from offtrace.ui.tui.comparing import compared_versions
from offtrace.ui.tui.contents import MODES, Contents
from offtrace.ui.tui.data_panel import DataPanel
from offtrace.ui.tui.dialogs import Prompt
from offtrace.ui.tui.element_history import ElementHistory
from offtrace.ui.tui.items import Item, Versions, describe, items_at, named
from offtrace.ui.tui.links import BLANK, Focus, Row, styled, wrapped
from offtrace.ui.tui.pair import Pair, Side
from offtrace.ui.tui.session import Session, start
from offtrace.ui.tui.view import View

_POLL_SECONDS, _TICKS_TO_PROGRESS = 0.02, 15
_TWO_SIDES = 100  # columns, from which on before and after stand side by side
_ASK = "Enter fetches it by a replay, which runs the trace's code."


def _may_have_data(batch: Batch) -> Column:
    return np.asarray((batch.columns.flags & HAS_NOTES != 0) | (batch.columns.launch >= 0))


def _has_data(call: Call) -> bool:
    return call.launch is not None or carries_data(call)


class Data(View):
    TITLE, FIRST_PANE = "Data", "contents"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("full_stop", "seek(1)", "Buffer", key_display=", ."),
        Binding("comma", "seek(-1)", show=False),
        Binding("v", "next_view", "Before/after"),
        Binding("at", "ask_element", "Element"),
        Binding("c", "next_difference(1)", "Change"),
        Binding("C", "next_difference(-1)", show=False),
        Binding("m", "next_mode", "Mode"),
        Binding("t", "next_type(1)", "Type"),
        Binding("T", "next_type(-1)", show=False),
        Binding("w", "ask_width", "Width"),
        Binding("M", "toggle_marks", show=False),
        Binding("exclamation_mark", "first_nan", show=False),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.contents, self._panel = Contents(), DataPanel(session)
        self.history = ElementHistory(session)
        self.contents.redrawn = self._redraw
        self.wanted: Focus | None = None
        self._unmet: Focus | None = None  # until a replay has brought it
        self._place: tuple[int, ...] | None = None  # an element that was asked for meanwhile
        self.item: Item | None = None
        self._items: list[Item] = []
        self._call, self._selected = 0, -1  # they differ where the selected call has no data
        self._state: object = None
        self._versions, self._view = Versions(), 0
        self._views: list[tuple[Pair, list[Side]]] = []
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
    def subject(self) -> int:
        return self.history.chosen.call if self.history.chosen else self._call

    @property
    def memory_name(self) -> str:
        chosen = self.history.chosen
        return chosen.name if chosen else self.item.name if self.item else ""

    def here(self, call: int) -> Focus:
        """The same memory and element, at another call."""
        item, size = self.item, self._itemsize
        if not item or not item.part:
            return Focus(call)
        offset = item.offset_in_part(self.contents.element * size) if self.contents.pair else None
        return Focus(
            call, item.part, self._unmet.offset if self._unmet and offset is None else offset
        )

    @property
    def _itemsize(self) -> int:
        return np.dtype(self.contents.shape.dtype or "uint8").itemsize

    def _again(self) -> Focus:
        """What is shown now."""
        if self.item and self.item.piece:
            return self._panel.focus_on(self.item)._replace(
                offset=self.contents.element * self._itemsize
            )
        return self.here(self._call)

    def bookmark(self) -> Any:
        return self._again()

    def return_to(self, bookmark: Any) -> None:
        self.wanted = bookmark

    def update(self) -> None:
        session = self.session
        session.want_flow()
        flows = [each.flow and each.flow.calls for each in (session, session.other) if each]
        state = session.index, session.may_run, session.edit, len(session.partners), flows
        focus, self.wanted = self.wanted, None
        if not focus and session.call != self._selected:
            focus = Focus(session.call)
        elif not focus and state != self._state:
            focus = self._unmet or self._again()
        self._state, self._selected = state, session.call
        if not len(session.trace):
            self._selected = -1
            self._say("No call has been recorded.")
        elif focus:
            self._unmet = focus
            self.workers.cancel_group(self, "replay")
            session.perform(self, self._look(focus))

    def _look(self, focus: Focus) -> Steps[None]:
        session, trace = self.session, self.session.trace
        call = trace.call(focus.call)
        items = yield from items_at(session, call)
        if not (items or focus.memory or call.launch is not None):
            near = yield from find_call(trace, call.id + 1, 1, _may_have_data, _has_data)
            if near is None:
                near = yield from find_call(trace, call.id - 1, -1, _may_have_data, _has_data)
            call = call if near is None else trace.call(near)
            items = yield from items_at(session, call)
        self._call = call.id
        self._unmet = focus
        item = self._choose(focus, items)
        self._items, self.item = items, item
        for each in items:
            yield from describe(session, call, each)
        self._versions = (
            (yield from compared_versions(session, call, items, item)) if item else Versions()
        )
        if self._versions.own:
            yield from self._read(focus)
        else:
            self._say(self._why_empty(call))
        if self._versions.is_pending:
            start(self, self._wait, "replay")
        elif not self._versions.needs_replay and (item or session.flow_at(call.id)):
            self._unmet = None

    def _choose(self, focus: Focus, items: list[Item]) -> Item | None:
        """Adds the wanted memory to the items, if the call does not use it."""
        flow, part = self.session.flow_at(self._call), focus.memory
        if isinstance(part, str):
            try:
                part = named(items, flow, self._call, part) if flow else None
            except OfftraceError:
                part = None
        if part:
            same = [item for item in items if item.part == part]
            if found := next((item for item in same if item.is_whole or focus.seek), None):
                return found
            items.insert(0, Item(part.name, part, is_added=True))
            return items[0]
        if focus.piece is not None and (pieces := [item for item in items if item.piece]):
            return pieces[min(focus.piece, len(pieces) - 1)]
        if focus.item is not None and items:
            return items[min(focus.item, len(items) - 1)]
        return max(items, key=lambda i: (not i.piece, bool(i.is_written), i.size), default=None)

    async def _wait(self) -> None:
        """Looks again once a replay has brought more."""
        session, call = self.session, self.session.trace.call(self._call)
        assert self.item
        session.report("fetch", "replaying…")
        try:
            for tick in itertools.count(1):
                await asyncio.sleep(_POLL_SECONDS)
                found = await session.run(compared_versions(session, call, self._items, self.item))
                if not found.is_pending or len(found.own) > len(self._versions.own):
                    break
                if not found.own and not tick % _TICKS_TO_PROGRESS:
                    self._say(self._why_empty(call))
        finally:
            session.report("fetch", "")
        if focus := self._unmet:
            session.perform(
                self, self._look(self._again() if self._versions.own and not focus.seek else focus)
            )

    def _why_empty(self, call: Call) -> str:
        session, versions = self.session, self._versions
        if session.trace.meta.get("calls_only"):
            return "The trace holds no data: it was recorded with --calls-only."
        if versions.is_pending and session.inspector:
            share = min(session.inspector.position / max(call.id, 1), 0.99)
            return f"Replaying up to call {call.id}… {share:.0%}"
        if versions.needs_replay:
            what = "This launch's memory" if call.launch is not None else "This memory"
            return f"{what} is not recorded in the trace.\n{_ASK}"
        if not session.flow_at(call.id):
            return "Reading the trace…"
        if call.launch is not None and not self.item:
            return "This launch did not run, or was given no memory."
        return versions.remark or "The trace holds no data."

    def _say(self, text: str) -> None:
        def rows(width: int) -> Iterator[Row]:
            for number, line in enumerate(text.split("\n")):
                yield BLANK
                yield from wrapped(styled(" "), styled((line, "key" if number else "")), width)

        self._views, self.contents.pair = [], None
        self.contents.message = lambda width: list(rows(width))
        self._redraw()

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
        contents, versions, layout = self.contents, self._versions, self._layout(self.item)
        own = Pair([Side.of(each, layout.dtype) for each in versions.own])
        compared = Pair([Side.of(each, layout.dtype) for each in versions.compared], True)
        if len(own.subject.values.data) > 16 * CHUNK_BYTES:  # examining it is slow
            self._say(f"Reading {size_text(self.item.size)}…")
        tolerance = Tolerance().over(self.session.trace)
        yield from own.examine(tolerance)
        if compared.sides:
            yield from compared.examine(tolerance)
        self._views = self._views_of(own, compared)
        old, (x, y), was_flat = contents.grid, contents.pixel, not contents.grid.width
        old_count = len(contents.pair or ()) // len(old.channels)
        modes = (self._modes[key] for key in self._keys() if key in self._modes)
        contents.shape, contents.mode = (
            layout,
            next(modes, "picture" if layout.width else "numbers"),
        )
        contents.pair = pair = self._views[self._view % len(self._views)][0]
        grid = contents.grid
        if old.width != grid.width:
            contents.fit()
        if focus.seek:
            self._view, contents.pair = 0, (pair := self._views[0][0])
        found = pair.first_nan() if focus.seek == "nan" else pair.next_mark(0, 1)
        if focus.seek and found is not None:
            contents.element = found
        elif focus.offset is not None and (self.item.is_whole or not focus.memory):
            contents.element = focus.offset // self._itemsize
        elif not was_flat and grid.width == old.width:  # the same pixel of another picture
            contents.element = (y * grid.width + x) * len(grid.channels)
        elif old_count not in (0, len(pair)):
            contents.element = 0
        self._redraw()
        try:
            self._go_to_place()
        except OfftraceError as error:
            self.session.tell(str(error), bad=True)

    def _views_of(self, own: Pair, compared: Pair) -> list[tuple[Pair, list[Side]]]:
        """What `v` goes through: a pair, and which of its sides are drawn."""
        views: list[tuple[Pair, list[Side]]] = []
        if compared.differences:
            views += [(compared, compared.sides), *((compared, [s]) for s in compared.sides[::-1])]
        if not own.differences:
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
        contents.entitle(what, item.title if item else "")
        self._panel.show_call(call, self._items, item, contents, self._versions.remark)
        self.history.mark(self._call)

    def _remark(self, pair: Pair) -> Iterator[tuple[str, str]]:
        versions = self._versions
        if pair.differences:
            verb = "differ" + "s" * (pair.differences == 1) if pair.is_comparison else "changed"
            yield f" · {pair.differences:,} {verb}", "error" if pair.is_comparison else "changed"
        elif len(versions.own) > 1 and self.item:
            yield " · unchanged", "faint"
        if versions.compared and not any(each.is_comparison for each, _ in self._views):
            yield f" · {versions.compared[0].label} = {versions.compared[1].label}", "good"

    def _set(self, layout: Layout, mode: str) -> None:
        offset = self.contents.element * self._itemsize
        for key in self._keys():
            self._layouts[key], self._modes[key] = layout, mode

        def read() -> Steps[None]:
            yield from self._read(Focus(self._call))
            self.contents.put(offset // self._itemsize)

        self.session.perform(self, read())

    def action_next_mode(self) -> None:
        if self.contents.pair:
            mode = self.contents.mode = MODES[(MODES.index(self.contents.mode) + 1) % len(MODES)]
            self._modes |= dict.fromkeys(self._keys(), mode)
            self._redraw()

    def action_next_type(self, step: int) -> None:
        contents = self.contents
        if contents.pair:
            dtype, width, channels, _ = contents.shape
            new = DTYPES[(DTYPES.index(dtype) + step) % len(DTYPES)]
            is_same_size = np.dtype(new).itemsize == self._itemsize
            row = width * len(channels) * self._itemsize // np.dtype(new).itemsize
            layout = contents.shape._replace(dtype=new) if is_same_size else Layout(new, row)
            self._set(layout, contents.mode.replace("hex", "numbers"))

    def action_ask_width(self) -> None:
        def apply(text: str) -> None:
            found = re.fullmatch(r"\s*([1-9][0-9]{0,8})\s*([RGBAX]{2,4})?\s*", text.upper())
            if not found:
                raise OfftraceError(f"write the {hint}")
            layout = Layout(self.contents.shape.dtype, int(found[1]), found[2] or "R")
            if layout.width * len(layout.channels) > len(self.contents.pair or ()):
                raise OfftraceError(
                    f"it has only {counted(len(self.contents.pair or ()), 'element')}"
                )
            self._set(layout, "picture")

        hint = "pixels in a row, and any channels: 640, or 640 RGBA"
        if self.contents.pair:
            self.app.push_screen(Prompt("Width", hint, apply))

    def action_ask_element(self) -> None:
        if self.item:
            hint = "an index such as 512, or a pixel's x and y such as 5,3"
            self.app.push_screen(Prompt("Element", hint, self.go_to_element))

    def go_to_element(self, text: str) -> None:
        if not self.item:
            raise OfftraceError("no memory is shown here")
        self._place = parsed_place(text)
        self._go_to_place()

    def _go_to_place(self) -> None:
        if self._place and self.item and (pair := self.contents.pair):
            place, self._place = self._place, None
            self.contents.put(element_at(self.contents.grid, place, len(pair), self.item.title))

    def action_next_view(self) -> None:
        if len(self._views) > 1:
            self._view = (self._view + 1) % len(self._views)
            self._redraw()
        elif self._views:
            self.session.tell("There is only one version: this call leaves it as it was.")

    def action_toggle_marks(self) -> None:
        self.contents.marked = not self.contents.marked
        self._redraw()

    def action_next_difference(self, step: int) -> None:
        if pair := self.contents.pair:
            channels = len(self.contents.shape.channels) if self.contents.mode == "picture" else 1
            start = self.contents.element // channels * channels + (channels if step > 0 else -1)
            found = pair.next_mark(start % len(pair), step)
            self.session.tell("Nothing changed here.") if found is None else self.contents.put(
                found
            )

    def action_first_nan(self) -> None:
        if pair := self.contents.pair:
            found = pair.first_nan()
            self.session.tell("There is no NaN here.") if found is None else self.contents.put(
                found
            )

    def action_seek(self, step: int) -> None:
        def seek() -> Steps[None]:
            session = self.session
            used = [item for item in self._items if not item.is_added]
            at = used.index(self.item) + step if self.item in used else (len(used) - 1) * (step < 0)
            if 0 <= at < len(used):
                yield from self._look(self._panel.focus_on(used[at]))
                return
            found = yield from find_call(
                session.trace, self._call + step, step, _may_have_data, _has_data
            )
            if found is None:
                session.tell(f"No {'later' if step > 0 else 'earlier'} call has data.")
                return
            session.call = self._selected = found
            yield from self._look(Focus(found, item=0 if step > 0 else sys.maxsize))

        self.workers.cancel_group(self, "replay")
        self.session.perform(self, seek())

    def show_history(self) -> None:
        """Of the element under the cursor; in a picture, of all its pixel's channels."""
        item, contents = self.item, self.contents
        if not (item and contents.pair):
            return
        grid, size = contents.grid, self._itemsize
        count = len(grid.channels) if contents.mode == "picture" else 1
        offset = item.offset_in_part(contents.element // count * count * size)
        if not item.part or offset is None:
            self.session.tell("Which device memory these bytes are is not known.", bad=True)
            return
        layout = grid if item.is_whole else Layout(grid.dtype)
        self.history.trace_back(Spot(item.part, offset, count * size), layout)
