import fnmatch
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from offtrace.tracer.analysis import listing
from offtrace.tracer.analysis.naming import Names
from offtrace.tracer.analysis.text import printable
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call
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
    with open_trace(file) as trace:
        names = Names(trace.table)
        chosen = trace.calls(*calls, functions=_matching(names, patterns) if patterns else None)
        if as_json:
            sys.stdout.writelines(f"{json.dumps(listing.call_object(names, c))}\n" for c in chosen)
        else:
            sys.stdout.writelines(_lines(names, chosen, threaded=len(trace.index.threads) > 1))


def _matching(names: Names, patterns: Iterable[str]) -> set[str]:
    matching = set()
    for pattern in patterns:
        if not (found := fnmatch.filter(names.functions, pattern)):
            raise OfftraceError(f"no function is named {pattern}; try a pattern such as '*Read*'")
        matching.update(found)
    return matching


def _lines(names: Names, calls: Iterable[Call], *, threaded: bool) -> Iterator[str]:
    faint, failed = styled("{}", dim=True).format, styled("{}", fg="red", bold=True).format
    titles = {name: styled(printable(name), fg="cyan") for name in names.functions}
    for call in calls:
        place = f"{call.id:>6} [{call.tid}]" if threaded else f"{call.id:>6}"
        outcome = listing.outcome_text(names, call)
        if call.status or call.duration_ns is None:
            outcome = failed(outcome)
        yield (
            f"{faint(place)} {'  ' * call.depth}{titles[call.function]}"
            f"{listing.arguments_text(names, call)}{outcome}{faint(listing.remarks_text(call))}\n"
        )
