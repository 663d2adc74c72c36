import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from offtrace.tracer.analysis.text import counted
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import is_same_file
from offtrace.tracer.recorder.job_traces import job_traces
from offtrace.ui.cli import jobs
from offtrace.ui.cli.common import FILE, force_option, json_option, open_trace, print_json, say
from offtrace.ui.cli.compare_options import compare_options
from offtrace.ui.cli.editing import edit_from, editing_options, print_timings
from offtrace.ui.cli.progress import progress_bar
from offtrace.ui.cli.reports import print_report, report_object

if TYPE_CHECKING:
    from offtrace.replay.tools.replay import Report, Request


@click.command("replay")
@click.argument("files", type=FILE, nargs=-1, required=True, metavar="FILE...")
@json_option
@compare_options
@editing_options
@click.option("--sync", is_flag=True, help="Wait after each command, to locate a crash or hang.")
@click.option("--find-nan", is_flag=True, help="Stop at the first launch that makes a NaN.")
@click.option(
    "--allow-nan",
    metavar="GLOB",
    multiple=True,
    help="Skip these kernels, which make a NaN or an infinity on purpose.",
)
@click.option("--under", metavar="COMMAND", help="Replay under a tool, such as 'gdb --args'.")
@click.option("--junit", type=FILE, metavar="FILE", help="Also report as JUnit XML.")
@click.option(
    "--accept",
    type=FILE,
    metavar="NEW",
    help="Write a trace that expects this run's results, and carries its tolerance.",
)
@force_option
def command(files: tuple[Path, ...], as_json: bool, junit: Path | None, **flags: Any) -> None:
    """Re-issue a trace's calls without the program, and check the results.

    This runs the code in the trace: replay only what you would run. Exits with 0 for a match, 1
    for a mismatch or a crash, and 3 if something could not be replayed or compared.

    \b
    Examples:
      offtrace replay run.offtrace --device nvidia --rtol 1e-5
      offtrace replay blur.offtrace --source blur.cl --repeat 20
      mpirun -n 4 offtrace replay 'run.{rank}.offtrace'
    """
    from offtrace.replay.tools.arguments import options_from
    from offtrace.replay.tools.junit import junit_report, replay_case
    from offtrace.replay.tools.replay import Request

    job, junit = job_traces(*files), jobs.for_this_rank(junit)
    flags["accept"] = jobs.for_this_rank(flags["accept"])
    if flags["accept"] and len(job) > 1:
        raise OfftraceError("--accept writes one trace, so give it one trace to replay")
    if flags["accept"] and junit and is_same_file(junit, flags["accept"]):
        raise OfftraceError(f"--junit and --accept both name {junit}; use two names")
    options = options_from(*map(flags.get, ("device", "rtol", "atol", "dtype", "timeout")))
    others = ("sync", "under", "find_nan", "allow_nan", "accept", "force")
    request, statuses = Request(options, edit_from(flags), *(flags[name] for name in others)), {}
    with junit_report(junit, "replay", [each.path for each in job], force=request.force) as cases:
        for trace in job:
            start = time.monotonic()
            outcome = _replay(trace.path, request, as_json, jobs.origin(trace, job))
            cases.append(replay_case(trace.path, time.monotonic() - start, outcome))
            statuses[trace] = jobs.FAILED if isinstance(outcome, OfftraceError) else outcome.status
    jobs.conclude(statuses, as_json=as_json)


def _replay(
    file: Path, request: "Request", as_json: bool, origin: dict[str, Any]
) -> "Report | OfftraceError":
    from offtrace.replay.engine.report import Note

    said = []

    def say_notes(message: object) -> None:
        if isinstance(message, Note):
            say(message.text)
            said.append(message.text)

    try:
        with open_trace(file) as trace, progress_bar("Replaying", len(trace)) as advance:
            report = request.run(trace, say_notes, advance)
    except OfftraceError as error:
        say(str(error))
        return error
    if as_json:
        left_out = {"accepted"} if request.find_nan else {"accepted", "first_nan"}
        print_json({k: v for k, v in report_object(report).items() if k not in left_out} | origin)
    else:
        print_report(report, named=bool(origin), said=said)
        print_timings(report)
    sys.stdout.flush()
    if accepted := report.accepted:
        why = "".join(f" ({each.reason})" for each in accepted.check.skipped[:1])
        say(
            f"wrote {accepted.path} with {counted(accepted.replaced, 'result')} replaced; "
            f"its replay here ends in {accepted.check.status}{why}"
        )
    return report
