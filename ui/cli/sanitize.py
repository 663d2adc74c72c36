import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from offtrace.tracer.analysis.text import counted, printable, suggested
from offtrace.tracer.errors import OfftraceError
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


class _FileOrProgram(click.Command):
    """What follows `--` is a program, and click does not say where that stood."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["program"] = args[end + 1 :]
        return rest


@click.command("sanitize", cls=_FileOrProgram)
@click.argument("file", type=FILE, required=False, metavar="FILE | -- PROGRAM [ARG]...")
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
@click.option("--timeout", type=Seconds(), help="Call a launch hung after this long.")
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
    file: Path | None,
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
    from offtrace.replay.tools.junit import junit_report, sanitize_cases
    from offtrace.replay.tools.sanitize.report import EXIT_CODES
    from offtrace.replay.tools.sanitize.sanitizer import sanitize

    if bool(file) == bool(program):
        raise click.UsageError("give either a trace, or `--` and a program")
    if file and output:
        raise click.UsageError("-o names the trace of a program that follows `--`")
    inputs, start = [each for each in (file, output, *program) if each], time.monotonic()
    with junit_report(junit, "sanitize", inputs, force=force) as cases:
        path = file or _record(program, output, force=force, keeps_stdout_clean=as_json)
        with progress_bar("sanitizing", 1) as advance:
            report = sanitize(path, on_progress=advance, **flags)
        cases += sanitize_cases(report, time.monotonic() - start)
    if as_json:
        print_json(report.to_plain())
    else:
        _print(report)
    sys.exit(EXIT_CODES[report.status])


def _record(
    program: list[str], output: str | None, *, force: bool, keeps_stdout_clean: bool
) -> Path:
    from offtrace.tracer.recorder import procfs
    from offtrace.tracer.recorder.launch import record

    stdout = os.dup(1)
    try:
        if keeps_stdout_clean:
            os.dup2(2, 1)
        environment = procfs.environment(os.getpid())
        recording = record(
            program, output, env=environment, forward_signals=True, force=force, sanitize=True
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
    say(f"recorded; to check it again, run {suggested('sanitize', recording.path)}")
    return recording.path


def _print(report: "SanitizeReport") -> None:
    for finding in report.findings:
        colour = "red" if finding.severity == "error" else "yellow"
        print(styled(f"{finding.severity}:", fg=colour, bold=True), printable(finding.headline))
        for line in finding.details():
            print(f"  {printable(line)}")
        print(styled(f"  → {printable(finding.advice)}\n", dim=True))
    for each in report.unchecked:
        print(styled("not checked:", bold=True), printable(str(each)))
    errors = sum(finding.severity == "error" for finding in report.findings)
    found = f"{counted(errors, 'error')} and {counted(len(report.findings) - errors, 'warning')}"
    device = f" on {printable(report.device)}" * bool(report.device)
    print(f"{report.status}: {found} in {counted(report.launches, 'launch', 'launches')}{device}")
