"""The browser's tabs, and navigation between them."""

from typing import NamedTuple, TypeVar

from textual.app import App, ComposeResult
from textual.widget import Widget

from offtrace.tracer.analysis.filters import Filter
from offtrace.tracer.analysis.text import printable
from offtrace.ui.tui.bars import Footer, Header
from offtrace.ui.tui.calls import Calls
from offtrace.ui.tui.data import Data
from offtrace.ui.tui.dialogs import Sheet
from offtrace.ui.tui.kernels import Kernels
from offtrace.ui.tui.lines import Lines
from offtrace.ui.tui.links import Link
from offtrace.ui.tui.objects import Objects
from offtrace.ui.tui.overview import Overview
from offtrace.ui.tui.session import Session
from offtrace.ui.tui.source import SourceLines
from offtrace.ui.tui.timeline import Timeline
from offtrace.ui.tui.view import View

VIEWS = (Overview, Calls, Kernels, Objects, Timeline, Data)

_View = TypeVar("_View", bound=View)


class _Place(NamedTuple):
    view: View
    pane: Widget | None
    call: int
    bookmark: object


class Frame(App[None]):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self._views = {view.TITLE: view(session) for view in VIEWS}
        self.view: View = self._views[Calls.TITLE if session.growing else Overview.TITLE]
        self._header = Header(list(self._views), session.trace.path.name)
        self._history: list[_Place] = []

    def compose(self) -> ComposeResult:
        yield self._header
        for view in self._views.values():
            view.display = view is self.view
            yield view
        yield Footer()

    def on_mount(self) -> None:
        self._front(self.view)

    def _tell(self, text: str, *, bad: bool = False) -> None:
        self.clear_notifications()
        self.notify(printable(text), markup=False, severity="error" if bad else "information")

    def _view_of(self, kind: type[_View]) -> _View:
        view = self._views[kind.TITLE]
        assert isinstance(view, kind)
        return view

    def _front(self, view: View, pane: Widget | None = None) -> None:
        screen = self.screen_stack[0]
        if view is not self.view or pane or not view.has_focus_within:
            screen.minimize()
            self.view.display, view.display, self.view = False, True, view
            screen.set_focus(pane or view.query_one(f"#{view.FIRST_PANE}"))
        self._header.active = view.TITLE
        self._header.refresh()
        view.update()

    def _remember(self) -> None:
        pane = self.screen_stack[0].focused
        self._history.append(_Place(self.view, pane, self.session.call, self.view.bookmark()))

    def action_tab(self, title: str) -> None:
        self._front(self._views[title])

    def on_header_chosen(self, chosen: Header.Chosen) -> None:
        self.action_tab(chosen.title)

    def action_choose(self) -> None:
        pane = self.focused
        if not isinstance(pane, Lines):
            self.follow(Link("call", self.session.call))
        elif pane.count and (link := pane.link(pane.cursor)):
            self.follow(link)
        else:
            self.screen.focus_next()

    def follow(self, link: Link) -> None:
        session, (kind, target) = self.session, link
        if kind == "source":
            call, pane = session.trace.call(int(target)), SourceLines("whole-source")
            source = session.index.details(call).source(call) if session.index else None
            self.push_screen(Sheet(pane, lambda: pane.show(source)))
            return
        if kind == "filter":
            Filter(session.trace, str(target))  # an invalid one changes nothing
        self._remember()
        view: View
        if kind == "object":
            view = objects = self._view_of(Objects)
            objects.wanted = str(target)
        elif kind == "kernel":
            view = kernels = self._view_of(Kernels)
            kernels.wanted = str(target)
        elif kind == "data":
            view = data = self._view_of(Data)
            data.wanted = int(target)
        else:
            view = calls = self._view_of(Calls)
            if kind == "filter":
                calls.pick(str(target))
            else:
                session.call = max(0, min(int(target), len(session.trace) - 1))
        self._front(view, view.query_one(f"#{view.FIRST_PANE}"))

    def action_go_back(self) -> None:
        if self._history:
            view, pane, self.session.call, bookmark = self._history.pop()
            view.return_to(bookmark)
            self._front(view, pane)
