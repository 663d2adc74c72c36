from pathlib import Path
from typing import Any

import click

from offtrace.tracer.analysis.text import printable
from offtrace.ui.cli.common import FILE, force_option, open_trace, say


@click.command("unpack")
@click.argument("file", type=FILE)
@click.option(
    "--launch",
    type=click.IntRange(0),
    metavar="N",
    help="Only this launch's code, and its memory.  [default for a capsule: 0]",
)
@click.option("-o", "--output", type=FILE, required=True, metavar="FOLDER", help="Where to write.")
@click.option("--dtype", metavar="T", help="The element type of memory that has none, as float32.")
@click.option("--device", metavar="D", help="The device on which to replay up to the launch.")
@force_option
def command(file: Path, output: Path, **flags: Any) -> None:
    """Write out kernel sources and binaries, and a launch's memory as NumPy's .npy files.

    A capsule is only read. For a launch of any other trace, that is replayed up to the launch,
    which runs its code. No file with other contents is replaced without --force.

    \b
    Example:
      offtrace unpack blur.offtrace -o work
      offtrace replay blur.offtrace --source work/blur.cl
    """
    from offtrace.replay.tools.unpack import unpack

    with open_trace(file) as trace:
        unpacked = unpack(trace, output, **flags)
    for warning in unpacked.warnings:
        say(f"warning: {warning}")
    for path, about in unpacked.files.items():
        print(printable(f"{path}  {about}"))
