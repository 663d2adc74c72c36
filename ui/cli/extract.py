import sys
from pathlib import Path

import click

from offtrace.tracer.analysis.text import counted, shell_words, size_text
from offtrace.ui.cli.common import FILE, Range, Seconds, force_option, open_trace, say
from offtrace.ui.cli.progress import progress_bar

_INCOMPLETE = 3


@click.command("extract")
@click.argument("file", type=FILE)
@click.option(
    "--launch",
    "numbers",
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
def command(
    file: Path,
    numbers: tuple[int, int | None] | None,
    kernel: str | None,
    output: Path,
    device: str | None,
    timeout: float | None,
    force: bool,
) -> None:
    """Cut launches out of a trace, with the memory that they reach and the outputs that they give.

    This replays the trace up to them, so it runs the trace's code. The capsule is a trace itself.
    Exits with 3 if it does not give the same outputs when it is replayed alone.

    \b
    Example:
      offtrace extract run.offtrace --kernel blur --launch 2 -o blur.offtrace
    """
    from offtrace.replay.engine.job import Options
    from offtrace.replay.engine.picking import launches_in
    from offtrace.replay.tools.extract.extraction import extract, trouble_alone

    if numbers is None and kernel is None:
        raise click.UsageError("say which launch with --launch N, --kernel NAME or both")
    options = Options(device, timeout=timeout)
    with open_trace(file) as trace:
        launches = launches_in(trace, *(numbers or (0, 1)), kernel)
        with progress_bar("Replaying", launches[-1].id) as advance:
            capsule = extract(trace, launches, output, options, advance, force=force)
    for warning in capsule.warnings:
        say(f"warning: {warning}")
    count, first = len(capsule.launches), launches[0]
    what = f"launch {first.launch} ({first.kernel})"
    what = what if count == 1 else f"{counted(count, 'launch', 'launches')} from {what}"
    outputs = f"outputs from {capsule.origin}" if capsule.origin else "no outputs"
    say(f"extracted {what}, {size_text(output.stat().st_size)}, with {outputs}")
    if capsule.is_whole and output.is_file() and (trouble := trouble_alone(output, options)):
        say(f"warning: replayed alone, the capsule does not match: {trouble}")
        sys.exit(_INCOMPLETE)
    say(f"next: {shell_words(['offtrace', 'unpack', output, '-o', f'{output.stem}.unpacked'])}")
