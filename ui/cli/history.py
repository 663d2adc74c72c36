import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from offtrace.tracer.analysis.text import counted, printable
from offtrace.ui.cli.common import FILE, Seconds, json_option, open_trace, print_json, say
from offtrace.ui.cli.progress import progress_bar

if TYPE_CHECKING:
    from offtrace.replay.tools.history.dataflow import Dataflow
    from offtrace.replay.tools.history.element import History


@click.command("history")
@click.argument("file", type=FILE)
@click.argument("name", required=False, metavar="[OBJECT]")
@click.option("--element", metavar="N|X,Y", help="An index, or a pixel's x and y.")
@click.option("--dtype", metavar="T", help="The element type, as float32.  [default: the kernel's]")
@click.option(
    "--launch",
    type=click.IntRange(0),
    metavar="N",
    help="In place of an element: list what feeds this launch, and what it feeds.",
)
@click.option("--device", metavar="DEVICE", help="A number or name from `offtrace devices`.")
@click.option("--timeout", type=Seconds(), help="Give up on a call after this long.")
@json_option
def command(
    file: Path,
    name: str | None,
    element: str | None,
    dtype: str | None,
    launch: int | None,
    device: str | None,
    timeout: float | None,
    as_json: bool,
) -> None:
    """List the transfers and launches that changed one element, with its values.

    OBJECT is as in `dump`: buffer#3, image#1, an OpenMP variable or an address. Copies are followed
    back to where the value was made. This replays the trace, which runs its code. Exits with 3 if
    changes may be missing.

    \b
    Examples:
      offtrace history run.offtrace buffer#2 --element 37
      offtrace history run.offtrace image#1 --element 5,3
      offtrace history run.offtrace --launch 7
    """
    from offtrace.replay.tools.history.commands import Debugger

    if (name is None, element is None) != (launch is not None,) * 2:
        raise click.UsageError("give either an OBJECT and --element, or --launch")
    with open_trace(file) as trace, Debugger(trace, device=device, timeout=timeout) as debugger:
        if launch is not None:
            flow = debugger.dataflow(launch)
            print_json(asdict(flow)) if as_json else _print_dataflow(flow)
            return
        with progress_bar("replaying", len(trace)) as advance:
            found = debugger.history(name or "", element or "", dtype=dtype, on_progress=advance)
    print_json(found.to_plain()) if as_json else _print_history(found)
    sys.exit(3 if found.gaps else 0)


def _print_history(found: "History") -> None:
    from offtrace.replay.tools.history.wording import (
        command_text,
        place_text,
        site_text,
        value_text,
    )

    changes = counted(len(found.changes), "change")
    print(printable(f"{found.object}{place_text(found)}, {found.dtype}: {changes}"))
    _print_columns(
        [
            (
                f"call {each.call}",
                command_text(each),
                site_text(each),
                f"{each.object}{place_text(each)} = {value_text(each.value)}",
            )
            for each in found.changes
        ]
    )
    for text in found.notes:
        say(f"note: {text}")
    for text in found.gaps:
        say(f"incomplete: {text}")


def _print_dataflow(flow: "Dataflow") -> None:
    from offtrace.replay.tools.history.wording import command_text, site_text

    print(printable(f"launch {flow.launch} ({flow.kernel}), call {flow.call}"))
    rows = [
        (words[not e.certain], f"call {e.call}", command_text(e), e.object, site_text(e))
        for words, edges in (
            (("is fed by", "may be fed by"), flow.fed_by),
            (("feeds", "may feed"), flow.feeds),
        )
        for e in edges
    ]
    _print_columns(rows or [("nothing recorded feeds it, and it feeds nothing",)])


def _print_columns(rows: Sequence[Sequence[str]]) -> None:
    cells = [list(map(printable, row)) for row in rows]
    widths = [min(max(map(len, column)), 48) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  " + "  ".join(map(str.ljust, row, widths)).rstrip())
