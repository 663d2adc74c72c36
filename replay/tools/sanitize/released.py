"""Names the uses of released objects, where they may explain a crash. `check` finds them."""

from offtrace.replay.tools.sanitize.report import Finding
from offtrace.replay.tools.sanitize.session import Session
from offtrace.tracer.analysis.check import findings_of


def check_released_objects(session: Session) -> None:
    report = session.report()
    crashes = (each for each in report.findings if each.rule == "crash")
    gaps = (each for each in report.unchecked if "crash" in each.rules)
    if not (session.trace.index.unfinished or any(crashes) or any(gaps)):
        return
    for each in findings_of(session.trace):
        if each.rule == "use-after-release":
            message = f"{each.message}, which may crash the program"
            advice = f"{each.advice[:1].upper()}{each.advice[1:]}."
            session.add(Finding("crash", "warning", each.call, message, advice, count=each.count))
