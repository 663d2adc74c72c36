"""The kinds of waste, and how each is worded as a finding."""

from collections.abc import Hashable
from typing import NamedTuple

from offtrace.tracer.analysis.findings import Finding, Findings
from offtrace.tracer.analysis.text import size_text

# The rule, what was seen, and what to do.
_CASES = {
    "sent again": (
        "duplicate-transfer",
        "sends {memory} the {size} that call {earlier} sent already",
        "send the data once, and keep it on the device",
    ),
    "perhaps sent again": (
        "duplicate-transfer",
        "sends {memory} the {size} that call {earlier} sent, and no kernel was seen to change them",
        "unless a kernel does, send the data once and keep it on the device",
    ),
    "fetched again": (
        "duplicate-transfer",
        "fetches from {memory} the {size} that call {earlier} fetched already",
        "keep the host's copy until the device changes the data",
    ),
    "sent back": (
        "round-trip",
        "sends {memory} the {size} that call {earlier} fetched, unchanged",
        "leave the data on the device, or copy it there",
    ),
    "fetched back": (
        "round-trip",
        "fetches from {memory} the {size} that call {earlier} sent, unchanged",
        "do not copy back what kernels only read",
    ),
    "overwritten": (
        "unused-transfer",
        "sends {memory} {size} that call {earlier} overwrites before anything uses them",
        "drop the first transfer",
    ),
    "never used": (
        "unused-transfer",
        "sends {memory} {size} that nothing uses afterwards",
        "drop the transfer",
    ),
    "allocated again": (
        "repeated-allocation",
        "allocates {size} for {memory}, after call {earlier} freed just such a block",
        "allocate once, outside the loop, and reuse it",
    ),
    "built again": (
        "repeated-build",
        "builds the source that call {earlier} built, with the same options and devices",
        "build once, and keep the program",
    ),
}


class Origin(NamedTuple):
    call: int
    function: str
    line: str
    duration_ns: int
    synthetic: bool


def add_case(
    findings: Findings,
    case: str,
    origin: Origin,
    subject: Hashable,
    title: str,
    earlier: int,
    size: int,
) -> None:
    """One finding stands for all that share the case, the caller and the subject."""
    if origin.synthetic:
        return
    key = case, origin.line or origin.function, subject
    if key not in findings:
        rule, seen, advice = _CASES[case]
        what = seen.format(memory=title, size=size_text(size), earlier=earlier)
        message = f"{origin.line or origin.function} {what}"
        findings[key] = Finding(rule, origin.call, message, advice)
    findings[key].add([origin.call], 1, size, origin.duration_ns)
