import click

from offtrace.ui.cli.common import force_option
from offtrace.ui.cli.recording import report


@click.command("save")
@click.argument("pid", type=click.IntRange(1))
@click.option(
    "-o",
    "--output",
    type=click.Path(readable=False),
    metavar="FILE",
    help="The trace; it may hold {pid}, {host} and {rank}.  [default: NAME.saved1.offtrace]",
)
@force_option
def command(pid: int, output: str | None, force: bool) -> None:
    """Write out what a running --last recording holds now; it goes on.

    PID is the program's or the recorder's. A launcher's saves each rank on this host.

    \b
    Example:
      offtrace save 4021 -o now.offtrace
    """
    from offtrace.tracer.recorder.save import save

    for recording in save(pid, output, force=force):
        report(recording, calls_only=False, why_empty="no call has been made, so {path} is empty")
