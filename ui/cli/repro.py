import sys
from pathlib import Path
from typing import Any

import click

from offtrace.tracer.analysis.text import counted, printable, shell_words
from offtrace.ui.cli.common import FILE, force_option, open_trace
from offtrace.ui.cli.comparing import comparing_options, options_from
from offtrace.ui.cli.progress import progress_bar
from offtrace.ui.cli.reports import print_findings

_PATIENCE_SECONDS = 60  # the trace may be that of a hang


@click.command("repro")
@click.argument("file", type=FILE)
@click.option("-o", "--output", type=FILE, required=True, metavar="FOLDER", help="A new folder.")
@comparing_options
@force_option
def command(file: Path, output: Path, force: bool, **flags: Any) -> None:
    """Write a C program, its data and a Makefile that do the same without offtrace.

    It replays the trace first, which runs its code, to learn the types of the results. Exits with
    3 if the program has to leave something out.

    \b
    Example:
      offtrace repro capsule.offtrace -o bug-report && make -C bug-report run
    """
    from offtrace.replay.tools.repro.folder import write_repro

    options = options_from(flags | {"timeout": flags["timeout"] or _PATIENCE_SECONDS})
    with open_trace(file) as trace, progress_bar("Replaying", len(trace)) as advance:
        written = write_repro(trace, output, options, advance, force=force)
    command = shell_words(["make", "-C", output, "run"])
    print(f"wrote a program that checks {counted(written.checks, 'result')}; next: {command}")
    doubts = {each.call: each.reason for each in written.left_out}
    if isinstance(replay := written.replay, str):
        print(
            "  note: types are guessed, and bytes that nobody wrote are compared too, since the "
            f"trace cannot be replayed here: {printable(replay)}"
        )
    else:
        doubts = {each.call: each.reason for each in replay.skipped} | doubts
        for each in replay.mismatches[:1]:
            print(f"  note: it should fail here, as the replay did: {printable(each.message)}")
    print_findings("skipped", "yellow", sorted(doubts.items()))
    sys.exit(3 if doubts else 0)
