from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from offtrace.tracer.analysis.text import counted, printable, shell_words, size_text
from offtrace.ui.cli.common import FILE, Seconds, force_option, json_option, open_trace, print_json
from offtrace.ui.cli.compare_options import compare_options
from offtrace.ui.cli.progress import progress_bar

if TYPE_CHECKING:
    from offtrace.replay.tools.reduce.reducer import Reduction


@click.command("reduce")
@click.argument("file", type=FILE)
@click.option("-o", "--output", type=FILE, required=True, metavar="SMALL", help="The new trace.")
@click.option(
    "--budget",
    type=Seconds(),
    default="5m",
    show_default=True,
    help="Stop trying after this long.",
)
@click.option(
    "--fault",
    metavar="KIND",
    help="Keep this one: crash, hang, mismatch, nan, sanitize, or a rule of sanitize.",
)
@click.option(
    "--runs",
    type=click.IntRange(1),
    metavar="N",
    help="Give a rare fault this many runs to show.  [default: measured]",
)
@click.option(
    "--allow-nan", metavar="GLOB", multiple=True, help="These kernels make a NaN on purpose."
)
@compare_options
@json_option
@force_option
def command(file: Path, output: Path, as_json: bool, **flags: Any) -> None:
    """Write the smallest trace it can find that still shows the same fault.

    The fault is a crash or hang, a mismatch, a finding of `sanitize`, or the first NaN. This runs
    the trace's code many times. Ctrl-C leaves the best trace so far.

    \b
    Example:
      offtrace reduce bug.offtrace -o small.offtrace
      offtrace repro small.offtrace -o report
    """
    from offtrace.replay.tools.reduce.reducer import reduce

    written: list[Reduction] = []
    with open_trace(file) as trace:
        try:
            with progress_bar("Reducing", 1) as advance:
                reduce(trace, output, on_progress=advance, on_written=written.append, **flags)
        finally:  # after Ctrl-C too
            for reduction in written:
                if as_json:
                    print_json(reduction.to_plain())
                else:
                    _print(reduction, trace.index.launches, trace.frames.size)


def _print(reduction: "Reduction", launches: int, size: int) -> None:
    fault = reduction.fault
    print(printable(f"{fault.kind}: {fault.message}"))
    print(printable(f"  it was {fault.origin}"))
    print(
        f"reduced {counted(launches, 'launch', 'launches')} ({size_text(size)}) to "
        f"{reduction.launches:,} ({size_text(reduction.size)}) in "
        f"{counted(reduction.trials, 'trial')}"
    )
    if reduction.input_bytes is not None:
        print(f"  {size_text(reduction.input_bytes)} of the program's input data remain")
    for note in reduction.notes:
        print(f"  note: {printable(note)}")
    if not reduction.is_finished:
        print("  note: it was stopped early; reduce the new trace to go on")
    print(f"next: {shell_words(['offtrace', 'repro', reduction.path, '-o', 'report'])}")
