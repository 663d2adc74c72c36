"""Turns what a worker saw into findings."""

from dataclasses import replace

from offtrace.replay.tools.sanitize.experiment import (
    Dependence,
    Overrun,
    ReadOnlyWrite,
    Subject,
    UnwrittenResult,
)
from offtrace.replay.tools.sanitize.report import Finding, Rule, Severity
from offtrace.replay.tools.sanitize.session import title_of_launch
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.trace.call import Call

_WHERE = {"before": "before the start of", "after": "past the end of"}
_BOUNDS_ADVICE = {
    "before": "Look for an index below zero, as in the first work-item's left neighbour.",
    "after": (
        "Compare the size that was allocated, in bytes, with the launch's size, and check the "
        "kernel's bounds test."
    ),
}


def _about(
    subject: Subject, call: Call, rule: Rule, severity: Severity, deed: str, advice: str
) -> Finding:
    message, where = f"{title_of_launch(call)} {deed}", (subject.name, subject.allocated_by)
    return Finding(rule, severity, call.id, message, advice, subject.position, *where)


def overrun(call: Call, seen: Overrun) -> Finding:
    subject, part = seen.zone
    amount = "at least " * seen.fills_guard + counted(seen.span, "byte")
    distance = f", starting {counted(seen.nearest, 'byte')}" * bool(seen.nearest)
    deed = f"wrote {amount}{distance} {_WHERE[part]} {subject}"
    finding = _about(subject, call, "out-of-bounds", "error", deed, _BOUNDS_ADVICE[part])
    offset = subject.size + seen.nearest if part == "after" else -seen.nearest - seen.span
    return replace(finding, access="write", offset=offset)


def read_only_write(call: Call, seen: ReadOnlyWrite) -> Finding:
    place = seen.subject.place(seen.offset)
    deed = f"wrote at {place} of {seen.subject}, which is declared read-only"
    advice = (
        "A device may drop such a write, or never send it back. Make the memory read-write and the "
        "parameter not const, or check the order of the arguments."
    )
    finding = _about(seen.subject, call, "read-only-write", "error", deed, advice)
    return replace(finding, access="write", offset=seen.offset)


def unwritten_result(call: Call, seen: UnwrittenResult) -> Finding:
    what = f"{call.function} brings back {counted(seen.size, 'byte')} of {seen.name}"
    if seen.unwritten == seen.size:
        message = f"{what}, which nobody wrote"
        advice = "If the program uses them, check that this is the buffer which the kernel wrote."
    else:
        message = f"{what}, of which nobody wrote the last {seen.unwritten:,}"
        advice = f"If the program uses them, check that {seen.writer} has enough work-items."
    return Finding("uninitialised-read", "warning", call.id, message, advice, object=seen.name)


def _effect(seen: Dependence) -> str:
    if not seen.witness:
        return "and crashes or hangs unless those bytes are zero"
    verb = "copies those bytes to" if seen.is_copy else "uses those bytes for its results in"
    return f"and {verb} {seen.witness.name}"


def guard_read(call: Call, seen: Dependence) -> Finding:
    subject, part = seen.zone
    deed = f"reads bytes {_WHERE[part]} {subject}, {_effect(seen)}"
    finding = _about(subject, call, "out-of-bounds", "error", deed, _BOUNDS_ADVICE[part])
    return replace(finding, access="read", offset=subject.size if part == "after" else -1)


def unwritten_read(
    call: Call, seen: Dependence, count: int, first: int, severity: Severity, doubt: str
) -> Finding:
    subject = seen.zone.subject
    part = f"{count:,} unwritten bytes from {subject.place(first)}"
    extent = "nobody wrote" if count == subject.size else f"has {part}"
    deed = f"reads {subject}, which {extent}, {_effect(seen)}"
    advice = (
        "Upload or fill that memory before this launch, and check the size of the upload. New "
        "memory need not hold zeros, and 0 times a NaN is a NaN."
    )
    deed += f"; {doubt}" * bool(doubt)
    finding = _about(subject, call, "uninitialised-read", severity, deed, advice)
    return replace(finding, access="read", offset=first)
