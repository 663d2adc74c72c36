import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Unpack

import click

from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.own_process import tune_process
from offtrace.tracer.recorder.options import Options
from offtrace.ui.cli.common import Seconds, say
from offtrace.ui.cli.recording import Ranks, recording_options, report, totals

if TYPE_CHECKING:
    from offtrace.tracer.recorder.recording import Recording

_PARTLY_DONE = 3
_NO_CALL = (
    "no CUDA, OpenCL or OpenMP offload call was recorded, so {path} is empty. The process may have "
    "been waiting, or another one, such as its child, may make the calls"
)


@click.command("attach")
@click.argument("pids", type=click.IntRange(1), nargs=-1, required=True, metavar="PID...")
@click.option("--children", is_flag=True, help="Record each rank under a launcher such as mpirun.")
@click.option(
    "-o",
    "--output",
    type=click.Path(readable=False),
    metavar="FILE",
    help="The trace; it may hold {pid}, {host} and {rank}.  [default: PROGRAM.{pid}.offtrace]",
)
@click.option(
    "--duration", type=Seconds(may_be_zero=True), help="End after this long, as 5s or 2m."
)
@click.option("--view", is_flag=True, help="Browse the trace as it grows; q ends the recording.")
@click.option("--idle", is_flag=True, help="Only place the hooks, which then keep track of state.")
@recording_options
def command(
    pids: tuple[int, ...],
    children: bool,
    output: str | None,
    duration: float | None,
    view: bool,
    idle: bool,
    ranks: Ranks | None,
    **options: Unpack[Options],
) -> None:
    """Record running processes until Ctrl-C, the duration or their exit.

    Each gets a trace of its own, runs on afterwards, and can be attached to again. Launches are
    numbered from the attach.

    \b
    Examples:
      offtrace attach 4021 -o run.offtrace --duration 5s
      offtrace attach $(pidof mpirun) --children --last 1000 -o 'run.{rank}.offtrace'
    """
    from offtrace.tracer.recorder.attach import attach
    from offtrace.tracer.recorder.attach_job import job_pids

    if options["last"] and (view or idle):
        other = "--view cannot follow a file that it rewrites" if view else "--idle records nothing"
        raise click.UsageError(f"--last keeps the recent past, and {other}; drop one")
    is_job = children or len(set(pids)) > 1
    chosen = job_pids(pids, children=children, ranks=ranks)
    if not chosen and is_job:
        raise OfftraceError("none of the processes has one of those ranks; check --ranks")
    if not chosen:
        say(f"process {pids[0]} is none of those ranks, so it is not recorded")
        return
    if view and len(chosen) > 1:
        raise click.UsageError("--view shows one trace; choose one process, or one with --ranks")

    tune_process()
    if idle and not (options["launches"] or options["kernel"]):
        for pid in chosen:
            attach(pid, os.devnull, duration=0, launches=(sys.maxsize, None))
            say(f"process {pid} keeps track of its state from now on; next: offtrace attach {pid}")
        return
    if is_job and not view:
        sys.exit(_record_job(chosen, output, duration, options))
    pid = chosen[0]

    def record(progress: Callable[["Recording"], None]) -> "Recording":
        return attach(
            pid, output, duration=duration, progress=progress, end_on_signals=True, **options
        )

    if view:
        from offtrace.ui.cli.watching import watched

        recording = watched(record)
    else:
        with _live_line(pid) as progress:
            recording = record(progress)
    report(recording, calls_only=options["calls_only"], why_empty=_NO_CALL)
    if recording.failures:
        sys.exit(OfftraceError.exit_code)
    if recording.gaps and not recording.calls:  # the calls are known to be elsewhere
        sys.exit(_PARTLY_DONE)


def _record_job(
    pids: list[int], output: str | None, duration: float | None, options: Options
) -> int:
    from offtrace.tracer.recorder.attach_job import attach_job

    waiting = set(pids)

    def tell(pid: int) -> None:
        waiting.remove(pid)
        say(f"attached to process {pid}" + "; Ctrl-C ends the recording" * (not waiting))

    outcomes = attach_job(
        pids, output, duration=duration, started=tell, end_on_signals=True, **options
    )
    recordings = [each for each in outcomes.values() if not isinstance(each, OfftraceError)]
    for pid, outcome in outcomes.items():
        if isinstance(outcome, OfftraceError):
            say(f"process {pid}: {outcome}")
        else:
            report(outcome, calls_only=options["calls_only"], why_empty=_NO_CALL)
    if not recordings or any(each.failures for each in recordings):
        return OfftraceError.exit_code
    is_whole = len(recordings) == len(pids) and any(each.calls for each in recordings)
    return 0 if is_whole else _PARTLY_DONE


@contextlib.contextmanager
def _live_line(pid: int) -> Iterator[Callable[["Recording"], None]]:
    shown = None
    on_terminal = sys.stderr.isatty()

    def draw(text: str) -> None:
        with contextlib.suppress(OSError):
            if on_terminal:  # with wrapping off, so that a narrow terminal does not scroll
                click.echo(f"\r\x1b[K\x1b[?7l{text}\x1b[?7h", nl=False, err=True)

    def show(recording: "Recording") -> None:
        nonlocal shown
        if shown is None:
            say(f"attached to process {pid}; Ctrl-C ends the recording")
        text = totals(recording) if recording.calls else "waiting for the first call"
        if text != shown:
            draw(shown := text)

    try:
        yield show
    finally:
        draw("")
