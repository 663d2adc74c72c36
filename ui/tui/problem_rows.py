"""Rows that lead from a finding to its launch, its element and its source."""

from collections.abc import Iterator

from offtrace.tracer.trace.symbols import short_name
from offtrace.ui.tui.feeds import launch_behind
from offtrace.ui.tui.links import Link, Row, styled, wrapped
from offtrace.ui.tui.problems import Outcome, Problem
from offtrace.ui.tui.session import Session

_MOST_PROBLEMS = 20


def outcome_rows(session: Session, outcome: Outcome, width: int) -> Iterator[Row]:
    head = styled((outcome.status, outcome.role), (f"  {outcome.summary}", "faint"))
    yield from wrapped(styled((f" {outcome.title}  ", "heading")), head, width)
    for problem in outcome.problems[:_MOST_PROBLEMS]:
        yield from _problem_rows(session, problem, width)
    more = len(outcome.problems) - _MOST_PROBLEMS
    for note in [f"e goes through these and {more:,} more."] * (more > 0) + outcome.notes:
        yield from wrapped(styled("   "), styled((note, "faint")), width)


def link_of(problem: Problem) -> Link:
    return Link("memory", problem.focus) if problem.focus else Link("call", problem.call)


def _problem_rows(session: Session, problem: Problem, width: int) -> Iterator[Row]:
    mark = "✗" if problem.role == "error" else "!"
    hint = "  ↵ to see the values" * bool(problem.focus)
    head = styled(
        (f" {mark} {problem.label}", problem.role), f"  call {problem.call}", (hint, "faint")
    )
    yield Row(head, link_of(problem))
    yield from wrapped(styled("   "), styled(problem.text), width)
    if problem.advice:
        yield from wrapped(styled(("   → ", "faint")), styled((problem.advice, "faint")), width)
    if problem.call >= len(session.trace):
        return
    call, verb = session.trace.call(problem.call), "in"
    if call.launch is None and problem.focus and (edge := launch_behind(session, call.id)):
        call, verb = (
            session.trace.call(edge.call),
            "last written by" if edge.certain else "may come from",
        )
    if call.launch is not None:
        launch = styled(
            (f"   {verb} ", "faint"), (f"launch {call.launch} {short_name(call.kernel)}", "kernel")
        )
        yield Row(launch, Link("call", call.id))
    if (site := session.trace.site(call)) or call.launch is not None:
        place = styled(
            ("   source ", "faint"), f"{site or 'of the kernel'}", ("  ↵ to view", "faint")
        )
        yield Row(place, Link("source", call.id))
