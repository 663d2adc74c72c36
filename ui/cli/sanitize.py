import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from offtrace.tracer.analysis.text import counted, printable, suggested
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.recorder.job_traces import RankTrace, job_traces
from offtrace.tracer.recorder.ranks import has_other_ranks, job_rank
from offtrace.ui.cli import jobs
from offtrace.ui.cli.common import (
    FILE,
    Range,
    Seconds,
    force_option,
    json_option,
    print_json,
    say,
    styled,
)
from offtrace.ui.cli.progress import progress_bar

if TYPE_CHECKING:
    from offtrace.replay.tools.sanitize.report import SanitizeReport

_HANG_SECONDS = 30  # that a program may wait for its device in one call


class _FileOrProgram(click.Command):
    """What follows `--` is a program, and click does not say where that stood."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["program"] = args[end + 1 :]
        return rest


@click.command("sanitize", cls=_FileOrProgram)
@click.argument("files", type=FILE, nargs=-1, metavar="FILE... | -- PROGRAM [ARG]...")
@click.option(
    "-o",
    "--output",
    type=click.Path(readable=False),
    metavar="FILE",
    help="Where to record PROGRAM.  [default: PROGRAM.offtrace]",
)
@click.option("--device", metavar="DEVICE", help="A number or name from `offtrace devices`.")
@click.option("--kernel", metavar="GLOB", help="Examine only these kernels' launches.")
@click.option("--launches", type=Range(), help="Examine only from launch A to before launch B.")
@click.option(
    "--timeout",
    type=Seconds(),
    help="Call a launch hung after this long, and stop PROGRAM.  [default: 30]",
)
@click.option(
    "--oclgrind/--no-oclgrind",
    default=True,
    help="Look inside OpenCL kernels with Oclgrind, if it is installed.  [default: yes]",
)
@click.option(
    "--compute-sanitizer/--no-compute-sanitizer",
    default=True,
    help="The same for CUDA kernels, with NVIDIA's compute-sanitizer.  [default: yes]",
)
@click.option("--junit", type=FILE, metavar="FILE", help="Also report as JUnit XML.")
@json_option
@force_option
def command(
    files: tuple[Path, ...],
    program: list[str],
    output: str | None,
    junit: Path | None,
    as_json: bool,
    force: bool,
    **flags: Any,
) -> None:
    """Name a program's faults: overruns, unwritten memory, races, crashes and hangs.

    Exits with 1 if there is an error, and with 3 if there is none but a part was not checked.

    \b
    Examples:
      offtrace sanitize -- ./program --size 1024
      offtrace sanitize run.offtrace --kernel 'blur*'
    """
    from offtrace.replay.tools.junit import Case, junit_report, sanitize_cases
    from offtrace.replay.tools.sanitize.sanitizer import sanitize

    if bool(files) == bool(program):
        raise click.UsageError("give either a trace, or `--` and a program")
    if files and output:
        raise click.UsageError("-o names the trace of a program that follows `--`")
    job = job_traces(*files) if files else []
    inputs = [*(str(each.path) for each in job), *filter(None, [output]), *program]
    with junit_report(jobs.for_this_rank(junit), "sanitize", inputs, force=force) as cases:

        def sanitized(path: Path) -> "SanitizeReport":
            start = time.monotonic()
            with progress_bar("sanitizing", 1) as advance:
                report = sanitize(path, on_progress=advance, **flags)
            cases.extend(sanitize_cases(report, time.monotonic() - start))
            return report

        if not job:
            path = _record(program, output, flags["timeout"], force, as_json)
            job = [RankTrace(path, job_rank(os.environ) if has_other_ranks(os.environ) else None)]
        results = jobs.attempt(job, sanitized)
        failed = [trace for trace, report in results.items() if not report]
        cases += [
            Case(str(each.path), 0, {"error": ["it could not be checked"]}) for each in failed
        ]
    reports = {trace: report for trace, report in results.items() if report}
    if as_json:
        for trace, report in reports.items():
            print_json(report.to_plain() | jobs.origin(trace, job))
    elif reports:
        _print(reports, job)
    statuses = {trace: each.status if each else jobs.FAILED for trace, each in results.items()}
    jobs.conclude(statuses, as_json=as_json)


def _record(
    program: list[str], output: str | None, timeout: float | None, force: bool, hides_output: bool
) -> Path:
    from offtrace.tracer.recorder import procfs
    from offtrace.tracer.recorder.launch import record

    stdout = os.dup(1)
    try:
        if hides_output:
            os.dup2(2, 1)
        environment = procfs.environment(os.getpid())
        recording = record(
            program,
            output,
            env=environment,
            forward_signals=True,
            force=force,
            sanitize=True,
            hang_seconds=timeout or _HANG_SECONDS,
        )
    except OfftraceError as error:  # `record` has exit codes of its own
        raise OfftraceError(str(error)) from None
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
    for text in (*recording.failures, *(f"warning: {each}" for each in recording.warnings)):
        say(text)
    if recording.previous:
        say(f"the previous trace is now {recording.previous}")
    if not recording.calls:
        raise OfftraceError(
            f"{program[0]} exited with {recording.exit_status} and made no call to a device, so "
            "there is nothing to check"
        )
    if recording.exit_status:
        say(f"{program[0]} exited with {recording.exit_status}")
    say(f"recorded; to check it again, run {suggested('sanitize', recording.path)}")
    return recording.path


def _print(reports: dict[RankTrace, "SanitizeReport"], job: list[RankTrace]) -> None:
    for finding, where in jobs.merged(
        {trace: report.findings for trace, report in reports.items()},
        job,
        lambda f: (f.rule, f.severity, f.kernel, f.argument, jobs.place_of(f.site, f.message)),
    ):
        colour = "red" if finding.severity == "error" else "yellow"
        severity = styled(f"{finding.severity}{where}:", fg=colour, bold=True)
        print(severity, printable(finding.headline))
        for line in finding.details():
            print(f"  {printable(line)}")
        print(styled(f"  → {printable(finding.advice)}\n", dim=True))
    for each, where in jobs.merged({t: r.unchecked for t, r in reports.items()}, job, str):
        print(styled(f"not checked{where}:", bold=True), printable(str(each)))
    for trace, report in reports.items():
        name = f"{printable(str(trace.path))}: " * jobs.is_named(job)
        errors = sum(finding.severity == "error" for finding in report.findings)
        found = (
            f"{counted(errors, 'error')} and {counted(len(report.findings) - errors, 'warning')}"
        )
        launches = counted(report.launches, "launch", "launches")
        device = f" on {printable(report.device)}" * bool(report.device)
        print(f"{name}{report.status}: {found} in {launches}{device}")
