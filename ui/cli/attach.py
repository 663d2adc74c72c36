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
from offtrace.ui.cli.recording import Ranks, is_chosen, recording_options, report, totals

if TYPE_CHECKING:
    from offtrace.tracer.recorder.recording import Recording

_NO_CALL = (
    "no CUDA, OpenCL or OpenMP offload call was recorded, so {path} is empty. The process may have "
    "been waiting, or another one, such as its child, may make the calls"
)


@click.command("attach")
@click.argument("pid", type=click.IntRange(1))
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
    pid: int,
    output: str | None,
    duration: float | None,
    view: bool,
    idle: bool,
    ranks: Ranks | None,
    **options: Unpack[Options],
) -> None:
    """Record a running process until Ctrl-C, the duration or its exit.

    The process runs on afterwards, and can be attached to again. Launches are numbered from the
    attach.

    \b
    Example:
      offtrace attach 4021 -o run.offtrace --duration 5s
    """
    from offtrace.tracer.recorder import procfs
    from offtrace.tracer.recorder.attach import attach

    with contextlib.suppress(OSError):  # `attach` reports what is wrong with the process
        if ranks and not is_chosen(ranks, procfs.environment(pid)):
            say(f"process {pid} is none of those ranks, so it is not recorded")
            return

    if options["last"] and (view or idle):
        other = "--view cannot follow a file that it rewrites" if view else "--idle records nothing"
        raise click.UsageError(f"--last keeps the recent past, and {other}; drop one")
    tune_process()
    if idle and not (options["launches"] or options["kernel"]):
        attach(pid, os.devnull, duration=0, launches=(sys.maxsize, None))
        say(f"process {pid} keeps track of its state from now on; next: offtrace attach {pid}")
        return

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


@contextlib.contextmanager
def _live_line(pid: int) -> Iterator[Callable[["Recording"], None]]:
    shown = None
    on_terminal = bool(sys.stderr) and sys.stderr.isatty()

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
