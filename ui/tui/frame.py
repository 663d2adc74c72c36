"""The browser's tabs, and navigation between them."""

from functools import partial
from typing import Any, NamedTuple, TypeVar

from textual.app import App, ComposeResult
from textual.widget import Widget

from offtrace.tracer.analysis.filters import Filter
from offtrace.tracer.errors import OfftraceError
from offtrace.ui.tui.bars import Footer, Header, Notice
from offtrace.ui.tui.call_tree import tree_rows
from offtrace.ui.tui.calls import Calls
from offtrace.ui.tui.data import Data
from offtrace.ui.tui.dialogs import Sheet
from offtrace.ui.tui.kernels import Kernels
from offtrace.ui.tui.lines import Lines, Page
from offtrace.ui.tui.links import Focus, Link
from offtrace.ui.tui.objects import Objects
from offtrace.ui.tui.overview import Overview
from offtrace.ui.tui.runs import Runs
from offtrace.ui.tui.session import Session
from offtrace.ui.tui.source_sheet import source_sheet
from offtrace.ui.tui.timeline import Timeline
from offtrace.ui.tui.view import View

VIEWS = (Overview, Calls, Kernels, Objects, Timeline, Data, Runs)

_MOST_SITES = 2000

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
        kinds = (kind for kind in VIEWS if kind is not Runs or session.other)
        self._views = {kind.TITLE: kind(session) for kind in kinds}
        first = Runs if session.other else Calls if session.growing else Overview
        self.view: View = self._views[first.TITLE]
        self._header, self._notice = Header(list(self._views), session.trace.path.name), Notice()
        session.tell, session.report = self._tell, self._header.report
        self._history: list[_Place] = []

    def compose(self) -> ComposeResult:
        yield self._header
        for view in self._views.values():
            view.display = view is self.view
            yield view
        yield self._notice
        yield Footer()

    def on_mount(self) -> None:
        self._front(self.view)

    def _tell(self, text: str, *, bad: bool = False) -> None:
        self._notice.show(text, bad=bad)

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
        if title == Data.TITLE and isinstance(self.view, Objects) and self._is_memory_in_view():
            self._view_of(Data).wanted = Focus(self.session.call, self.view.memory_name)
        if title in self._views:
            self._front(self._views[title])

    def _is_memory_in_view(self) -> bool:
        """Whether it exists at the selected call."""
        flow, name = self.session.flow, self.view.memory_name
        try:
            parts = flow.named(name) if flow else []
        except OfftraceError:
            return False
        return any(flow and flow.exists(part.memory, self.session.call) for part in parts)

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
        if isinstance(target, Focus):
            self._show_memory(target)
        elif kind == "source":
            self._show_source(int(target))
        elif kind == "key":
            self.simulate_key(str(target))
        elif kind == "tree" and (index := session.index):
            page = Page("tree", "Time by call site")
            rows = partial(tree_rows, index.call_tree, most=_MOST_SITES)
            self.push_screen(Sheet([page], lambda: page.show(lambda width: list(rows(width)))))
        else:
            self._show_in_tab(kind, target)

    def action_open(self, kind: Any, target: int | str) -> None:
        self.follow(Link(kind, target))

    def action_source(self) -> None:
        if len(self.session.trace):
            self._show_source(self.view.subject, self.view.memory_name)

    def _show_source(self, call: int, memory: str = "") -> None:
        if sheet := source_sheet(self.session, self.session.trace.call(call), memory):
            self.push_screen(sheet)
        else:
            self._tell(f"The trace has no source and no host stack for call {call}.")

    def _show_memory(self, focus: Focus) -> None:
        self._remember()
        data = self._view_of(Data)
        data.wanted, self.session.call = focus, focus.call
        self._front(data, data.contents)

    def _show_in_tab(self, kind: str, target: int | str) -> None:
        session = self.session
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
            self._front(view, pane if pane and pane.display else None)
