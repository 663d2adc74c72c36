"""unmapped-pointer: tells whether an OpenMP kernel crashed on a pointer to the host's memory."""

from collections.abc import Mapping, Sequence

from offtrace.replay.backends.omp.stray_pointers import StrayPointer
from offtrace.replay.tools.sanitize.launch_faults import RULES
from offtrace.replay.tools.sanitize.report import Finding
from offtrace.replay.tools.sanitize.session import Session, title_of_launch
from offtrace.tracer.api.omp.notes import THREAD, UNIFIED
from offtrace.tracer.trace.call import Call

_REACH = 1 << 32  # bytes from a pointer, within which a fault is put down to it
_ADVICE = (
    "Map what it points to, as in map(p[0:n]) or map(s.data[0:n]). Mapping a pointer or a struct "
    "does not map the memory behind it."
)


def explain_crash(
    session: Session,
    crash: Finding,
    strays: Sequence[StrayPointer],
    stored: Mapping[int, str],
    address: int | None,
) -> None:
    """`stored` names the host addresses in the launch's data. A GPU tells no `address` at fault."""
    launch, parameters = session.trace.call(crash.call), {each.live: each for each in strays}
    if launch.note(UNIFIED):
        _doubt(session, crash, launch, "the recorder may have missed host memory that it uses")
        return
    pointers = [*parameters, *stored]
    if address is not None:
        near = (each for each in pointers if abs(address - each) < _REACH)
        pointers = sorted(near, key=lambda each: (each > address, abs(address - each)))
    if not pointers:
        return
    if (stray := parameters.get(pointers[0])) and address is None and len(strays) > 1:
        names = " or ".join(each.variable for each in strays)
        cause = f"{names} points to memory that nothing mapped or allocated"
    elif stray:
        cause = f"{stray.variable} points to memory that nothing mapped or allocated"
        crash.object, crash.argument = stray.variable, stray.position
    else:
        cause = f"{stored[pointers[0]]}, holds a host address that no map attached"
    crash.rule, crash.advice = "unmapped-pointer", _ADVICE
    crash.message += f"{'; likely cause' * (address is None)}: {cause}"
    # The host plugin can follow any pointer. A GPU would have faulted in the recording too.
    if (stray and stray.is_declared) or not launch.note(THREAD):
        _doubt(session, crash, launch, "another library may have allocated it on the device")


def _doubt(session: Session, crash: Finding, launch: Call, why: str) -> None:
    """Unless the launch ended the program too."""
    if launch.duration_ns is not None:
        crash.severity, crash.message = "warning", f"{crash.message}; {why}"
        session.leave_unchecked(RULES, title_of_launch(launch), "the trace lacks its memory")
