"""Names the uses of released objects, where they may explain a crash."""

from dataclasses import replace

from offtrace.replay.tools.sanitize.report import Finding
from offtrace.replay.tools.sanitize.session import Session, title_of_launch
from offtrace.tracer.analysis.check import findings_of
from offtrace.tracer.model.effects import Freed, Launched
from offtrace.tracer.model.memory import Memory
from offtrace.tracer.model.model import Model
from offtrace.tracer.trace.call import Call


def check_released_objects(session: Session) -> None:
    trace, report = session.trace, session.report()
    crashes = (each for each in report.findings if each.rule == "crash")
    gaps = (each for each in report.unchecked if "crash" in each.rules)
    if not (trace.index.unfinished or any(crashes) or any(gaps)):
        return
    for each in findings_of(trace):
        if each.rule == "use-after-release":
            message = f"{each.message}, which may crash the program"
            advice = f"{each.advice[:1].upper()}{each.advice[1:]}."
            session.add(Finding("crash", "warning", each.call, message, advice, count=each.count))
    launches = {call for calls in session.launches_of("opencl").values() for call in calls}
    for call in launches.intersection(trace.index.unfinished):
        _check_last_launch(session, trace.call(call))


def _check_last_launch(session: Session, launch: Call) -> None:
    """The program died in this call, so `check` does not look at its arguments."""
    model, releases = Model(session.trace), dict[Memory, int]()
    for call in session.trace.calls(0, launch.id):
        releases |= {e.memory: call.id for e in model.effects(call) if isinstance(e, Freed)}
    for effect in model.effects(replace(launch, duration_ns=0)):
        for memory, _, argument, _ in effect.operands if isinstance(effect, Launched) else ():
            if memory in releases and memory.key:
                message = (
                    f"the program died in {title_of_launch(launch)}, whose argument {argument}, "
                    f"{memory.name}, it had released"
                )
                advice = "clSetKernelArg takes no reference, so release it after the launch."
                finding = Finding(
                    "crash", "error", launch.id, message, advice, argument, memory.name
                )
                finding.other_call, finding.other_role = releases[memory], "released"
                session.add(finding)
