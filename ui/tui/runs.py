"""The Diff tab: two runs side by side."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from offtrace.replay.tools.diff.outcome import CallRef
from offtrace.tracer.trace.symbols import short_name
from offtrace.ui.tui.details import Details
from offtrace.ui.tui.lines import Lines, Page
from offtrace.ui.tui.links import Focus, Link, Row, fitted, styled, wrapped
from offtrace.ui.tui.problem_rows import outcome_rows
from offtrace.ui.tui.session import Session
from offtrace.ui.tui.view import View

_STATE = 18  # columns


class _PairList(Lines):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "app.choose", "Values")]

    def __init__(self, session: Session) -> None:
        super().__init__("pairs", "Aligned")
        self.session = session

    @property
    def count(self) -> int:
        return len(self.session.pairs or ())

    @property
    def first_difference(self) -> int | None:
        """As `diff` names it, or else as the recordings alone show."""
        pairs, outcome = self.session.pairs or [], self.session.outcomes.get("Diff")
        calls = [each.call for each in outcome.problems if each.role == "error"] if outcome else []
        named = (n for n, (a, _, _) in enumerate(pairs) if a and a.call in calls)
        seen = (n for n, (a, b, same) in enumerate(pairs) if not (a and b) or same is False)
        return next(named if calls else seen, None)

    def line(self, index: int) -> Text:
        assert self.session.pairs
        a, b, is_same = self.session.pairs[index]
        outcome = self.session.outcomes.get("Diff")
        problems = outcome.problems if outcome else []
        first = next((each.call for each in problems if each.role == "error"), None)
        is_sure = outcome and not any(each.role == "warning" for each in problems)
        if not (a and b):
            state = f"! only in {'A' if a else 'B'}", "warning"
        elif a.call == first:
            state = "✗ first difference", "error"
        elif is_same is False and not (outcome and outcome.status == "same"):
            state = "≠ differs", "error"
        elif is_same or (is_sure and (first is None or a.call < first)):
            state = "= same", "good"
        else:
            state = "· not compared", "faint"
        half = (self.room.width - _STATE - 3) // 2
        return styled(" ", fitted(_call(a), half), " ", fitted(styled(state), _STATE + 1), _call(b))

    def link(self, index: int) -> Link | None:
        assert self.session.pairs
        call = self.session.pairs[index].a
        found = self.session.remarks.get(call.call, ()) if call else ()
        known = next((each.focus for each in found if each.focus), None)
        return Link("memory", known or Focus(call.call, seek="difference")) if call else None


def _call(call: CallRef | None) -> Text:
    if not call:
        return styled()
    if call.launch is None:
        return styled((f"{call.call:>4} ", "faint"), (call.function, "function"))
    return styled(
        (f"{call.call:>4} ", "faint"), (f"launch {call.launch} {short_name(call.kernel)}", "kernel")
    )


class Runs(View):
    TITLE, FIRST_PANE = "Diff", "pairs"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("D", "app.compare", "Compare")]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        assert session.other
        self._list, self._verdict = _PairList(session), Page("verdict", "Verdict")
        self._sides = (
            Details(session, "a-details", brief=True),
            Details(session.other, "b-details", brief=True),
        )
        self._list.moved = self._moved
        self._known: object = None

    def compose(self) -> ComposeResult:
        yield self._list
        with Container(id="diff-side"):
            yield self._verdict
            with Container(id="diff-details"):
                yield from self._sides

    def update(self) -> None:
        session, pairs = self.session, self._list
        assert session.other
        pairs.entitle(f"A {session.trace.path.name}", f"B {session.other.trace.path.name}")
        pairs.placeholder = (
            "Aligning…" if session.pairs is None else "Neither has a launch or a read-back."
        )
        pairs.changed()
        self._verdict.show(self._rows, anew=False)
        known = session.pairs is None, session.outcomes.get("Diff")
        if known != self._known and (first := pairs.first_difference) is not None:
            pairs.place(first)
        elif session.pairs:
            rows = (n for n, (a, _, _) in enumerate(session.pairs) if a and a.call >= session.call)
            is_there = (a := session.pairs[pairs.cursor].a) is None or a.call == session.call
            pairs.place(pairs.cursor if is_there else next(rows, pairs.count))
        self._known = known
        self._moved()

    def _rows(self, width: int) -> list[Row]:
        if outcome := self.session.outcomes.get("Diff"):
            return list(outcome_rows(self.session, outcome, width))
        text = "Only recorded results are compared so far. D replays both runs, launch by launch."
        return wrapped(styled(" "), styled((text, "faint")), width)

    def _moved(self) -> None:
        if self.session.pairs:
            a, b, _ = self.session.pairs[self._list.cursor]
            self.session.call = a.call if a else self.session.call
            for details, call, side in zip(self._sides, (a, b), "AB", strict=True):
                details.side = side
                details.show_call(call.call if call else None)
