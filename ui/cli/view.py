import contextlib
import os
import sys
from pathlib import Path

import click

from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.reader import Trace
from offtrace.ui.cli.common import FILE


@click.command("view")
@click.argument("file", type=FILE)
@click.argument("other", type=FILE, required=False)
@click.option("--light", is_flag=True, help="Dark text on white.")
@click.option("--device", metavar="DEVICE", help="For replays; see `offtrace devices`.")
@click.option("--yes", is_flag=True, help="Do not ask before running the trace's code.")
def command(file: Path, other: Path | None, light: bool, device: str | None, yes: bool) -> None:
    """Browse and debug a trace in the terminal, even while it is being written.

    With two traces, it shows them aligned, from their first difference on. In the browser, ? lists
    the keys and q quits.

    \b
    Examples:
      offtrace view run.offtrace
      offtrace view good.offtrace bad.offtrace
    """
    with Trace(file) as trace, Trace(other) if other else contextlib.nullcontext() as second:
        require_terminal()
        from offtrace.ui.tui.app import browse

        sys.exit(browse(trace, dark=not light, other=second, device=device, may_run=yes))


def require_terminal() -> None:
    if not all(map(os.isatty, range(3))):
        raise OfftraceError(
            "the browser needs a terminal; over ssh use `ssh -t`, and in a script use "
            "the dump, stats or check command"
        )
