"""Dialogs: a text prompt, the key help, and a source view."""

from collections.abc import Callable, Iterator
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal
from textual.screen import ModalScreen
from textual.widgets import Input, Label

from offtrace.tracer.analysis.text import printable
from offtrace.tracer.errors import OfftraceError
from offtrace.ui.tui.lines import Lines, Page
from offtrace.ui.tui.links import BLANK, Row, styled, wrapped

_KEYS = {
    "Everywhere": {
        "1 … 6": "Overview, Calls, Kernels, Objects, Timeline, Data",
        "Enter": "follow the line, as to an object or to its data",
        "Backspace Esc": "go back; Esc also ends a search or a filter",
        "Tab  z": "next pane; this pane alone",
        ":": "go to 812, launch 7 or buffer#3",
        "] [  e E": "next and previous launch; error, mismatch or finding",
        "/  n N": "search this pane; next and previous",
        "f": "filter the calls",
        "r  x": "replay (this runs the trace's code); extract the launch",
        "L  q": "light or dark; quit",
    },
    "Moving": {
        "j k  ↓ ↑": "a line",
        "Space b  d u": "a page; half a page",
        "g G": "the start; the end, which follows a live trace",
        "h l  ← →": "sideways",
    },
    "Filters": {
        "read blur": "a part of a function's or a kernel's name",
        "function:GLOB": "also kernel:GLOB, thread:4021 and line:saxpy.c:17",
        "buffer#3": "calls that name or use the object; object:x for a variable",
        ">1ms <200ns": "by duration",
        "error launch": "failed calls; launches; also inner, which i hides and shows",
        "-WORD": "leave those out",
    },
    "Timeline": {
        "+ -  wheel": "zoom; c closes in on the call, and 0 shows all",
        "h l  drag": "pan",
        "j k  click": "select a call",
    },
    "Data": {
        "m  t T  w": "numbers, picture or hex; the type; the picture's width",
        ". ,  !": "next and previous data; the first NaN",
    },
}


class _Dialog(ModalScreen[None]):
    def action_close(self) -> None:
        self.dismiss()


class Prompt(_Dialog):
    """Stays open with the message if `apply` raises OfftraceError."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,ctrl+c", "close", priority=True),
        Binding("enter", "submit", priority=True),
    ]

    def __init__(self, label: str, hint: str, apply: Callable[[str], None], text: str = "") -> None:
        super().__init__()
        self._label, self._hint, self._apply = label, hint, apply
        self._input = Input(printable(text), compact=True, select_on_focus=False)

    def compose(self) -> ComposeResult:
        with Container():
            yield Label(styled(self._hint), id="hint")
            with Horizontal():
                yield Label(self._label, id="asked")
                yield self._input

    def on_mount(self) -> None:
        self.set_focus(self._input)
        self._input.select_all()

    def type(self, character: str) -> None:
        self._input.replace(character, *sorted(self._input.selection))

    def action_submit(self) -> None:
        try:
            self._apply(self._input.value)
        except OfftraceError as error:
            self.query_one("#hint", Label).add_class("wrong").update(styled(str(error)))
        else:
            self.action_close()


class Sheet(_Dialog):
    """A read-only dialog with one pane."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,backspace,question_mark", "close"),
        Binding("slash", "app.search"),
        Binding("n", "app.search_again(1)"),
        Binding("N", "app.search_again(-1)"),
    ]

    def __init__(self, pane: Lines, fill: Callable[[], None]) -> None:
        super().__init__()
        self._pane, self._fill = pane, fill

    def compose(self) -> ComposeResult:
        self._pane.border_subtitle = "Esc closes"
        yield self._pane

    def on_mount(self) -> None:
        self.set_focus(self._pane)
        self._fill()


def help_sheet() -> Sheet:
    page = Page("help", "Keys")
    return Sheet(page, lambda: page.show(lambda width: list(_help_rows(width))[:-1]))


def _help_rows(width: int) -> Iterator[Row]:
    for title, keys in _KEYS.items():
        yield Row(styled((f" {title}", "heading")))
        for key, meaning in keys.items():
            yield from wrapped(styled((f"   {key:<15}", "key")), styled(meaning), width)
        yield BLANK
