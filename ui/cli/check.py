import dataclasses
import gc
import sys
from pathlib import Path

import click

from offtrace.tracer.analysis.findings import ERRORS
from offtrace.tracer.analysis.text import counted, printable
from offtrace.tracer.trace.stacks import site_text
from offtrace.ui.cli.common import FILE, json_option, open_trace, print_json, say, styled


@click.command("check")
@click.argument("file", type=FILE)
@json_option
def command(file: Path, as_json: bool) -> None:
    """Find errors, leaks and wasted work. Exits with 1 if there are any, or 3 if calls were lost.

    \b
    Example:
      offtrace check run.offtrace
    """
    from offtrace.tracer.analysis.check import check

    gc.set_threshold(100_000)  # decoding makes many short-lived objects, and no cycles
    with open_trace(file) as trace:
        report, calls = check(trace), len(trace)
    findings = report.findings
    for limit in report.unchecked:
        say(f"warning: {limit}")
    if as_json:
        print_json(dataclasses.asdict(report))
    else:
        for finding in findings:
            rule = styled(finding.rule, fg="red" if finding.rule in ERRORS else "yellow", bold=True)
            print(f"{rule} at call {finding.call}" + f" ({finding.cost})" * bool(finding.cost))
            print(f"  {printable(finding.message)}")
            if finding.site and finding.site["line"]:
                print(f"  called {printable(site_text(finding.site))}")
            print(styled(f"  → {finding.advice}\n", dim=True))
        found = counted(len(findings), "finding") if findings else "Nothing found"
        caveat = ", but not everything could be checked" * bool(report.unchecked)
        print(f"{found} in {counted(calls, 'call')}{caveat}.")
    sys.exit({"clean": 0, "faulty": 1, "incomplete": 3}[report.status])
