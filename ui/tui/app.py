"""The browser: its tabs, the ways between them, and the keys that work everywhere."""

import asyncio
import gc
import re
import signal
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.worker import WorkerFailed

from offtrace.tracer.analysis.filters import Filter
from offtrace.tracer.analysis.selection import find_call, find_launch
from offtrace.tracer.analysis.text import counted, printable
from offtrace.tracer.analysis.work import Steps
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.record.signals import handling
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.reader import Trace
from offtrace.ui.tui.background import Background, capsule_name
from offtrace.ui.tui.bars import Footer, Header
from offtrace.ui.tui.calls import Calls
from offtrace.ui.tui.data import Data
from offtrace.ui.tui.dialogs import Prompt, Sheet, help_sheet
from offtrace.ui.tui.kernels import Kernels
from offtrace.ui.tui.lines import Lines
from offtrace.ui.tui.links import Link
from offtrace.ui.tui.objects import Objects
from offtrace.ui.tui.overview import Overview
from offtrace.ui.tui.palette import THEMES, theme_of
from offtrace.ui.tui.session import Session, start
from offtrace.ui.tui.source import SourceLines
from offtrace.ui.tui.timeline import Timeline
from offtrace.ui.tui.view import View

_VIEWS = (Overview, Calls, Kernels, Objects, Timeline, Data)
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_LOOK_SECONDS = 0.4

_View = TypeVar("_View", bound=View)


class _Place(NamedTuple):
    view: View
    pane: Widget | None
    call: int
    bookmark: object


class Browser(App[None]):
    CSS_PATH = "browser.tcss"
    TITLE = "offtrace"
    AUTO_FOCUS = None
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (140, "wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "low"), (32, "tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(n), f"tab('{view.TITLE}')", show=False) for n, view in enumerate(_VIEWS, 1)),
        Binding("enter", "choose", show=False),
        Binding("slash", "search", "Search"),
        Binding("n", "search_again(1)", show=False),
        Binding("N", "search_again(-1)", show=False),
        Binding("f,ampersand", "filter", "Filter"),
        Binding("colon", "go_to", "Go to"),
        Binding("right_square_bracket", "next_launch(1)", "Launch", key_display="[ ]"),
        Binding("left_square_bracket", "next_launch(-1)", show=False),
        Binding("e", "next_error(1)", "Error"),
        Binding("E", "next_error(-1)", show=False),
        Binding("r", "replay", "Replay"),
        Binding("x", "extract", "Extract"),
        Binding("backspace,ctrl+o", "go_back", show=False),
        Binding("escape", "escape", show=False),
        Binding("z", "zoom", "Enlarge"),
        Binding("L", "switch_theme", show=False),
        Binding("question_mark,f1", "help", show=False),
        Binding("q,ctrl+c", "quit", show=False),
        Binding("ctrl+z", "suspend_process", show=False),
    ]

    def __init__(self, trace: Trace, *, dark: bool = True, live: bool = False) -> None:
        """`live` says that the trace is being written, and opens it at its end."""
        super().__init__()
        self.session = Session(trace, call=max(len(trace) - 1, 0) * live, growing=live)
        self.failure: OfftraceError | None = None
        self._views = {view.TITLE: view(self.session) for view in _VIEWS}
        self.view: View = self._views[Calls.TITLE if live else Overview.TITLE]
        self._header = Header(list(self._views), trace.path.name)
        self._background = Background(self.session, self._header.report, self._changed)
        self._history: list[_Place] = []
        for each in THEMES:
            self.register_theme(theme_of(each))
        self.theme = THEMES[dark]

    def compose(self) -> ComposeResult:
        yield self._header
        for view in self._views.values():
            view.display = view is self.view
            yield view
        yield Footer()

    def on_mount(self) -> None:
        self._front(self.view)
        trace = self.session.trace
        if trace.index.ending == "truncated" and trace.meta:
            self._watching = self.set_interval(_LOOK_SECONDS, self._look_for_more)
        self.call_after_refresh(start, self, self._background.analyse, "analysis")

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent):
            self.session.keep_quiet()
        if isinstance(event, events.Key) and not event.is_forwarded:
            await self._press(event)
        else:
            await super().on_event(event)

    async def _press(self, key: events.Key) -> None:
        """One key is done before the next is looked at. Textual would send keys that are typed
        ahead, as over a slow link, to the pane that had the focus before."""
        if isinstance(self.screen, Prompt) and key.is_printable:
            self.screen.type(key.character or "")
        elif active := self.screen.active_bindings.get(key.key):
            await self.run_action(active.binding.action, active.node)
        while not self.screen.is_mounted:
            await asyncio.sleep(0.001)

    def _handle_exception(self, error: Exception) -> None:
        """Damage shows only when its frame is read, which may be anywhere."""
        cause = error.error if isinstance(error, WorkerFailed) else error
        if isinstance(cause, OfftraceError):
            self.failure = cause
            self.exit()
        else:
            super()._handle_exception(error)

    def _changed(self) -> None:
        self.view.update()

    def _look_for_more(self) -> None:
        session, calls = self.session, self._view_of(Calls).list
        follows = self.view is self._view_of(Calls) and calls.cursor >= calls.count - 1
        if self._background.look_for_more():
            self._changed()
            if follows:
                calls.go_to_end()
        if session.trace.index.ending != "truncated":
            self._watching.stop()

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
            source = session.study.follower(call).source(call) if session.study else None
            self.push_screen(Sheet(pane, lambda: pane.show(source)))
            return
        if kind == "filter":
            Filter(session.trace, str(target))  # a wrong one changes nothing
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

    def action_escape(self) -> None:
        pane, calls = self.focused, self._view_of(Calls)
        if self.workers.cancel_group(self, "work"):
            self._header.report("seek", "")
        elif isinstance(pane, Lines) and pane.sought:
            pane.sought = ""
            pane.refresh()
        elif self._history:
            self.action_go_back()
        elif self.view is calls:
            calls.pick("")

    def action_zoom(self) -> None:
        if self.screen.maximized:
            self.screen.minimize()
        elif self.focused:
            self.screen.maximize(self.focused, container=False)

    def action_switch_theme(self) -> None:
        self.theme = THEMES[not self.current_theme.dark]

    def action_help(self) -> None:
        self.push_screen(help_sheet())

    def action_filter(self) -> None:
        hint = "read   kernel:blur*   buffer#3   thread:4021   >1ms   error   launch   -WORD"
        calls = self._view_of(Calls)
        self.push_screen(
            Prompt("Filter", hint, lambda text: self.follow(Link("filter", text)), calls.filter)
        )

    def _seek(self, steps: Steps[int | None], then: Callable[[int], None], missing: str) -> None:
        def seek() -> Steps[None]:
            found = yield from steps
            self._header.report("seek", "")
            self._tell(missing) if found is None else then(found)

        self.session.perform(
            self, seek(), lambda: self._header.report("seek", "searching… Esc stops")
        )

    def _tell(self, text: str, *, bad: bool = False) -> None:
        self.clear_notifications()
        self.notify(printable(text), markup=False, severity="error" if bad else "information")

    def action_search(self) -> None:
        def search(text: str) -> None:
            assert isinstance(pane, Lines)
            pane.sought = text or pane.sought
            self._search(pane, pane.cursor, 1)

        if isinstance(pane := self.focused, Lines):
            self.push_screen(
                Prompt("Search", "any text; n and N go to the next and the previous", search)
            )

    def action_search_again(self, step: int) -> None:
        if isinstance(pane := self.focused, Lines):
            self._search(pane, pane.cursor + step, step)

    def _search(self, pane: Lines, start: int, step: int) -> None:
        def around() -> Steps[int | None]:
            found = yield from pane.find(start, step)
            other_end = 0 if step > 0 else pane.count - 1
            return (yield from pane.find(other_end, step)) if found is None else found

        if pane.sought:
            self._seek(around(), pane.go, f"Not found: {pane.sought}")

    def _select(self, call: int) -> None:
        """Stays in this tab if it can show the call."""
        shows = (
            (Calls, Timeline, Kernels)
            if self.session.trace.call(call).launch is not None
            else (Calls, Timeline)
        )
        if isinstance(self.view, shows):
            self.session.call = call
            self.view.update()
        else:
            self.follow(Link("call", call))

    def _next(self, step: int, where: Callable[[Batch], Column], what: str) -> None:
        session = self.session
        start = session.call + step * (not isinstance(self.view, Overview))
        missing = f"There is no {'later' if step > 0 else 'earlier'} {what}."
        self._seek(find_call(session.trace, start, step, where), self._select, missing)

    def action_step(self, step: int) -> None:
        self._next(step, lambda batch: batch.columns.depth == 0, "call")

    def action_next_launch(self, step: int) -> None:
        self._next(step, Filter(self.session.trace, "launch").marks, "launch")

    def action_next_error(self, step: int) -> None:
        failed, remarked = Filter(self.session.trace, "error").marks, list(self.session.remarks)
        self._next(step, lambda b: failed(b) | np.isin(b.columns.id, remarked), "error or finding")

    def action_go_to(self) -> None:
        self.push_screen(Prompt("Go to", "812   launch 7   buffer#3", self._go_to))

    def _go_to(self, text: str) -> None:
        trace, text = self.session.trace, text.strip().replace(",", "")
        if text == "q":
            self.exit()
        elif re.fullmatch(r"[a-z]+#\d+", text):
            self.follow(Link("object", text))
        elif not (found := re.fullmatch(r"(?:call|(launch|l|#))?\s*([0-9]{1,18})", text.lower())):
            raise OfftraceError("write a call's number, or launch 7, or buffer#3")
        elif found[1]:
            if int(found[2]) >= trace.index.launches:
                there = counted(trace.index.launches, "launch", "launches")
                raise OfftraceError(f"the trace has {there}, counted from 0")
            self._seek(find_launch(trace, int(found[2])), self._jump, "There is no such launch.")
        elif int(found[2]) >= len(trace):
            raise OfftraceError(f"the trace has {counted(len(trace), 'call')}, counted from 0")
        else:
            self._jump(int(found[2]))

    def _jump(self, call: int) -> None:
        depth = len(self._history)
        self._remember()
        self._select(call)
        del self._history[depth + 1 :]

    def _act(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        async def act() -> None:
            try:
                await work()
            except OfftraceError as error:
                self._tell(f"Could not {name}: {error}", bad=True)

        start(self, act, name)

    def action_replay(self) -> None:
        async def replay() -> None:
            await self._background.replay()
            report = self.session.replay or {}
            if report["mismatches"]:
                self._tell(f"Mismatch: {report['mismatches'][0]['message']}", bad=True)
                self.follow(Link("call", report["mismatches"][0]["call"]))
            else:
                checks = counted(report["checks"], "output")
                self._tell(f"Replay: {report['status']}, {checks} compared. The overview has more.")
                self._changed()

        self._act("replay", replay)

    def action_extract(self) -> None:
        session = self.session
        call = session.trace.call(session.call) if len(session.trace) else None
        if not call or (launch := call.launch) is None:
            self._tell("Select a launch first: ] goes to the next one.")
            return

        def begin(name: str) -> None:
            path = Path(name).expanduser()
            if not name or path.exists():
                raise OfftraceError("name a file that does not exist yet")

            async def extract() -> None:
                self._tell(await self._background.extract(launch, path))

            self._act("extract", extract)

        hint = f"launch {launch} and the state that it needs, as a trace of its own"
        self.push_screen(Prompt("Extract to", hint, begin, capsule_name(call)))


def browse(trace: Trace, *, dark: bool = True, live: bool = False) -> int:
    """Gives an exit code."""
    browser = Browser(trace, dark=dark, live=live)
    gc.freeze()  # or each full collection walks all that the imports made
    signals: list[int] = []

    def stop(number: int) -> None:
        """An exception from here would leave the terminal in disorder."""
        signals.append(number)
        loop.call_soon_threadsafe(browser.exit)

    with asyncio.Runner() as runner, handling(_ENDING_SIGNALS, stop):
        loop = runner.get_loop()
        runner.run(browser.run_async())
    for number in signals:
        signal.raise_signal(number)
    if browser.failure:
        raise browser.failure
    return 2 if browser.return_code else 0
