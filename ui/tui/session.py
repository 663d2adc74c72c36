"""State that the tabs share: the trace, the selected call, and results so far."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, cast

from textual.dom import DOMNode

from offtrace.tracer.analysis.contents import Piece, pieces_of
from offtrace.tracer.analysis.findings import Finding
from offtrace.tracer.analysis.index import BrowserIndex
from offtrace.tracer.analysis.naming import Names
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

_Result = TypeVar("_Result")

_SLICE_SECONDS = 0.02
_PROGRESS_SECONDS = 0.3
_QUIET_SECONDS = 0.25


def start(owner: DOMNode, work: Callable[[], Awaitable[None]], group: str) -> None:
    """Cancels the owner's earlier work in this group."""
    owner.run_worker(cast(Callable[[], None], work), group=group, exclusive=True)


def _work_briefly(steps: Steps[_Result], seconds: float) -> tuple[_Result] | None:
    """The result, if the work finishes within one time slice."""
    pause = time.thread_time() + seconds  # or on a busy machine, drawing would take most turns
    try:
        while time.thread_time() < pause:
            next(steps)
    except StopIteration as stop:
        return (stop.value,)
    return None


@dataclass
class Session:
    trace: Trace
    call: int = 0
    index: BrowserIndex | None = None  # None until it is done
    findings: list[Finding] | str = "Checking…"  # or why there are none to show
    unchecked: list[str] = field(default_factory=list)
    replay: dict[str, Any] | None = None  # as `replay --json` prints it
    growing: bool = False
    # What `check` and `replay` say of single calls: a role and a text.
    remarks: dict[int, list[tuple[str, str]]] = field(default_factory=dict)
    _busy_until: float = 0
    _urgent_jobs: int = 0

    def __post_init__(self) -> None:
        self.names = Names(self.trace.table)

    def gather_remarks(self) -> None:
        self.remarks = {}
        for mismatch in self.replay["mismatches"] if self.replay else ():
            said = "error", f"replay: {mismatch['message']}"
            self.remarks.setdefault(mismatch["call"], []).append(said)
        for finding in self.findings if isinstance(self.findings, list) else ():
            for call in finding.calls:
                what = finding.message if call == finding.call else f"as at call {finding.call}"
                said = "warning", f"{finding.rule}: {what}; {finding.advice}"
                self.remarks.setdefault(call, []).append(said)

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
