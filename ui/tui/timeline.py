"""Threads and queues along the time axis."""

from typing import ClassVar

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from offtrace.tracer.analysis.text import duration_text
from offtrace.tracer.analysis.timeline import Cells
from offtrace.ui.tui.details import Details
from offtrace.ui.tui.lanes import LABEL, Window, axis_lines, lane_line, legend_lines, memory_lines
from offtrace.ui.tui.lines import drawn
from offtrace.ui.tui.links import styled
from offtrace.ui.tui.session import Session
from offtrace.ui.tui.view import View

_LEAST_NS = 100


class _Chart(ScrollView, can_focus=True, inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("plus,equals_sign", "zoom(0.5)", "Zoom", key_display="+ -"),
        Binding("minus", "zoom(2)", show=False),
        Binding("l,right,d", "pan(0.2)", "Pan", key_display="← →"),
        Binding("h,left,a", "pan(-0.2)", show=False),
        Binding("c", "close_in", "To call"),
        Binding("0", "zoom(1e18)", "All"),
        Binding("j,down", "app.step(1)", show=False),
        Binding("k,up", "app.step(-1)", show=False),
        Binding("space,pagedown", "page_down", show=False),
        Binding("b,pageup", "page_up", show=False),
        Binding("g,home", "pan(-1e18)", show=False),
        Binding("G,end", "pan(1e18)", show=False),
    ]
    ALLOW_SELECT = False

    class Picked(Message):
        pass

    def __init__(self, session: Session) -> None:
        super().__init__(id="chart")
        self.session = session
        self.span: tuple[float, float] | None = None  # None shows the whole trace, even as it grows
        self._rows: list[tuple[Text, Cells | None]] = []

    @property
    def _columns(self) -> int:
        return max(self.scrollable_content_region.width - LABEL - 1, 1)

    @property
    def _extent(self) -> tuple[float, float]:
        start, end = self.session.index.timeline.extent if self.session.index else (0, 0)
        return start, max(end, start + _LEAST_NS)

    @property
    def _window(self) -> tuple[float, float]:
        return self.span or self._extent

    def _selected(self) -> tuple[int, int]:
        """From the call's start to its end, or to the end of its command."""
        call, index = self.session.trace.call(self.session.call), self.session.index
        run = index.timeline.run_of(call.id) if index else None
        end = call.start_ns + (call.duration_ns or 0)
        return call.start_ns, max(end, run.start_ns + run.duration_ns if run else 0)

    def _look(self, start: float, length: float) -> None:
        first, last = self._extent
        length = max(length, _LEAST_NS)
        start = max(first, min(start, last - length))
        self.span = (start, start + length) if length < last - first else None
        self.redraw()

    def follow_selection(self) -> None:
        start, end = self._window
        if len(self.session.trace) and not start <= (at := self._selected()[0]) < end:
            self._look(at - (end - start) / 2, end - start)
        else:
            self.redraw()

    def action_zoom(self, factor: float, about: float | None = None) -> None:
        start, end = self._window
        if about is None:
            about = self._selected()[0] if len(self.session.trace) else start
            about = about if start <= about <= end else (start + end) / 2
        self._look(about - (about - start) * factor, (end - start) * factor)

    def action_pan(self, share: float) -> None:
        start, end = self._window
        self._look(start + share * (end - start), end - start)

    def action_close_in(self) -> None:
        if len(self.session.trace):
            start, end = self._selected()
            self._look(start - (end - start) / 2, 2 * (end - start))

    def _time_at(self, x: int) -> float:
        start, end = self._window
        return start + (x - LABEL + 0.5) * (end - start) / self._columns

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(event, 0.7)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(event, 1 / 0.7)

    def _wheel(self, event: events.MouseEvent, factor: float) -> None:
        if (at := event.get_content_offset(self)) and at.x >= LABEL:
            event.prevent_default().stop()
            self.action_zoom(factor, self._time_at(at.x))

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button and event.delta_x:
            self.action_pan(-event.delta_x / self._columns)

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if not at or not 0 <= at.x - LABEL < self._columns:
            return
        rows = self._rows[self.scroll_offset.y + at.y :][:1]
        if rows and (cells := rows[0][1]) and (call := cells.spans["call"][at.x - LABEL]) >= 0:
            self.session.call = int(call)
            self.post_message(self.Picked())

    def on_resize(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        start, end = self._window
        index = self.session.index
        self.border_title = styled("Timeline", f" · {duration_text(end - start)} across")
        if not index or not len(index.trace):
            self._rows = [
                (styled((" No call was recorded." if index else " Adding up…", "faint")), None)
            ]
        else:
            window, trace = Window(start, end, self._columns), index.trace
            lanes = index.timeline.cells(*window)
            airy = self.app.size.height >= 3 * len(lanes) + 20
            self._rows = [(text, None) for text in axis_lines(window, self._selected()[0])]
            for lane, cells in lanes.items():
                line = lane_line(trace, lane, cells, self.session.call)
                self._rows += [(line, cells), *[(styled(), None)] * airy]
            below = memory_lines(index.timeline, window)
            below += legend_lines(trace, lanes.values(), self._columns)
            if not trace.meta.get("timing"):
                below.append(
                    styled(" " * LABEL, ("To see the queues, record with --timing.", "comment"))
                )
            self._rows += [(text, None) for text in below]
        self.virtual_size = Size(0, len(self._rows))
        self.styles.height = len(self._rows) + self.styles.gutter.height
        self.refresh()

    def render_line(self, y: int) -> Strip:
        index = y if y < 2 else self.scroll_offset.y + y  # the axis stays
        text = self._rows[index][0] if index < len(self._rows) else styled()
        return drawn(self, text).crop_extend(0, self.size.width, self.rich_style)


class Timeline(View):
    TITLE, FIRST_PANE = "Timeline", "chart"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._chart, self._details = _Chart(session), Details(session, "timeline-details")

    def compose(self) -> ComposeResult:
        yield self._chart
        yield self._details

    def update(self) -> None:
        self._chart.follow_selection()
        self._details.show_call(self.session.call)

    @on(_Chart.Picked)
    def _picked(self) -> None:
        self.update()
