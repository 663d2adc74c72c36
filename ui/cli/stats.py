import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from offtrace.tracer.analysis.text import printable
from offtrace.tracer.own_process import tune_for_reading
from offtrace.tracer.trace.reader import Trace
from offtrace.ui.cli.common import FILE, json_option, open_trace, print_json, styled

if TYPE_CHECKING:
    from offtrace.ui.tables import Figures


@click.command("stats")
@click.argument("files", metavar="FILE...", type=FILE, nargs=-1, required=True)
@json_option
def command(files: tuple[Path, ...], as_json: bool) -> None:
    """Say where the time and the bytes went. Several files add up, as the ranks of one job.

    \b
    Example:
      offtrace record --timing -o run.offtrace -- ./program
      offtrace stats run.offtrace
    """
    tune_for_reading()
    from offtrace.tracer.analysis.stats import stats_of
    from offtrace.ui.tables import figures_of

    stats = stats_of(_one_by_one(files))
    if as_json:
        print_json(dataclasses.asdict(stats))
    else:
        tables = ("\n".join(_lines(figures)) for figures in figures_of(stats))
        print("\n\n".join(tables) or "No call was recorded.")


def _one_by_one(files: tuple[Path, ...]) -> Iterator[Trace]:
    for file in files:
        with open_trace(file) as trace:
            yield trace


def _lines(figures: "Figures") -> Iterator[str]:
    rows = [[*map(printable, row)] for row in ((figures.title, *figures.headings), *figures.rows)]
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for number, (name, *cells) in enumerate(rows):
        padded = (cell.rjust(max(width, 8)) for cell, width in zip(cells, widths, strict=True))
        line = "  ".join([name.ljust(max(name_width, 24)), *padded])
        yield line if number else styled(line, bold=True)
    if figures.remark:
        yield styled(figures.remark, dim=True)
