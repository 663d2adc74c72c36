import fnmatch
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import click

from offtrace.tracer.errors import OfftraceError
from offtrace.ui.cli.common import FILE, Range, json_option, open_trace, styled


@click.command("dump")
@click.argument("file", type=FILE)
@json_option
@click.option("--function", "patterns", metavar="GLOB", multiple=True, help="Only these functions.")
@click.option("--calls", type=Range(), default="0:", help="Only calls A up to, but not with, B.")
def command(
    file: Path, as_json: bool, patterns: tuple[str, ...], calls: tuple[int, int | None]
) -> None:
    """Print one line a call.

    \b
    Example:
      offtrace dump run.offtrace --function 'clEnqueue*' --calls 100:200
    """
    from offtrace.tracer.analysis.lines import JsonLines, TextLines

    with open_trace(file) as trace:
        names = [function.name for function in trace.table.functions]
        chosen = trace.select(*calls, functions=_matching(names, patterns) if patterns else None)
        styles = {
            "title": partial(styled, fg="cyan"),
            "faint": partial(styled, dim=True),
            "failed": partial(styled, fg="red", bold=True),
        }
        lines = JsonLines(trace) if as_json else TextLines(trace, **styles)
        sys.stdout.writelines(lines.of(chosen))


def _matching(names: list[str], patterns: Iterable[str]) -> set[str]:
    matching = set()
    for pattern in patterns:
        if not (found := fnmatch.filter(names, pattern)) and names:
            raise OfftraceError(f"no function is named {pattern}; try a pattern such as '*Read*'")
        matching.update(found)
    return matching
