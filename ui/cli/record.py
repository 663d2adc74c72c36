import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from offtrace.tracer.analysis.text import counted, shell_words, size_text
from offtrace.ui.cli.common import say

if TYPE_CHECKING:
    from offtrace.tracer.record.launch import Recording

_OWN_FAILURE = 125


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="The trace; it may hold {pid}, {host} and {rank}.  [default: PROGRAM.offtrace]",
)
@click.option("--calls-only", is_flag=True, help="Leave bulk data out; the trace cannot replay.")
@click.option("--timing", is_flag=True, help="Add the time that each command took on the device.")
@click.argument("program", nargs=-1, required=True, metavar="-- PROGRAM [ARG]...")
def command(output: str | None, calls_only: bool, timing: bool, program: tuple[str, ...]) -> None:
    """Run a program and record its calls, and those of its children.

    Exits as the program did; with 125 if offtrace failed, 126 if the program cannot be run and
    127 if it was not found.

    \b
    Example:
      offtrace record -o run.offtrace -- ./program --size 1024
    """
    from offtrace.tracer.record.launch import record

    recording = record(
        program,
        output or f"{Path(program[0]).name}.offtrace",
        calls_only=calls_only,
        timing=timing,
        env=_original_environment(),
        forward_signals=True,
    )
    report(recording, calls_only=calls_only)
    sys.exit(recording.exit_status or (_OWN_FAILURE if recording.failures else 0))


def _original_environment() -> dict[str, str]:
    """Python sets LC_CTYPE for itself in the C locale; the program must not inherit that."""
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry[1:])


def report(recording: "Recording", *, calls_only: bool) -> None:
    for failure in recording.failures:
        say(failure)
    for warning in recording.warnings:
        say(f"warning: {warning}")
    if not recording.calls:
        say(
            f"no OpenCL or OpenMP offload call was seen, so {recording.path} is empty. The program "
            "may not have used a device, be linked statically, or have cleared LD_PRELOAD for the "
            "process that does"
        )
        return
    following = shell_words(["offtrace", "dump" if calls_only else "replay", recording.path])
    say(
        f"recorded {counted(recording.calls, 'call')}, "
        f"{counted(recording.launches, 'launch', 'launches')}, {size_text(recording.size)}; "
        f"next: {following}"
    )
