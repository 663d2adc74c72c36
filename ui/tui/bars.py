"""The header, with tabs and running tasks, and the footer, with keys."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from offtrace.ui.tui.lines import drawn
from offtrace.ui.tui.links import fitted, styled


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

    def _tabs(self) -> list[Text]:
        return [
            styled((f" {number} {title} ", "tab"))
            if title == self.active
            else styled((f" {number} ", "faint"), f"{title} ")
            for number, title in enumerate(self._titles, 1)
        ]

    def render_line(self, y: int) -> Strip:
        tabs = styled(*self._tabs())
        room = self.size.width - tabs.cell_len - 2
        doing = " · ".join(filter(None, reversed(self.tasks.values())))
        status = styled((doing, "warning"))
        if status.cell_len + len(self._file) + 2 <= room or not doing:
            status = styled(status, "  " * bool(doing), (self._file, "faint"))
        status = fitted(status, min(room, status.cell_len))
        line = styled(tabs, " " * (room - status.cell_len + 1), status)
        return drawn(self, line).crop_extend(0, self.size.width, self.rich_style)

    def on_click(self, event: events.Click) -> None:
        if title := _under(event.x, zip(self._tabs(), self._titles, strict=True)):
            self.post_message(self.Chosen(title))


class Footer(Widget):
    """Lists as many of the current key bindings as fit."""

    ALLOW_SELECT = False
    _LAST = (("?", "Keys", "question_mark"), ("q", "Quit", "q"))

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def _parts(self) -> list[tuple[Text, str]]:
        """Each label, with the key that a click on it presses."""

        def part(shown: str, meaning: str, key: str) -> tuple[Text, str]:
            return styled((f" {shown}", "key"), f" {meaning} "), key

        bindings: dict[str, Binding] = {}
        for active in self.screen.active_bindings.values():
            bindings.setdefault(active.binding.action, active.binding)
        last = [part(*each) for each in self._LAST]
        room, parts = self.size.width - sum(text.cell_len for text, _ in last), []
        for binding in bindings.values():
            each = part(self.app.get_key_display(binding), binding.description, binding.key)
            if binding.show and each[0].cell_len <= room:
                parts.append(each)
                room -= each[0].cell_len
        return [*parts, (styled(" " * room), ""), *last]

    def render_line(self, y: int) -> Strip:
        return drawn(self, styled(*(text for text, _ in self._parts())))

    def on_click(self, event: events.Click) -> None:
        if key := _under(event.x, self._parts()):
            self.app.simulate_key(key)


def _under(x: int, parts: Iterable[tuple[Text, str]]) -> str:
    for text, meaning in parts:
        if (x := x - text.cell_len) < 0:
            return meaning
    return ""
