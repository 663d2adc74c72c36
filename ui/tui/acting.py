"""Starts background work, and shows its results."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from offtrace.tracer.analysis.text import counted
from offtrace.tracer.errors import OfftraceError
from offtrace.ui.tui.background import LOOK_SECONDS, Background, capsule_name
from offtrace.ui.tui.calls import Calls
from offtrace.ui.tui.dialogs import Prompt
from offtrace.ui.tui.frame import Frame
from offtrace.ui.tui.links import Link
from offtrace.ui.tui.session import Session, start


class Acting(Frame):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._background = Background(session, self._header.report, self._changed)

    def on_mount(self) -> None:
        if self.session.trace.truncated and self.session.trace.meta:
            self._watching = self.set_interval(LOOK_SECONDS, self._look_for_more)
        self.call_after_refresh(start, self, self._background.analyse, "analysis")

    def _changed(self) -> None:
        self.view.update()

    def _look_for_more(self) -> None:
        session, calls = self.session, self._view_of(Calls).list
        follows = self.view is self._view_of(Calls) and calls.cursor >= calls.count - 1
        if self._background.look_for_more():
            self._changed()
            if follows:
                calls.go_to_end()
        if not session.trace.truncated:
            self._watching.stop()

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
