"""Starts background work, and shows its results."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from offtrace.tracer.errors import OfftraceError
from offtrace.ui.tui.background import LOOK_SECONDS, Background, unused_name
from offtrace.ui.tui.calls import Calls
from offtrace.ui.tui.data import Data
from offtrace.ui.tui.dialogs import Prompt, Question
from offtrace.ui.tui.frame import Frame
from offtrace.ui.tui.overview import Overview
from offtrace.ui.tui.problem_rows import link_of
from offtrace.ui.tui.problems import Outcome, of_diff, of_replay, of_sanitize
from offtrace.ui.tui.session import Session, start


class Acting(Frame):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._background = Background(session, self._changed)

    def on_mount(self) -> None:
        if self.session.trace.truncated and self.session.trace.meta:
            self._watching = self.set_interval(LOOK_SECONDS, self._look_for_more)
        self.call_after_refresh(start, self, self._background.analyse, "analysis")
        if self.session.other:
            self.call_after_refresh(self.action_compare)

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

    def ask_to_run(self, then: Callable[[], object]) -> None:
        """A trace may come from anyone, and its kernels run with the user's rights."""
        session, other = self.session, self.session.other

        def allow() -> None:
            for each in filter(None, (session, other)):
                each.may_run = True
            then()
            self._changed()

        if session.may_run:
            then()
            return
        names = " and ".join(each.trace.path.name for each in (session, other) if each)
        question = f"This replays {names}, which runs the code in it. Go on?"
        self.push_screen(Question(question, "You are asked only once.", allow))

    def _act(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        async def act() -> None:
            try:
                await work()
            except OfftraceError as error:
                self._tell(f"Could not {name}: {error}", bad=True)

        start(self, act, name)

    def _run(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        self.ask_to_run(partial(self._act, name, work))

    def _conclude(self, outcome: Outcome) -> None:
        """Goes to the first error."""
        self.session.add(outcome)
        if first := next((each for each in outcome.problems if each.role == "error"), None):
            self.follow(link_of(first))
            self._tell(f"{first.label[0].upper()}{first.label[1:]}: {first.text}", bad=True)
        else:
            self._tell(
                f"{outcome.title}: {outcome.status}, {outcome.summary}. The overview has more."
            )
            self._changed()

    def action_replay(self) -> None:
        async def replay() -> None:
            self._conclude(
                of_replay("Replay", await self._background.report("replaying", "replay"))
            )

        self._run("replay", replay)

    def action_find_nan(self) -> None:
        async def search() -> None:
            report = await self._background.report("looking for NaNs", "replay", "--find-nan")
            outcome = of_replay("NaNs", report)
            if report["first_nan"]:
                outcome.status = "found"
            elif outcome.status == "match":
                outcome.status = "none"
            self._conclude(outcome)

        self._run("look for NaNs", search)

    def action_sanitize(self) -> None:
        async def sanitize() -> None:
            outcome = self.session.add(
                of_sanitize(await self._background.report("sanitizing", "sanitize"))
            )
            if outcome.problems or outcome.notes:
                self._remember()
                self._front(overview := self._view_of(Overview))
                overview.show_outcome()
            else:
                self._changed()
            self._tell(
                f"Sanitize: {outcome.status}, {outcome.summary}.", bad=outcome.role == "error"
            )

        self._run("sanitize", sanitize)

    def action_compare(self) -> None:
        async def compare() -> None:
            outcome = self.session.add(of_diff(await self._background.compare()))
            self._changed()
            self._tell(f"Diff: {outcome.status}, {outcome.summary}.", bad=outcome.role == "error")

        self._run("compare", compare)

    def action_element_history(self) -> None:
        """Where the memory is not recorded, the same key fetches it."""
        data = self._view_of(Data)
        if data.item:
            self.ask_to_run(data.show_history if data.contents.pair else data.update)

    def action_extract(self) -> None:
        session = self.session
        call = session.trace.call(self.view.subject) if len(session.trace) else None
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
        name = unused_name(call.kernel or "launch", ".offtrace", f"-{launch}")
        self.ask_to_run(lambda: self.push_screen(Prompt("Extract to", hint, begin, name)))
