"""The flags of the commands that replay a trace and compare its results."""

from collections.abc import Callable

import click

_OPTIONS = (
    click.option(
        "--device", metavar="D", help="An index, or part of a name, from `offtrace devices`."
    ),
    click.option("--rtol", type=float, metavar="X", help="Relative tolerance for floats."),
    click.option("--atol", type=float, metavar="X", help="Absolute tolerance."),
    click.option("--dtype", metavar="T", help="Compare all output as this type, such as float32."),
    click.option(
        "--timeout",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
        help="Report a call that takes longer than this as a hang.",
    ),
)


def comparing_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
