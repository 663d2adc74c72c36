import sys
from pathlib import Path
from typing import Any

import click

from offtrace.tracer.analysis.text import counted, shell_words, size_text
from offtrace.tracer.trace.symbols import short_name
from offtrace.ui.cli.common import FILE, Range, Seconds, force_option, open_trace, say
from offtrace.ui.cli.progress import progress_bar

_INCOMPLETE = 3


@click.command("extract")
@click.argument("file", type=FILE)
@click.option(
    "--launch",
    type=Range(),
    metavar="N[:M]",
    help="Launch N, or those from N to before M; with --kernel, of that kernel.",
)
@click.option("--kernel", metavar="NAME", help="Count only this kernel's launches.")
@click.option("-o", "--output", type=FILE, required=True, metavar="CAPSULE", help="The new trace.")
@click.option("--device", metavar="D", help="The device on which to replay up to the launch.")
@click.option(
    "--timeout",
    type=Seconds(),
    help="Treat a launch that lasts longer as a hang.  [default: 20s]",
)
@force_option
def command(file: Path, output: Path, **flags: Any) -> None:
    """Cut launches out of a trace, with the memory that they reach and the outputs that they give.

    This replays the trace up to them, so it runs the trace's code. The capsule is a trace itself.
    Exits with 3 if it does not give the same outputs when it is replayed alone.

    \b
    Example:
      offtrace extract run.offtrace --kernel blur --launch 2 -o blur.offtrace
    """
    from offtrace.replay.tools.extract.capsule import extract

    if flags["launch"] is None and flags["kernel"] is None:
        raise click.UsageError("say which launch with --launch N, --kernel NAME or both")
    with open_trace(file) as trace, progress_bar("Replaying", len(trace)) as advance:
        capsule = extract(trace, output, on_progress=advance, **flags)
    for warning in capsule.warnings:
        say(f"warning: {warning}")
    count, what = (
        len(capsule.launches),
        f"launch {capsule.launches[0]} ({short_name(capsule.kernel)})",
    )
    what = what if count == 1 else f"{counted(count, 'launch', 'launches')} from {what}"
    outputs = f"outputs from {capsule.origin}" if capsule.origin else "no outputs"
    say(f"extracted {what}, {size_text(output.stat().st_size)}, with {outputs}")
    if (check := capsule.check) and check.status != "match":
        why = check.mismatches[0].message if check.mismatches else check.skipped[0].reason
        say(f"warning: replayed alone, the capsule does not match: {why}")
        sys.exit(_INCOMPLETE)
    say(f"next: {shell_words(['offtrace', 'unpack', output, '-o', f'{output.stem}.unpacked'])}")
