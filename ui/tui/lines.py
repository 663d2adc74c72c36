"""Panes that draw only the visible lines, with the keys of less and vim."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget

from offtrace.tracer.model.pausing import Steps
from offtrace.ui.tui.links import Link, Row, styled
from offtrace.ui.tui.palette import console_of

_SIDEWAYS = 16
_LINES_AT_A_TIME = 256


def console_for(widget: Widget) -> Console:
    return console_of(widget.app.current_theme.dark)


def drawn(widget: Widget, text: Text, backdrop: Style | None = None) -> Strip:
    base = widget.rich_style + backdrop
    return Strip(Segment.apply_style(text.render(console_for(widget)), base))


class Lines(ScrollView, can_focus=True, inherit_bindings=False):
    """A list with a cursor. A subclass gives `count` and `line`."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j,down,ctrl+n,ctrl+e", "move(1)", show=False),
        Binding("k,up,ctrl+p,ctrl+y", "move(-1)", show=False),
        Binding("space,pagedown,ctrl+f", "page(1)", show=False),
        Binding("b,pageup,ctrl+b", "page(-1)", show=False),
        Binding("d,ctrl+d", "page(0.5)", show=False),
        Binding("u,ctrl+u", "page(-0.5)", show=False),
        Binding("g,home", "page(-1e18)", show=False),
        Binding("G,end", "page(1e18)", show=False),
        Binding("l,right", "shift(1)", show=False),
        Binding("h,left", "shift(-1)", show=False),
    ]
    ALLOW_SELECT = False

    def __init__(self, id: str, title: str = "") -> None:
        super().__init__(id=id)
        self.cursor = self.indent = 0
        self.sought = self.placeholder = ""
        self.moved: Callable[[], object] = int  # by the user
        self.entitle(title)

    @property
    def count(self) -> int:
        raise NotImplementedError

    def line(self, index: int) -> Text:
        raise NotImplementedError

    def link(self, index: int) -> Link | None:
        return None

    @property
    def room(self) -> Size:
        return self.scrollable_content_region.size

    @property
    def is_current(self) -> bool:
        """`has_focus` lags behind keys that are typed ahead."""
        return self.screen.focused is self

    def entitle(self, title: str, subtitle: str = "") -> None:
        self.border_title = styled(title, f" · {subtitle}" * bool(subtitle))

    def changed(self) -> None:
        self.cursor = max(0, min(self.cursor, self.count - 1))
        self.virtual_size = Size(0, self.count)
        self.refresh()

    def place(self, index: int) -> None:
        """Moves the cursor. A jump centres it."""
        self.cursor = max(0, min(index, self.count - 1))
        top, height = self.scroll_offset.y, self.room.height
        if not height:  # hidden: it is placed again when shown
            return
        if not top - 1 <= self.cursor <= top + height:
            top = self.cursor - height // 2
        self._show_from(min(self.cursor, max(top, self.cursor - height + 1)))

    def _show_from(self, top: int) -> None:
        self.scroll_to(y=max(top, 0), animate=False, immediate=True, force=True)
        self.refresh()

    def go(self, index: int) -> None:
        self.place(index)
        self.moved()

    def shows_cursor(self) -> bool:
        return True

    def render_line(self, y: int) -> Strip:
        index, width = self.scroll_offset.y + y, self.room.width
        backdrop, indent = None, self.indent
        if index >= self.count:
            text, indent = styled((f" {self.placeholder}" * (index == 0), "faint")), 0
        else:
            text = self.line(index)
            if self.sought:
                text = text.copy()
                text.highlight_words([self.sought], "match", case_sensitive=False)
            if index == self.cursor and self.shows_cursor():
                backdrop = console_for(self).get_style("cursor" if self.has_focus else "resting")
        strip = drawn(self, text, backdrop)
        return strip.crop_extend(indent, indent + width, self.rich_style + backdrop)

    def find(self, first: int, step: int) -> Steps[int | None]:
        """The first matching line from `first` on."""
        for index in range(first, self.count if step > 0 else -1, step):
            if index < self.count and self.sought.lower() in self.line(index).plain.lower():
                return index
            if index % _LINES_AT_A_TIME == 0:
                yield
        return None

    def action_move(self, by: int) -> None:
        self.go(self.cursor + by)

    def action_page(self, pages: float) -> None:
        by = max(-self.count, min(int(pages * max(self.room.height, 2)), self.count))
        self._show_from(self.scroll_offset.y + by)
        self.go(self.cursor + by)

    def action_shift(self, by: int) -> None:
        self.indent = max(0, self.indent + by * _SIDEWAYS)
        self.refresh()

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at and (index := self.scroll_offset.y + at.y) < self.count:
            self.go(index)
            if event.chain > 1:
                self.app.simulate_key("enter")

    def on_resize(self) -> None:
        self.changed()
        self.call_after_refresh(lambda: self.place(self.cursor))

    def on_focus(self) -> None:
        self.refresh()

    def on_blur(self) -> None:
        self.refresh()


class Page(Lines):
    """Text to read. The cursor goes from link to link, and the page scrolls where there is none."""

    def __init__(self, id: str, title: str = "") -> None:
        super().__init__(id, title)
        self._build: Callable[[int], Sequence[Row]] = lambda width: ()
        self.rows: Sequence[Row] = ()
        self._width = 0

    def show(self, build: Callable[[int], Sequence[Row]], *, anew: bool = True) -> None:
        """`build` is given the width."""
        self._build = build
        if anew:
            self.rows, self.cursor, self.indent = (), 0, 0
            self._show_from(0)
        self.changed()

    def changed(self) -> None:
        """The cursor stays on its link, which new rows or another width may move."""
        held = self.link(self.cursor) if self.cursor < self.count else None
        self._width = self.room.width or self._width  # a hidden page has none
        self.rows = self._build(self._width) if self._width else ()
        places = (at for at, row in enumerate(self.rows) if held and row.link == held)
        moved_to = min(places, key=lambda at: abs(at - self.cursor), default=self.cursor)
        has_moved = moved_to != self.cursor
        super().changed()
        if has_moved:
            self.place(moved_to)
        if self.count and not self.link(self.cursor):
            self.cursor = next(iter(self._links_in_view()), self.cursor)

    @property
    def count(self) -> int:
        return len(self.rows)

    def line(self, index: int) -> Text:
        return self.rows[index].text

    def link(self, index: int) -> Link | None:
        return self.rows[index].link

    def shows_cursor(self) -> bool:
        return self.has_focus and self.link(self.cursor) is not None

    def _links_in_view(self) -> list[int]:
        top = self.scroll_offset.y
        return [i for i in range(top, min(top + self.room.height, self.count)) if self.link(i)]

    def _links_ahead(self, by: int) -> list[int]:
        return [index for index in self._links_in_view()[::by] if (index - self.cursor) * by > 0]

    def action_move(self, by: int) -> None:
        if not self._links_ahead(by):
            self._show_from(self.scroll_offset.y + by)
        top = self.scroll_offset.y
        kept = max(top, min(self.cursor, top + self.room.height - 1))
        self.place(next(iter(self._links_ahead(by)), kept))

    def action_page(self, pages: float) -> None:
        super().action_page(pages)
        self.cursor = min(
            self._links_in_view() or [self.cursor], key=lambda i: abs(i - self.cursor)
        )

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()
        at = event.get_content_offset(self)
        if at and (index := self.scroll_offset.y + at.y) < self.count and self.link(index):
            self.place(index)
            self.app.simulate_key("enter")
