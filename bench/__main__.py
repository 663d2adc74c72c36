"""`python -m bench`: runs the rows, round after round, and prints one table."""

import contextlib
import os
import signal
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from bench import (
    attach,
    browser,
    calls,
    data,
    flight,
    frames,
    growth,
    openmp,
    real_programs,
    replaying,
    scale,
    startup,
    table,
    training,
)
from bench.figures import Figure, MissingError, SpoiltError
from bench.workbench import Bench

Row = Callable[[Bench], Iterator[Figure]]

_MODULES = (
    calls,
    openmp,
    real_programs,
    frames,
    training,
    data,
    startup,
    scale,
    replaying,
    growth,
    flight,
    attach,
    browser,
)
ROWS: dict[str, Row] = {name: row for module in _MODULES for name, row in module.ROWS.items()}


@click.command(epilog=f"Rows: {', '.join(ROWS)}.")
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)), metavar="[ROW]...")
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)
@click.option("--platform", type=int, help="OpenCL platform number.  [default: the first GPU's]")
@click.option(
    "--scale",
    "factor",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="Multiplies the work. The targets are for 1.",
)
def main(rows: tuple[str, ...], rounds: int, platform: int | None, factor: float) -> None:
    """Measure offtrace, by all rows or those named. Traces go to $TMPDIR, and need 13 GB.

    Exits with 1 if a run failed, lost a call or did not replay. A missed target is only marked.

    \b
    Example:
      CLILOADER=/opt/intercept/bin/cliloader python -m bench call launch
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as from a job's time limit
    with contextlib.suppress(MissingError):  # the rows that need one say so
        device = Bench(Path(), factor, platform).platform.device
        print(f"{device}; {len(os.sched_getaffinity(0))} cores; medians of {rounds}\n")
    table.print_head()
    sound = True
    for name in rows or ROWS:
        with tempfile.TemporaryDirectory(prefix="offtrace-bench-") as folder:
            sound &= _measure(name, Bench(Path(folder), factor, platform), rounds)
    sys.exit(0 if sound else 1)


def _measure(name: str, bench: Bench, rounds: int) -> bool:
    """A row takes minutes, so one that is interrupted still gives the figures that it has."""
    figures: dict[str, list[Figure]] = defaultdict(list)
    remark, sound, done = None, True, 0
    try:
        while done < rounds:
            try:
                for figure in ROWS[name](bench):
                    figures[figure.what].append(figure)
            except MissingError as error:
                remark = f"{'the rest ' if figures else ''}needs {error}"
            done += 1
    except SpoiltError as error:
        remark, sound = f"FAILED: {error}", False
    except KeyboardInterrupt:
        remark = f"INTERRUPTED in round {done + 1}"
        raise
    finally:
        for each in figures.values():
            table.print_figure(name, each)
        if remark:
            table.print_remark(name, remark)
    return sound


main()
