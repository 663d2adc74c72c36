"""A list of the calls that a filter picks."""

from functools import lru_cache

import numpy as np
from rich.text import Text

from offtrace.tracer.analysis import listing
from offtrace.tracer.analysis.filters import ROLES
from offtrace.tracer.analysis.selection import Selection, find_call
from offtrace.tracer.analysis.source_terms import in_source_terms
from offtrace.tracer.analysis.text import counted, duration_text
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.batch import batch_holding
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.symbols import short_name
from offtrace.ui.tui.lines import Lines
from offtrace.ui.tui.links import Link, styled
from offtrace.ui.tui.session import Session
from offtrace.ui.tui.values import brief_arguments, coloured, outcome

_SLOW_NS = 1_000_000
_WIDE = 110


class CallList(Lines):
    """Enter opens the call in the Calls tab, unless this list is that tab."""

    def __init__(self, session: Session, id: str, title: str, *, leads_on: bool = True) -> None:
        super().__init__(id, title)
        self.session, self._title, self._leads_on = session, title, leads_on
        self.selection = Selection(session.trace)
        self._awaited: int | None = None  # a call to select once the scan reaches it
        self._calls: dict[int, Call] = {}
        self._timed_by = session.index
        self._lines = lru_cache(512)(self._line_of)

    @property
    def count(self) -> int:
        return len(self.selection)

    @property
    def call(self) -> int | None:
        return self.selection.call_id(self.cursor) if self.cursor < self.count else None

    def link(self, index: int) -> Link | None:
        return Link("call", self.selection.call_id(index)) if self._leads_on else None

    def pick(self, text: str, near: int = 0) -> None:
        """Raises OfftraceError, and changes nothing, if the filter is wrong."""
        self.selection, self._timed_by = self.select(text), self.session.index
        self._awaited = near
        self.catch_up()

    def select(self, text: str) -> Selection:
        return Selection(self.session.trace, text, self.session.device_times())

    def catch_up(self) -> None:
        if self.selection.filter.is_about_time and self._timed_by is not self.session.index:
            self.pick(self.selection.filter.text, self.session.call)  # more device times have come
            return
        self._lines.cache_clear()
        self._calls = {}
        self.session.perform(self, self._scan(), between=self._grown)

    def _scan(self) -> Steps[None]:
        yield from self.selection.scan()
        self._grown()

    def _grown(self) -> None:
        scanned, total = self.selection.scanned_calls, len(self.session.trace)
        self.placeholder = "No call matches." if total else "No call has been recorded."
        self.placeholder *= scanned == total
        self.changed()
        progress = f", {scanned / total:.0%} searched" if scanned < total else ""
        self.entitle(self._title, self.describe() + progress)
        if self._awaited is not None and (self._awaited < scanned or scanned == total):
            self.go(self.selection.row_from(self._awaited))

    def describe(self) -> str:
        return counted(self.count, "call")

    def show_call(self, call: int) -> None:
        if call < self.selection.scanned_calls:
            self.place(self.selection.row_from(call))
        else:
            self._awaited = call

    def go_to_end(self) -> None:
        self._awaited = len(self.session.trace) - 1
        self._grown()

    def place(self, index: int) -> None:
        if self.count or self.selection.scanned_calls == len(self.session.trace):
            self._awaited = None
        super().place(index)

    def line(self, index: int) -> Text:
        return self._lines(self.selection.call_id(index), self.room.width)

    def _call(self, call_id: int) -> Call:
        """Decodes a screenful at a time, which costs little more than one call."""
        if call_id not in self._calls:
            row = self.selection.row_from(call_id)
            last = min(row + self.room.height, self.count)
            near = [call_id, *map(self.selection.call_id, range(row, last))]
            batch = batch_holding(self.session.trace, call_id)
            calls = batch.calls(np.flatnonzero(np.isin(batch.columns.id, near)))
            self._calls = {call.id: call for call in calls}
        return self._calls[call_id]

    def _line_of(self, call_id: int, width: int) -> Text:
        session = self.session
        call = self._call(call_id)
        roles = [problem.role for problem in session.remarks.get(call_id, ())]
        mark = ("✗", "error") if call.status or "error" in roles else ("!" * bool(roles), "warning")
        duration = "" if call.duration_ns is None else duration_text(call.duration_ns)
        line = styled(
            (f"{mark[0]:2}", mark[1]),
            (f"{call.id:>{len(str(len(session.trace)))}} ", "faint"),
            (f"{call.start_ns / 1e9:10.6f} " * (width >= _WIDE), "faint"),
            (f"{call.tid:>7} " * (len(session.trace.index.threads) > 1 and width >= 70), "faint"),
            (
                f"{'made up' if call.synthetic else duration:>8} ",
                "warning" if (call.duration_ns or 0) >= _SLOW_NS else "faint",
            ),
        )
        if self.selection.filter.is_about_time and session.index:
            run = session.index.timeline.run_of(call_id)
            line.append(
                f"ran {duration_text(run.duration_ns):>8} " if run else " " * 13, "in-purple"
            )
        if self.selection.filter.is_about_objects:
            role = ROLES[self.selection.mark(call_id)]
            line.append(f"{role:>9} ", "number" if "write" in role else "good")
        return styled(line, self.body(call))

    def body(self, call: Call) -> Text:
        names = self.session.names
        result = outcome(names, call, growing=self.session.growing)
        if construct := in_source_terms(call):  # the directive says more than the runtime's name
            head, _, clauses = construct.text.partition("; ")
            role = "function" if call.launch is None else "kernel"
            failure = styled(" ", result) if call.status or call.duration_ns is None else ""
            ending = f"  {call.function}", "faint"
            return styled((head, role), failure, "  ", coloured(clauses), ending)
        body = styled(
            ("│ " * (call.depth - 1) + "└ " * (call.depth > 0), "rule"),
            (call.function, "function"),
            (f" {short_name(call.kernel)}" * (call.launch is not None), "kernel"),
            styled((" → ", "faint"), result) if result else "",
            "  ",
            coloured(brief_arguments(names, call)),
        )
        if call.inner:
            body.stylize("faint")
        return body

    def find(self, first: int, step: int) -> Steps[int | None]:
        """Looks in all of each call's arguments, shown or not."""
        names, sought = self.session.names, self.sought.lower()

        def holds(call: Call) -> bool:
            parts = listing.arguments_text(names, call), listing.outcome_text(names, call)
            status = names.status(call.function, call.status) if call.status else ""
            return sought in f"{call.function} {call.kernel or ''}{''.join(parts)} {status}".lower()

        if not 0 <= first < self.count:
            return None
        call, picked = self.selection.call_id(first), self.selection.picked
        found = yield from find_call(self.session.trace, call, step, picked, holds)
        return None if found is None else self.selection.row_from(found)
