"""Prints the report of a replay."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from offtrace.tracer.analysis.text import counted, printable, size_text
from offtrace.tracer.trace.stacks import Site, is_in_backward_pass, site_text
from offtrace.ui.cli.common import styled

if TYPE_CHECKING:
    from offtrace.replay.engine.report import Report

_SHOWN = 8
_COLOURS = {"match": "green", "mismatch": "red", "incomplete": "yellow"}


def report_object(report: "Report") -> dict[str, Any]:
    return {"status": report.status, **dataclasses.asdict(report)}


def print_report(report: "Report", *, named: bool, said: Sequence[str] = ()) -> None:
    """Omits the notes in `said`, which were printed during the run."""
    verdict = styled(report.status, fg=_COLOURS[report.status], bold=True)
    work = (
        f"{counted(report.calls, 'call')}, {counted(report.launches, 'launch', 'launches')}, "
        f"{counted(report.checks, 'read-back')} checked ({size_text(report.bytes_checked)})"
    )
    if report.bytes_not_compared:
        work += f", {size_text(report.bytes_not_compared)} unwritten and not compared"
    name = f"{printable(report.file)}: " if named else ""
    print(f"{name}{verdict}: {work}" + (f" on {printable(report.device)}" if report.device else ""))
    print_findings(
        "mismatch", "red", [(m.call, with_site(m.message, m.site)) for m in report.mismatches]
    )
    print_findings("skipped", "yellow", [(s.call, s.reason) for s in report.skipped])
    for note in report.notes:
        if note not in said:
            print(f"  note: {printable(note)}")


def with_site(text: str, site: Site | None) -> str:
    if site and site["line"]:
        return f"{text.rstrip()}\ncalled {printable(site_text(site))}"
    if site and is_in_backward_pass(site["function"]):
        return f"{text.rstrip()}\ncalled in the backward pass, by {site['function']}"
    return text


def print_findings(kind: str, colour: str, findings: Sequence[tuple[int, str]]) -> None:
    calls_by_text: dict[str, list[int]] = {}
    for call, text in findings:
        calls_by_text.setdefault(text, []).append(call)
    for text, calls in list(calls_by_text.items())[:_SHOWN]:
        others = f" and {len(calls) - 1:,} more" if len(calls) > 1 else ""
        lines = printable(text.rstrip().replace("\r\n", "\n"), keep="\n\t").replace("\n", "\n    ")
        print(f"  {styled(kind, fg=colour)} at call {calls[0]}{others}: {lines}")
    if len(calls_by_text) > _SHOWN:
        print(f"  … and {len(calls_by_text) - _SHOWN:,} more; --json lists them")
