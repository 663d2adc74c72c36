"""Dialogs: a text prompt, a question, and sheets to read."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal
from textual.screen import ModalScreen
from textual.widgets import Input, Label

from offtrace.tracer.analysis.text import printable
from offtrace.tracer.errors import OfftraceError
from offtrace.ui.tui.lines import Lines, Page
from offtrace.ui.tui.links import Row, styled, wrapped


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


class Question(_Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y,Y", "agree"),
        Binding("n,N,escape,q,ctrl+c", "close", priority=True),
    ]

    def __init__(self, question: str, hint: str, agreed: Callable[[], None]) -> None:
        super().__init__()
        self._question, self._hint, self._agreed = question, hint, agreed

    def compose(self) -> ComposeResult:
        with Container():
            yield Label(styled(self._question), id="question")
            with Horizontal():
                yield Label("y Yes", classes="answer")
                yield Label("n No", classes="answer")
                yield Label(styled(self._hint), id="hint")

    def action_agree(self) -> None:
        self.action_close()
        self._agreed()


class Sheet(_Dialog):
    """A read-only dialog."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,backspace,question_mark,s", "close"),
        Binding("slash", "app.search"),
        Binding("n", "app.search_again(1)"),
        Binding("N", "app.search_again(-1)"),
        Binding("enter", "leave_for('choose')"),
        Binding("K", "leave_for('edit')"),
    ]

    def __init__(self, panes: Sequence[Lines], fill: Callable[[], None]) -> None:
        super().__init__()
        self._panes, self._fill = panes, fill

    def compose(self) -> ComposeResult:
        self._panes[-1].border_subtitle = (
            "Tab: the other pane · " * (len(self._panes) > 1) + "Esc closes"
        )
        yield from self._panes

    def on_mount(self) -> None:
        self.set_focus(self._panes[0])
        self._fill()

    async def action_leave_for(self, action: str) -> None:
        pane = self._panes[0]
        link = pane.link(pane.cursor) if pane.count else None
        if action != "choose" or link:
            self.action_close()
            self.app.call_later(self.app.run_action, f"open{tuple(link)}" if link else action)


def text_sheet(title: str, text: str) -> Sheet:
    page, lines = Page("text", title), text.expandtabs(4).splitlines()

    def rows(width: int) -> list[Row]:
        return [row for line in lines for row in wrapped(styled(" "), styled(line), width)]

    return Sheet([page], lambda: page.show(rows))
