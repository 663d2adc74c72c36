import os
import sys
from pathlib import Path

import click

from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.reader import Trace
from offtrace.ui.cli.common import FILE


@click.command("view")
@click.argument("file", type=FILE)
@click.option("--light", is_flag=True, help="Dark text on white.")
def command(file: Path, light: bool) -> None:
    """Browse a trace in the terminal, even while it is being written.

    In the browser, ? lists the keys and q quits.

    \b
    Example:
      offtrace view run.offtrace
    """
    with Trace(file) as trace:
        require_terminal()
        from offtrace.ui.tui.app import browse

        sys.exit(browse(trace, dark=not light))


def require_terminal() -> None:
    if not all(map(os.isatty, range(3))):
        raise OfftraceError(
            "the browser needs a terminal; over ssh use `ssh -t`, and in a script use "
            "the dump, stats or check command"
        )
