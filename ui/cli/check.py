import dataclasses
import sys
from pathlib import Path

import click

from offtrace.tracer.analysis.findings import ERRORS
from offtrace.tracer.analysis.text import counted, printable
from offtrace.ui.cli.common import FILE, json_option, open_trace, print_json, say, styled


@click.command("check")
@click.argument("file", type=FILE)
@json_option
def command(file: Path, as_json: bool) -> None:
    """Find errors, leaks and wasted work. Exits with 1 if there are any.

    \b
    Example:
      offtrace check run.offtrace
    """
    from offtrace.tracer.analysis.check import findings_of, limits_of

    with open_trace(file) as trace:
        findings, limits, calls = findings_of(trace), limits_of(trace), len(trace)
    for limit in limits:
        say(f"warning: {limit}")
    if as_json:
        print_json({"findings": [*map(dataclasses.asdict, findings)], "unchecked": limits})
    else:
        for finding in findings:
            rule = styled(finding.rule, fg="red" if finding.rule in ERRORS else "yellow", bold=True)
            print(f"{rule} at call {finding.call}" + f" ({finding.cost})" * bool(finding.cost))
            print(f"  {printable(finding.message)}")
            print(styled(f"  → {finding.advice}\n", dim=True))
        found = counted(len(findings), "finding") if findings else "Nothing found"
        print(f"{found} in {counted(calls, 'call')}.")
    sys.exit(1 if findings else 0)
