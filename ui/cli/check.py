import dataclasses
from pathlib import Path

import click

from offtrace.tracer.analysis.findings import ERRORS, Finding
from offtrace.tracer.analysis.text import counted, printable
from offtrace.tracer.own_process import tune_for_reading
from offtrace.tracer.recorder.job_traces import job_traces
from offtrace.tracer.trace.stacks import site_text
from offtrace.ui.cli import jobs
from offtrace.ui.cli.common import FILE, json_option, open_trace, print_json, say, styled


@click.command("check")
@click.argument("files", type=FILE, nargs=-1, required=True, metavar="FILE...")
@json_option
def command(files: tuple[Path, ...], as_json: bool) -> None:
    """Find errors, leaks and wasted work. Exits with 1 if there are any, or 3 if calls were lost.

    \b
    Examples:
      offtrace check run.offtrace
      offtrace check 'run.{rank}.offtrace'
    """
    tune_for_reading()
    from offtrace.tracer.analysis.check import CheckReport, check

    job, calls = job_traces(*files), []

    def checked(file: Path) -> CheckReport:
        with open_trace(file) as trace:
            calls.append(len(trace))
            return check(trace)

    results = jobs.attempt(job, checked)
    reports = {trace: report for trace, report in results.items() if report}
    limits = jobs.merged({trace: each.unchecked for trace, each in reports.items()}, job, str)
    for limit, where in limits:
        say(f"warning{where}: {limit}")
    if as_json:
        for trace, report in reports.items():
            print_json(dataclasses.asdict(report) | jobs.origin(trace, job))
    elif reports:
        findings = jobs.merged(
            {trace: report.findings for trace, report in reports.items()},
            job,
            lambda finding: (finding.rule, jobs.place_of(finding.site, finding.message)),
        )
        for finding, where in findings:
            _print(finding, where)
        found = counted(len(findings), "finding") if findings else "Nothing found"
        whose = f" of rank {job[0].rank}" * (len(job) == 1 and jobs.is_named(job))
        caveat = ", but not everything could be checked" * bool(limits)
        print(f"{found} in {counted(sum(calls), 'call')}{whose}{caveat}.")
    statuses = {trace: each.status if each else jobs.FAILED for trace, each in results.items()}
    jobs.conclude(statuses, as_json=as_json)


def _print(finding: Finding, where: str) -> None:
    rule = styled(finding.rule, fg="red" if finding.rule in ERRORS else "yellow", bold=True)
    print(f"{rule}{where} at call {finding.call}" + f" ({finding.cost})" * bool(finding.cost))
    print(f"  {printable(finding.message)}")
    if finding.site and finding.site["line"]:
        print(f"  called {printable(site_text(finding.site))}")
    print(styled(f"  → {finding.advice}\n", dim=True))
