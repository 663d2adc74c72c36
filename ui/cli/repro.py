import sys
from pathlib import Path
from typing import Any

import click

from offtrace.tracer.analysis.text import counted, printable, shell_words
from offtrace.ui.cli.common import FILE, force_option, open_trace
from offtrace.ui.cli.compare_options import compare_options
from offtrace.ui.cli.progress import progress_bar
from offtrace.ui.cli.reports import print_findings


@click.command("repro")
@click.argument("file", type=FILE)
@click.option("-o", "--output", type=FILE, required=True, metavar="FOLDER", help="A new folder.")
@compare_options
@force_option
def command(file: Path, output: Path, **flags: Any) -> None:
    """Write a C program, its data and a Makefile that do the same without offtrace.

    It replays the trace first, which runs its code, to learn the types of the results. Exits with
    3 if the program has to leave something out.

    \b
    Example:
      offtrace repro capsule.offtrace -o bug-report && make -C bug-report run
    """
    from offtrace.replay.tools.repro.reproducer import repro

    with open_trace(file) as trace, progress_bar("Replaying", len(trace)) as advance:
        written = repro(trace, output, on_progress=advance, **flags)
    command = shell_words(["make", "-C", output, "run"])
    fault = written.fault
    checks = f"for the fault ({fault.title})" if fault else counted(written.checks, "result")
    print(f"wrote a program that checks {printable(checks)}; next: {command}")
    if fault:
        print(f"  {shell_words([output / 'REPORT.md'])} has the text for a tracker")
    for note in written.notes:
        print(f"  note: {printable(note)}")
    print_findings("skipped", "yellow", [(each.call, each.reason) for each in written.skipped])
    sys.exit(3 if written.skipped else 0)
