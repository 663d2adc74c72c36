"""The pane that shows memory as numbers, a picture or hex, with a cursor on one element."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
from rich.segment import Segment
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.strip import Strip

from offtrace.replay.tools.history.shapes import place_text
from offtrace.tracer.analysis.contents import likely_width
from offtrace.tracer.analysis.details import Layout
from offtrace.tracer.trace.columns import Column
from offtrace.ui.tui.lines import Lines, drawn
from offtrace.ui.tui.links import Row, fitted, styled
from offtrace.ui.tui.numbers import Table, number_text
from offtrace.ui.tui.pair import Pair, Side
from offtrace.ui.tui.pictures import Viewport, bracket, line_of, picture_of

MODES = ("numbers", "picture", "hex")
_STRIDE = 8  # steps, with Shift


class Contents(Lines):
    """A heading above and a read-out below stay in place. Two sides scroll as one."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "app.element_history", "History"),
        Binding("plus,equals_sign", "zoom(1)", "Zoom", key_display="+ -"),
        Binding("minus", "zoom(-1)", show=False),
        Binding("0", "zoom(-64)", show=False),
        Binding("shift+right", f"shift({_STRIDE})", show=False),
        Binding("shift+left", f"shift({-_STRIDE})", show=False),
        Binding("shift+down", f"move({_STRIDE})", show=False),
        Binding("shift+up", f"move({-_STRIDE})", show=False),
    ]

    def __init__(self) -> None:
        super().__init__("contents", "Data")
        self.pair: Pair | None = None
        self.shown: Sequence[Side] = ()
        self.shape, self.mode, self.element, self.marked = Layout(), MODES[0], 0, True
        self.remark = styled()  # after the subject's label
        self.message: Callable[[int], Sequence[Row]] = lambda width: ()  # in place of a pair
        self.redrawn: Callable[[], object] = int  # in another mode
        self._viewport, self._table = Viewport(), list[Table]()
        self._dots: dict[Side, Column] = {}
        self._drawn_for: object = None
        self._rows: Sequence[Row] = ()

    @property
    def grid(self) -> Layout:
        """`shape`, with a width guessed for a picture that has none."""
        if self.mode != "picture" or self.shape.width or not self.pair:
            return self.shape
        return self.shape._replace(width=likely_width(len(self.pair)))

    @property
    def _is_picture(self) -> bool:
        return self.mode == "picture" and self.pair is not None

    @property
    def _head(self) -> int:
        if not self.pair:
            return 0
        return 1 + (self.mode == "numbers" and bool(self.shape.width))

    @property
    def _foot(self) -> int:
        return len(self.pair.sides) if self.pair else 0

    @property
    def room(self) -> Size:
        width, height = self.scrollable_content_region.size
        return Size(width, max(height - self._head - self._foot, 0))

    @property
    def _side_width(self) -> int:
        return max(self.room.width // max(len(self.shown), 1), 3)

    @property
    def count(self) -> int:
        if not self.pair:
            return len(self._rows)
        return 0 if self._is_picture or not self._table else self._table[0].lines

    @property
    def pixel(self) -> tuple[int, int]:
        grid = self.grid
        y, x = divmod(self.element // len(grid.channels), grid.width or 1)
        return x, y

    def shows_cursor(self) -> bool:
        return False

    def changed(self) -> None:
        self._rows = () if self.pair else self.message(self.room.width)
        if pair := self.pair:
            left = self._table[0].left if self._table else 0
            self._table = [Table(pair, self.shape, self.mode == "hex", self._side_width, left)]
            view, grid = self._viewport, self.grid
            view.width = grid.width or 1
            view.height = max(len(pair) // (view.width * len(grid.channels)), 1)
            view.columns, view.rows = self._side_width - 2, max(2 * self.room.height, 1)
        self.virtual_size = Size(0, self.count + self._head + self._foot)
        self._drawn_for = None
        self.put(self.element) if self.pair else self._show_from(0)

    def put(self, element: int) -> None:
        """Moves the cursor, and scrolls to it."""
        self.element = max(0, min(element, len(self.pair) - 1)) if self.pair else element
        if self._is_picture:
            x, y = self.pixel
            self._viewport.follow(x, min(y, self._viewport.height - 1))
            self._show_from(0)
        elif self.pair and self._table:
            table = self._table[0]
            table.follow(self.element * table.unit)
            super().place(self.element * table.unit // table.per_line)

    def place(self, index: int) -> None:
        """To this line of the table, in the same column."""
        if not self.pair:
            super().place(index)
        elif self._table and not self._is_picture:
            index, table = max(0, min(index, self.count - 1)), self._table[0]
            self.put(self.element + (index - self.cursor) * table.per_line // table.unit)

    def fit(self) -> None:
        self._viewport.zoom = None

    def _move_by(self, across: int, down: int) -> None:
        view, (x, y) = self._viewport, self.pixel
        self._put_pixel(x + across * view.step, y + down * view.step)

    def _put_pixel(self, x: int, y: int) -> None:
        view = self._viewport
        x, y = max(0, min(x, view.width - 1)), max(0, min(y, view.height - 1))
        self.put((y * view.width + x) * len(self.shape.channels))

    def action_move(self, by: int) -> None:
        self._move_by(0, by) if self._is_picture else super().action_move(by)

    def action_shift(self, by: int) -> None:
        self._move_by(by, 0) if self._is_picture else self.put(self.element + by)

    def action_page(self, pages: float) -> None:
        if abs(pages) > 1:
            self.put(0 if pages < 0 else len(self.pair or ()))
        elif self._is_picture:
            x, y = self.pixel
            self._put_pixel(x, y + round(pages * self._viewport.spans()[1] / 2))
        else:
            super().action_page(pages)

    def action_zoom(self, steps: int) -> None:
        if self._is_picture:
            self._viewport.zoom_by(steps, *self.pixel)
        elif self.pair:
            self.mode = "picture"
        self.changed()
        self.redrawn()

    def _put_under(self, event: events.MouseEvent) -> None:
        at = event.get_content_offset(self)
        if not (at and self.pair and 0 <= (y := at.y - self._head) < self.room.height):
            return
        x = at.x % self._side_width
        if self._is_picture:
            self._put_pixel(*self._viewport.pixel_at(max(x - 1, 0), 2 * y))
        else:
            table = self._table[0]
            at_column = min(
                table.left + max(x - table.gutter, 0) // table.cell_width, table.per_line - 1
            )
            self.put(((self.scroll_offset.y + y) * table.per_line + at_column) // table.unit)

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()
        self._put_under(event)
        if event.chain > 1 or not self.pair:
            self.app.simulate_key("enter")

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(event, 1)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(event, -1)

    def _wheel(self, event: events.MouseEvent, steps: int) -> None:
        if self._is_picture:
            event.prevent_default().stop()
            self._put_under(event)
            self.action_zoom(steps)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button and self._is_picture:
            view, (x, y) = self._viewport, self.pixel
            across, down = (round(d / view.scale) for d in (event.delta_x, 2 * event.delta_y))
            view.left, view.top = view.left - across, view.top - down
            self._put_pixel(x - across, y - down)

    def line(self, index: int) -> Text:
        if not self.pair:
            return self._rows[index].text
        table = self._table[0]
        return self._across(
            [table.line(s, index, self.element, marked=self.marked) for s in self.shown]
        )

    def _across(self, texts: Sequence[Text]) -> Text:
        return styled(*(fitted(text, self._side_width) for text in texts))

    def render_line(self, y: int) -> Strip:
        view = self._viewport
        lines = -(-round(view.spans()[1] * view.scale) // 2) if self._is_picture else self.count
        below = y - self._head - min(lines, self.room.height)
        if self.pair and y < self._head:
            heading = [self._table[0].heading() if y else self._label(s) for s in self.shown]
            strip = drawn(self, self._across(heading))
        elif self.pair and below >= 0:
            strip = drawn(self, self._readout(self.pair, below) if below < self._foot else styled())
        elif self._is_picture:
            strip = self._picture_line(y - self._head)
        else:
            return super().render_line(y - self._head)
        return strip.crop_extend(0, self.room.width, self.rich_style)

    def _label(self, side: Side) -> Text:
        grid, pair = self.grid, self.pair or ()
        height = len(pair) // ((grid.width or 1) * len(grid.channels))
        sides = f"{grid.width}×{height} " if grid.width else ""  # noqa: RUF001
        channels = f"{grid.channels} " * (len(grid.channels) > 1)
        shape = " · hex" if self.mode == "hex" else f" · {sides}{channels}{grid.dtype}"
        return styled(
            (f" {side.label}", "bold"),
            self.remark if side is self.shown[-1] else "",
            (shape * (side is self.shown[0]), "faint"),
        )

    def _readout(self, pair: Pair, number: int) -> Text:
        """The values under the cursor, one side above the other."""
        grid, side = self.grid, pair.sides[number]
        first = self.element - self.element % len(grid.channels)
        place = place_text(grid, self.element)
        index = f"element {self.element}" * bool(grid.width)
        lead = styled(" ", (place, "key") if not number else " " * len(place), "  ")
        lead.append(side.label.ljust(max(len(each.label) for each in pair.sides) + 1), "faint")
        room = (self.room.width - lead.cell_len) // len(grid.channels) - 1
        texts = [self._texts(each, first, len(grid.channels), room) for each in pair.sides]
        for channel, text in enumerate(texts[number]):
            is_marked = pair.marks is not None and pair.marks[first + channel :][:1].any()
            role = "error" if pair.is_comparison else "changed"
            widest = max(len(each[channel]) for each in texts)
            lead.append(
                f" {text:>{widest}}",
                "error"
                if text.lstrip("-") in ("nan", "inf")
                else role
                if is_marked and number
                else "number",
            )
        if self._is_picture and self._viewport.scale != 1:
            index += f" · zoom {self._viewport.scale:.0%}"
        if number:
            is_dimmed = self._is_picture and self.marked and 0 < pair.differences < len(pair)
            index = "M undims what is the same" * (is_dimmed and self.shown[-1] is side)
        fits = lead.cell_len + len(index) + 4 <= self.room.width
        return styled(lead, (f"   {index}" * fits, "faint"))

    def _texts(self, side: Side, first: int, count: int, room: int) -> list[str]:
        values = side.values.at(np.arange(first, min(first + count, len(side.values))))
        blanks = side.values.unwritten(values)
        blank = "unwritten" if room >= len("unwritten") else "·"
        texts = [blank if b else str(v) for v, b in zip(values, blanks, strict=True)]
        if max(map(len, texts), default=0) > room:
            texts = [
                blank if b else number_text(v, max(room - 3, 3))
                for v, b in zip(values, blanks, strict=True)
            ]
        return texts + [""] * (count - len(texts))

    def _picture_line(self, y: int) -> Strip:
        assert self.pair
        view, style = self._viewport, self.rich_style
        if self._drawn_for != (state := (view.left, view.top, view.scale)):
            self._drawn_for, self._dots = state, {}
        red, green, blue = style.bgcolor.get_truecolor() if style.bgcolor else (0, 0, 0)
        background, segments = red << 16 | green << 8 | blue, []
        columns, rows = view.dots_of(*self.pixel)
        for side in self.shown if self.pair.subject.summary and len(self.pair) else ():
            if side not in self._dots:
                marked = self.marked and side is self.pair.subject
                self._dots[side] = picture_of(self.pair, side, self.grid, view, marked=marked)
            dots = self._dots[side]
            cells = line_of(dots, y, background)[: view.columns]
            cells = [
                Segment(" ", style),
                *cells,
                *[Segment(" ", style)] * (view.columns + 1 - len(cells)),
            ]
            if rows.start // 2 <= y <= (rows.stop - 1) // 2:
                for character, at in (("[", columns.start - 1), ("]", columns.stop)):
                    behind = dots[min(rows.start, len(dots) - 1), max(at, 0) : at + 1].tolist()
                    cells[min(at + 1, len(cells) - 1)] = bracket(
                        character, [*behind, background][0]
                    )
            segments += cells
        return Strip(segments, len(segments))
