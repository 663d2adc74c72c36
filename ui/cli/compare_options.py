"""The flags of the commands that replay a trace and compare its results."""

import click

from offtrace.ui.cli.common import Seconds, together

compare_options = together(
    click.option(
        "--device",
        metavar="D",
        help="cpu, gpu, or an index or part of a name from `offtrace devices`.",
    ),
    click.option("--rtol", type=float, metavar="X", help="Relative tolerance for floats."),
    click.option("--atol", type=float, metavar="X", help="Absolute tolerance."),
    click.option("--dtype", metavar="T", help="Compare all output as this type, such as float32."),
    click.option(
        "--timeout",
        type=Seconds(),
        help="Report a call that takes longer than this as a hang, as 30s.",
    ),
)
