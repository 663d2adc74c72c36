"""Turns compute-sanitizer's reports into findings, and gives known findings their lines."""

from collections.abc import Sequence

from offtrace.replay.tools.sanitize.compute_sanitizer.log import Report
from offtrace.replay.tools.sanitize.compute_sanitizer.probe import Launching
from offtrace.replay.tools.sanitize.experiment import Subject
from offtrace.replay.tools.sanitize.report import Finding, Severity
from offtrace.replay.tools.sanitize.session import Session, title_of_launch
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.stacks import Site

_NO_LINE = " For the line inside the kernel, compile it with -lineinfo."
_ARRAY_ADVICE = {
    "shared": "Compare the index with the array's size, or with the launch's shared memory.",
    "local": "Compare the index with the array's size.",
}


def report(
    session: Session, reports: Sequence[Report], launches: Sequence[Call], last: Launching
) -> Call | None:
    """`launches` are those that ran. Gives the last one if a report is what ended the replay."""
    for race in (each for each in reports if each.kind == "race"):
        _race(session, race, launches)
    if not (fatal := next((each for each in reports if each.kind != "race"), None)):
        return None
    # Only a function that a kernel calls has a name that no launch has.
    symbols = {place.symbol for place in fatal.places}
    named = [call for call in launches if session.trace.symbol_of(call.kernel or "") in symbols]
    call = (named or launches)[-1]
    if fatal.kind == "barrier":
        _divergence(session, fatal, call)
    else:
        _fault(session, fatal, call, last.subjects if call.id == last.call else {})
    return call


def _line_of(seen: Report) -> Site | None:
    """The innermost line that is not in one of CUDA's headers."""
    sites = [place.site for place in seen.places if place.site]
    own = (site for site in sites if not (site["file"] or "").endswith(".hpp"))
    return next(own, next(iter(sites), None))


def _add(session: Session, finding: Finding, site: Site | None) -> None:
    finding.kernel_site = site
    finding.advice += _NO_LINE * (not site)
    session.add(finding)


def _deed(seen: Report, subject: Subject | None) -> str:
    if seen.kind != "access":
        return f"fails with: {seen.title}"
    what = f"{seen.access}s {counted(seen.size, 'byte')}"
    if seen.is_misaligned:
        return f"{what} at an address that is not aligned"
    if seen.space in _ARRAY_ADVICE:
        return f"{what} outside of its {seen.space} memory"
    if subject and seen.address is not None and seen.nearest is not None:
        offset = seen.address - seen.nearest
        side = "before the start" if offset < 0 else "past the end"
        return f"{what} at offset {offset:,}, {side} of {subject}"
    return f"{what} at {seen.address or 0:#x}, outside of every allocation"


def _fault(session: Session, seen: Report, call: Call, subjects: dict[int, Subject]) -> None:
    subject, site = subjects.get(seen.nearest or 0), _line_of(seen)
    deed = _deed(seen, subject)
    known = [
        each
        for each in session.findings
        if each.kernel == call.kernel and each.rule in ("out-of-bounds", "crash")
    ]
    if known:
        same = (each for each in known if subject and each.argument == subject.position)
        finding = next(same, known[0])
        finding.kernel_site = finding.kernel_site or site
        if finding.rule == "crash":
            finding.message += f": {seen.thread or 'it'} {deed}"
            finding.access = seen.access
            if seen.space in _ARRAY_ADVICE and not seen.is_misaligned:
                finding.rule, finding.advice = "out-of-bounds", _ARRAY_ADVICE[seen.space]
        finding.advice += _NO_LINE * (not finding.kernel_site)
        return
    # The replay with guards would have seen it, if a result depended on such a read.
    severity: Severity = "warning" if seen.access == "read" and subject else "error"
    doubt = "; no result was seen to depend on that" * (severity == "warning")
    message = title_of_launch(call) + f", {seen.thread}," * bool(seen.thread) + f" {deed}{doubt}"
    advice = _ARRAY_ADVICE.get(seen.space, "Check the index and its bounds test.")
    is_stray = seen.kind == "access" and not seen.is_misaligned
    finding = Finding("out-of-bounds" if is_stray else "crash", severity, call.id, message, advice)
    finding.access = seen.access
    if subject:
        finding.argument, finding.object = subject.position, subject.name
        finding.allocated_by = subject.allocated_by
    _add(session, finding, site)


def _divergence(session: Session, seen: Report, call: Call) -> None:
    what = seen.title.partition(". ")[2].rstrip(".").lower() or seen.title
    message = f"{title_of_launch(call)} has a faulty barrier: {what}"
    advice = "Every thread of the block, or of the mask, must reach the same barrier."
    _add(session, Finding("kernel-race", "error", call.id, message, advice), _line_of(seen))


def _race(session: Session, seen: Report, launches: Sequence[Call]) -> None:
    """The tool names the kernel, but not the launch."""
    symbols = {place.symbol for place in seen.places}
    mine = [call for call in launches if session.trace.symbol_of(call.kernel or "") in symbols]
    first = (mine or launches)[0]
    others = len(mine or launches) - 1
    which = f", or one of the {counted(others, 'later one')} of {'it' if mine else 'any kernel'},"
    message = (
        f"{title_of_launch(first)}{which * bool(others)} has threads that use the same shared "
        "memory, one of them writing, with no barrier between them"
    )
    advice = "Put __syncthreads() between the two, or __syncwarp() within a warp."
    finding = Finding(
        "kernel-race", "warning" if seen.is_warning else "error", first.id, message, advice
    )
    finding.other_kernel_site = seen.places[1].site if len(seen.places) > 1 else None
    _add(session, finding, seen.places[0].site)
