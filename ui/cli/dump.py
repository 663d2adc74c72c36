import fnmatch
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.own_process import tune_for_reading
from offtrace.ui.cli.common import FILE, Range, json_option, open_trace, styled

if TYPE_CHECKING:
    from offtrace.tracer.trace.decoder import Selector
    from offtrace.tracer.trace.reader import Trace


@click.command("dump")
@click.argument("file", type=FILE)
@json_option
@click.option("--function", "patterns", metavar="GLOB", multiple=True, help="Only these functions.")
@click.option("--calls", type=Range(), default="0:", help="Only from call A to before call B.")
@click.option("--kernel", metavar="GLOB", help="Only these kernels' launches.")
@click.option(
    "--launch",
    "launches",
    type=Range(),
    metavar="N[:M]",
    help="Only launch N, or those from N to before M; with --kernel, of that kernel.",
)
def command(
    file: Path,
    as_json: bool,
    patterns: tuple[str, ...],
    calls: tuple[int, int | None],
    kernel: str | None,
    launches: tuple[int, int | None] | None,
) -> None:
    """Print one line a call.

    \b
    Example:
      offtrace dump run.offtrace --function 'clEnqueue*' --calls 100:200
      offtrace dump run.offtrace --kernel blur --launch 2
    """
    tune_for_reading()
    from offtrace.tracer.analysis.lines import JsonLines, TextLines

    with open_trace(file) as trace:
        names = [function.name for function in trace.table.functions]
        functions = _matching(names, patterns) if patterns else None
        where = _launches(trace, launches or (0, None), kernel) if launches or kernel else None
        chosen = trace.select(*calls, functions=functions, where=where)
        styles = {
            "title": partial(styled, fg="cyan"),
            "faint": partial(styled, dim=True),
            "failed": partial(styled, fg="red", bold=True),
        }
        lines = JsonLines(trace) if as_json else TextLines(trace, **styles)
        sys.stdout.writelines(lines.of(chosen))


def _launches(trace: "Trace", numbers: tuple[int, int | None], kernel: str | None) -> "Selector":
    import numpy as np

    from offtrace.replay.engine.picking import launch_ids

    ids = launch_ids(trace, *numbers, kernel)
    return lambda columns: np.isin(columns.id, ids)


def _matching(names: list[str], patterns: Iterable[str]) -> set[str]:
    matching = set()
    for pattern in patterns:
        if not (found := fnmatch.filter(names, pattern)) and names:
            raise OfftraceError(f"no function is named {pattern}; try a pattern such as '*Read*'")
        matching.update(found)
    return matching
