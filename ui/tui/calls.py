"""All the calls, and the selected one in full."""

from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from offtrace.ui.tui.call_list import CallList
from offtrace.ui.tui.details import Details
from offtrace.ui.tui.session import Session
from offtrace.ui.tui.view import View

_NO_INNER = "-inner"
_SAMPLE = 200  # calls


class _FilteredList(CallList):
    def describe(self) -> str:
        text, total = self.selection.filter.text, f"{len(self.session.trace):,}"
        return f"{text} · {self.count:,} of {total}" if text else total


class Calls(View):
    TITLE, FIRST_PANE = "Calls", "call-list"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("i", "toggle_inner", show=False)]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.list = _FilteredList(session, "call-list", "Calls", leads_on=False)
        self._details = Details(session, "call-details")
        self._is_new = True
        self.list.moved = self._moved

    def compose(self) -> ComposeResult:
        yield self.list
        yield self._details

    @property
    def filter(self) -> str:
        return self.list.selection.filter.text

    def update(self) -> None:
        session = self.session
        if self._is_new and len(session.trace):
            self._is_new = False
            inner = [call.inner for call in session.trace.calls(0, _SAMPLE)]
            if not self.filter and sum(inner) > len(inner) / 2:  # the program's calls would drown
                self.list.pick(_NO_INNER, session.call)
        selection = self.list.selection
        if session.call < selection.scanned_calls and not selection.mark(session.call):
            is_inner = session.trace.call(session.call).inner
            keeps = _NO_INNER in self.filter.split() and not is_inner
            if self.list.call is not None and self.list.call != session.call:
                self.list.pick(_NO_INNER * keeps, session.call)
        self.list.catch_up()
        self.list.show_call(session.call)
        self._details.show_call(session.call)

    def pick(self, text: str) -> None:
        self._is_new = False
        self.list.pick(text, self.session.call)

    def _moved(self) -> None:
        self.session.call = self.session.call if self.list.call is None else self.list.call
        self._details.show_call(self.list.call)

    def action_toggle_inner(self) -> None:
        words = self.filter.split(" ")
        others = [word for word in words if word != _NO_INNER]
        self.pick(" ".join(others if others != words else [*words, _NO_INNER]))

    def bookmark(self) -> Any:
        return self.filter, self._details.cursor

    def return_to(self, bookmark: Any) -> None:
        text, line = bookmark
        if text != self.filter:
            self.pick(text)
        self._details.resume_at = line
