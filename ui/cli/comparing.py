"""The flags of the commands that replay a trace and compare its results."""

from typing import TYPE_CHECKING, Any

import click

from offtrace.ui.cli.common import Seconds, together

if TYPE_CHECKING:
    from offtrace.replay.engine.job import Options

comparing_options = together(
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


def options_from(flags: dict[str, Any]) -> "Options":
    from offtrace.replay.engine.job import Options
    from offtrace.replay.engine.settings import Tolerance

    tolerance = Tolerance.given(flags["rtol"], flags["atol"], flags["dtype"])
    return Options(flags["device"], tolerance, flags["timeout"])
