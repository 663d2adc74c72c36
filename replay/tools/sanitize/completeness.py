"""Lists what the trace itself lacks, since no rule can be applied to that."""

from offtrace.replay.tools.sanitize.report import EVERY_RULE
from offtrace.replay.tools.sanitize.session import Session
from offtrace.tracer.api import notes


def check_completeness(session: Session) -> None:
    trace = session.trace
    for gap in trace.facts(notes.GAP):
        session.leave_unchecked(EVERY_RULE, "what the trace lacks", gap["text"])
    if trace.truncated:
        session.leave_unchecked(EVERY_RULE, "the end of the run", "the trace is truncated")
    elif not len(trace):
        session.leave_unchecked(EVERY_RULE, "the program", "the trace holds no call")
    elif trace.index.exit_status and not trace.index.launches:
        why = f"it exited with {trace.index.exit_status} before it had launched a kernel"
        session.leave_unchecked(EVERY_RULE, "the program", why)
