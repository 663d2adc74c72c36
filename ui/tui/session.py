"""State that the tabs share: the trace, the selected call, and results so far."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

from textual.dom import DOMNode

from offtrace.replay.engine.job import Options
from offtrace.replay.tools.history.flow import Flow
from offtrace.tracer.analysis.contents import Piece, pieces_of
from offtrace.tracer.analysis.filters import DeviceTimes
from offtrace.tracer.analysis.findings import Finding
from offtrace.tracer.analysis.index import BrowserIndex
from offtrace.tracer.analysis.naming import Names
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace
from offtrace.ui.tui.problems import Outcome, Problem

if TYPE_CHECKING:  # the first screen needs no replay
    from offtrace.replay.tools.diff.side_by_side import Paired
    from offtrace.replay.tools.history.inspector import Inspector

_Result = TypeVar("_Result")

_SLICE_SECONDS = 0.02
_PROGRESS_SECONDS = 0.3
_QUIET_SECONDS = 0.25


def start(owner: DOMNode, work: Callable[[], Awaitable[None]], group: str) -> None:
    """Cancels the owner's earlier work in this group."""
    owner.run_worker(cast(Callable[[], None], work), group=group, exclusive=True)


async def in_thread(work: Callable[[], _Result]) -> _Result:
    """Unlike asyncio's own threads, this one does not hold up the browser's exit."""
    future: Future[_Result] = Future()

    def run() -> None:
        future.set_running_or_notify_cancel()
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


def _work_briefly(steps: Steps[_Result], seconds: float) -> tuple[_Result] | None:
    """The result, if the work finishes within one time slice."""
    pause = time.thread_time() + seconds  # or on a busy machine, drawing would take most turns
    try:
        while time.thread_time() < pause:
            next(steps)
    except StopIteration as stop:
        return (stop.value,)
    return None


class Edited(NamedTuple):
    path: Path  # of the source
    inspector: "Inspector"  # of a replay with it


@dataclass(eq=False)
class Session:
    trace: Trace
    call: int = 0
    growing: bool = False
    options: Options = field(default_factory=Options)  # of its replays
    may_run: bool = False  # the trace's code
    index: BrowserIndex | None = None  # None until it is done
    flow: Flow | None = None  # the same
    findings: list[Finding] | str = "Checking…"  # or why there are none to show
    unchecked: list[str] = field(default_factory=list)
    checked_calls: int = 0
    outcomes: dict[str, Outcome] = field(default_factory=dict)  # by title, the latest last
    remarks: dict[int, list[Problem]] = field(default_factory=dict)  # by call
    inspector: "Inspector | None" = None
    edit: Edited | None = None
    other: "Session | None" = None  # the run that it is compared with
    pairs: "list[Paired] | None" = None  # None until they are aligned
    partners: dict[int, int] = field(default_factory=dict)  # the other run's call for each
    _busy_until: float = 0
    _urgent_jobs: int = 0

    def __post_init__(self) -> None:
        self.names = Names(self.trace.table)
        self.needs_flow = asyncio.Event()
        # The browser replaces these two: a message for the user, and the state of a task.
        self.tell: Callable[..., None] = lambda text, bad=False: None
        self.report: Callable[[str, str], None] = lambda task, text: None

    def add(self, outcome: Outcome) -> Outcome:
        self.outcomes.pop(outcome.title, None)
        self.outcomes[outcome.title] = outcome
        self.gather_remarks()
        return outcome

    def gather_remarks(self) -> None:
        problems = [each for outcome in self.outcomes.values() for each in outcome.problems]
        for finding in self.findings if isinstance(self.findings, list) else ():
            for call in finding.calls:
                what = finding.message if call == finding.call else f"as at call {finding.call}"
                problems.append(Problem("warning", finding.rule, call, what, finding.advice))
        self.remarks = {}
        for problem in problems:
            self.remarks.setdefault(problem.call, []).append(problem)

    def flow_at(self, call: int) -> Flow | None:
        """None until it has got to this call."""
        return self.flow if self.flow and call < self.flow.calls else None

    def want_flow(self) -> None:
        for each in filter(None, (self, self.other)):
            each.needs_flow.set()

    async def whole_flow(self) -> Flow:
        self.want_flow()
        while not self.flow:
            await asyncio.sleep(_SLICE_SECONDS)
        return self.flow

    def start_inspector(self) -> "Inspector":
        from offtrace.replay.tools.history.inspector import Inspector

        assert self.flow
        assert self.may_run
        self.inspector = self.inspector or Inspector(self.flow, self.options)
        return self.inspector

    def device_times(self) -> DeviceTimes | None:
        return self.index.timeline.device_times if self.index else None

    def drop_edit(self) -> None:
        if self.edit:
            self.edit.inspector.close()
        self.edit = None

    def drop_replays(self) -> None:
        self.drop_edit()
        if self.inspector:
            self.inspector.close()
        self.inspector = None

    def pieces(self, call: Call) -> Steps[list[Piece]]:
        """The call's data, under the program's names where the trace has those."""
        pieces = yield from pieces_of(self.trace, call)
        names = self.index.details(call).variables(call) if self.index else {}
        return [p._replace(title=f"{names.get(p.address, '')} {p.title}".strip()) for p in pieces]

    def keep_quiet(self) -> None:
        """Pauses background work while the user waits for a result."""
        self._busy_until = time.monotonic() + _QUIET_SECONDS

    def perform(
        self, owner: DOMNode, steps: Steps[None], between: Callable[[], object] = int
    ) -> None:
        """Short work finishes before this returns. It cancels the owner's earlier work."""
        owner.workers.cancel_group(owner, "work")
        if not _work_briefly(steps, 3 * _SLICE_SECONDS):
            between()
            start(owner, partial(self.run, steps, between=between), "work")

    async def run(
        self, steps: Steps[_Result], *, urgent: bool = True, between: Callable[[], object] = int
    ) -> _Result:
        """Runs in slices on the UI thread: other threads would compete for the GIL."""
        self._urgent_jobs += urgent
        try:
            shown = time.thread_time()
            while not (done := _work_briefly(steps, _SLICE_SECONDS)):
                if time.thread_time() - shown > _PROGRESS_SECONDS:
                    between()
                    shown = time.thread_time()
                await asyncio.sleep(0.002)
                while not urgent and (self._urgent_jobs or time.monotonic() < self._busy_until):
                    await asyncio.sleep(_SLICE_SECONDS)
        finally:
            self._urgent_jobs -= urgent
        return done[0]
