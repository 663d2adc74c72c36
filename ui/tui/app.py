"""The browser's application: global keys, start-up and exit."""

import asyncio
import contextlib
import gc
import signal
from typing import Any, ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.worker import WorkerFailed

from offtrace.replay.engine.job import Options
from offtrace.tracer.recorder.signals import handling
from offtrace.tracer.trace.reader import Trace
from offtrace.ui.tui.calls import Calls
from offtrace.ui.tui.dialogs import Prompt
from offtrace.ui.tui.editing import Editing
from offtrace.ui.tui.frame import VIEWS
from offtrace.ui.tui.help import help_sheet
from offtrace.ui.tui.lines import Lines
from offtrace.ui.tui.palette import THEMES, theme_of
from offtrace.ui.tui.seeking import Seeking
from offtrace.ui.tui.session import Session

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_EXIT_SECONDS = 3


class Browser(Seeking, Editing):
    CSS_PATH = "browser.tcss"
    TITLE = "offtrace"
    AUTO_FOCUS = None
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (140, "wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "low"), (32, "tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(n), f"tab('{view.TITLE}')", show=False) for n, view in enumerate(VIEWS, 1)),
        Binding("enter", "choose", show=False),
        Binding("right_square_bracket", "next_launch(1)", "Launch", key_display="[ ]"),
        Binding("left_square_bracket", "next_launch(-1)", show=False),
        Binding("right_curly_bracket", "next_output(1)", show=False),
        Binding("left_curly_bracket", "next_output(-1)", show=False),
        Binding("s", "source", "Source"),
        Binding("K", "edit", "Edit"),
        Binding("U", "drop_edit", show=False),
        Binding("r", "replay", "Replay"),
        Binding("S", "sanitize", "Sanitize"),
        Binding("F", "find_nan", "Find NaN"),
        Binding("e", "next_error(1)", "Error"),
        Binding("E", "next_error(-1)", show=False),
        Binding("colon", "go_to", "Go to"),
        Binding("slash", "search", "Search"),
        Binding("n", "search_again(1)", show=False),
        Binding("N", "search_again(-1)", show=False),
        Binding("f,ampersand", "filter", "Filter"),
        Binding("x", "extract", "Extract"),
        Binding("backspace,ctrl+o", "go_back", show=False),
        Binding("escape", "escape", show=False),
        Binding("z", "zoom", "Enlarge"),
        Binding("L", "switch_theme", show=False),
        Binding("question_mark,f1", "help", show=False),
        Binding("q", "quit", show=False),
        Binding("ctrl+c", "quit", show=False, priority=True),  # overrides Textual's "copy"
        Binding("ctrl+z", "suspend_process", show=False),
    ]

    def __init__(
        self,
        trace: Trace,
        *,
        dark: bool = True,
        live: bool = False,
        other: Trace | None = None,
        device: str | None = None,
        may_run: bool = False,
    ) -> None:
        """`live` says that the trace is being written, and opens it at its end."""
        options = Options(device)
        second = None if other is None else Session(other, options=options, may_run=may_run)
        call = max(len(trace) - 1, 0) * live
        super().__init__(Session(trace, call, live, options, may_run, other=second))
        self.failure: BaseException | None = None
        for each in THEMES:
            self.register_theme(theme_of(each))
        self.theme = THEMES[dark]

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
        self._tell("")
        if isinstance(self.screen, Prompt) and key.is_printable:
            self.screen.type(key.character or "")
        elif active := self.screen.active_bindings.get(key.key):
            await self.run_action(active.binding.action, active.node)
        while not self.screen.is_mounted:
            await asyncio.sleep(0.001)

    def on_unmount(self) -> None:
        for session in filter(None, (self.session, self.session.other)):
            session.drop_replays()

    def _handle_exception(self, error: Exception) -> None:
        """Any screen may hit a damaged frame. Report that without Textual's traceback."""
        self.failure = self.failure or (error.error if isinstance(error, WorkerFailed) else error)
        self.exit()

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
        self.push_screen(help_sheet(self.view.TITLE))


def browse(trace: Trace, **options: Any) -> int:
    """Takes the options of `Browser`, and returns an exit code."""
    browser = Browser(trace, **options)
    gc.freeze()  # else each full collection scans every imported object
    signals: list[int] = []

    def stop(number: int) -> None:
        """Raising here would leave the terminal in raw mode."""
        signals.append(number)
        loop.call_soon_threadsafe(browser.exit)
        signal.setitimer(signal.ITIMER_REAL, _EXIT_SECONDS, _EXIT_SECONDS)

    def give_up(_number: int) -> None:
        """Once the terminal has hung up, Textual waits for ever to write to it."""
        for session in filter(None, (browser.session, browser.session.other)):
            session.drop_replays()
        raise SystemExit

    with handling([signal.SIGALRM], give_up):
        with (
            contextlib.suppress(SystemExit),
            asyncio.Runner() as runner,
            handling(_ENDING_SIGNALS, stop),
        ):
            loop = runner.get_loop()
            runner.run(browser.run_async())
        signal.setitimer(signal.ITIMER_REAL, 0)
    for number in signals:
        signal.raise_signal(number)
    if browser.failure:
        raise browser.failure
    return 2 if browser.return_code else 0
