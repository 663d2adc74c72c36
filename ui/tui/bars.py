"""The header, with tabs and running tasks, and the footer, with a message and the keys."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich.text import Text
from textual import events
from textual.binding import ActiveBinding
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from offtrace.ui.tui.lines import drawn
from offtrace.ui.tui.links import fitted, styled, wrapped

_NOTICE_LINES = 3


class Header(Widget):
    ALLOW_SELECT = False

    @dataclass
    class Chosen(Message):
        title: str

    def __init__(self, titles: Sequence[str], name: str) -> None:
        super().__init__()
        self._titles, self._file = titles, name
        self.active = titles[0]
        self.tasks: dict[str, str] = {}

    def report(self, task: str, text: str) -> None:
        """Empty text means that the task has ended."""
        self.tasks[task] = text
        self.refresh()

    @property
    def _doing(self) -> str:
        return " · ".join(filter(None, reversed(self.tasks.values())))

    def _tabs(self) -> list[Text]:
        """Their titles are cut where a running task needs the room."""
        for letters in (None, 4, 0):
            tabs = self._tabs_cut_to(letters)
            if sum(each.cell_len for each in tabs) + len(self._doing) + 2 <= self.size.width:
                break
        return tabs

    def _tabs_cut_to(self, letters: int | None) -> list[Text]:
        return [
            styled((f" {number} {title} ", "tab"))
            if title == self.active
            else styled((f" {number} ", "faint"), f"{title[:letters]} ".lstrip())
            for number, title in enumerate(self._titles, 1)
        ]

    def render_line(self, y: int) -> Strip:
        tabs = styled(*self._tabs())
        room = self.size.width - tabs.cell_len - 2
        doing = self._doing
        status = styled((doing, "warning"))
        if status.cell_len + len(self._file) + 2 <= room or not doing:
            status = styled(status, "  " * bool(doing), (self._file, "faint"))
        status = fitted(status, min(room, status.cell_len))
        line = styled(tabs, " " * (room - status.cell_len + 1), status)
        return drawn(self, line).crop_extend(0, self.size.width, self.rich_style)

    def on_click(self, event: events.Click) -> None:
        if title := _under(event.x, zip(self._tabs(), self._titles, strict=True)):
            self.post_message(self.Chosen(title))


class Notice(Widget):
    """The latest message. It covers nothing, and goes at the next key."""

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.display, self._text = False, styled()

    def show(self, text: str, *, bad: bool = False) -> None:
        self._text = styled((" ".join(text.split("\n")), "error" if bad else "warning"))
        self.display, self.styles.height = bool(text), len(self._lines())
        self.refresh()

    def _lines(self) -> list[Text]:
        width = self.app.size.width
        lines = [row.text for row in wrapped(styled(" "), self._text, width - 2)]
        if len(lines) > _NOTICE_LINES:
            lines[_NOTICE_LINES - 1].append("…")
        return lines[:_NOTICE_LINES]

    def render_line(self, y: int) -> Strip:
        line = [*self._lines()[y : y + 1], styled()][0]
        return drawn(self, line).crop_extend(0, self.size.width, self.rich_style)


class Footer(Widget):
    """Lists as many of the current key bindings as fit, those of the focused pane first."""

    ALLOW_SELECT = False
    _LAST = (("?", "Keys", "question_mark"), ("q", "Quit", "q"))

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.on_resize())

    def on_resize(self) -> None:
        self.styles.height = len(self._rows())
        self.refresh()

    def _rows(self) -> list[list[tuple[Text, str]]]:
        """Each label, with the key that a click on it presses. There are two rows if need be."""

        def part(shown: str, meaning: str, key: str) -> tuple[Text, str]:
            return styled((f" {shown}", "key"), f" {meaning} "), key

        def room(parts: Iterable[tuple[Text, str]]) -> int:
            return self.app.size.width - sum(text.cell_len for text, _ in parts)

        own, others, last = [], [], [part(*each) for each in self._LAST]
        first: dict[str, ActiveBinding] = {}  # of the keys for each action
        for active in self.screen.active_bindings.values():
            first.setdefault(active.binding.action, active)
        for node, binding, *_ in (each for each in first.values() if each.binding.show):
            label = part(self.app.get_key_display(binding), binding.description, binding.key)
            others.append(label) if node is self.app else own.append(label)
        if room([*own, *others, *last]) >= 0:
            rows = [own + others]
        elif room(own) >= 0 and room(others + last) >= 0:
            rows = [own, others]
        else:
            rows = [[], []]
            for each in own + others:
                if not rows[1] and room([*rows[0], each]) >= 0:
                    rows[0].append(each)
                elif room([*rows[1], each, *last]) >= 0:
                    rows[1].append(each)
        rows[-1] += [(styled(" " * room(rows[-1] + last)), ""), *last]
        return rows

    def render_line(self, y: int) -> Strip:
        line = styled(*(text for row in self._rows()[y : y + 1] for text, _ in row))
        return drawn(self, line).crop_extend(0, self.size.width, self.rich_style)

    def on_click(self, event: events.Click) -> None:
        if key := _under(event.x, self._rows()[: event.y + 1][-1]):
            self.app.simulate_key(key)


def _under(x: int, parts: Iterable[tuple[Text, str]]) -> str:
    for text, meaning in parts:
        if (x := x - text.cell_len) < 0:
            return meaning
    return ""
