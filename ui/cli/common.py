"""What the commands share: options, messages and ways to print."""

import contextlib
import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterable
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from offtrace.tracer.analysis.text import printable

if TYPE_CHECKING:
    from offtrace.tracer.trace.reader import Trace

# offtrace opens the file itself, so that a failure gets its own message.
FILE = click.Path(path_type=Path, readable=False)

_SECONDS_IN = {"ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
force_option = click.option(
    "--force", is_flag=True, help="Replace an existing file that would be refused otherwise."
)


def together(*options: Decorator) -> Decorator:
    """Several options as one decorator. They appear in the help in this order."""
    return lambda command: reduce(lambda so_far, option: option(so_far), reversed(options), command)


class ValueType(click.ParamType):  # type: ignore[type-arg]  # noqa: TID251
    """The base of our option types. click's own takes no type argument before click 8.4."""


class Range(ValueType):
    """A:B, half-open. Either end may be left out, and N alone means N:N+1."""

    name = "A:B"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[int, int | None]:
        start, colon, stop = str(value).partition(":")
        if not value or not all(part.isdecimal() for part in (start, stop) if part):
            self.fail(f"{value!r} is not a range; write it as 10:20, 10:, :20 or 10")
        first = int(start or 0)
        last = int(stop) if stop else None if colon else first + 1
        if last is not None and last < first:
            self.fail(f"{value} ends before it starts; write the smaller number first")
        return first, last


class Seconds(ValueType):
    """A number of seconds, or a time with its unit."""

    name = "TIME"

    def __init__(self, *, may_be_zero: bool = False, most: float = math.inf) -> None:
        self._may_be_zero, self._most = may_be_zero, most

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        number, unit, *_ = *re.split(rf"({'|'.join(_SECONDS_IN)})$", str(value).strip()), "s"
        try:
            seconds = float(number) * _SECONDS_IN[unit]
        except ValueError:
            seconds = math.nan
        if not seconds >= 0:
            self.fail(f"{value!r} is not a time; write it as 5, 5s, 200ms, 2m or 1h")
        if seconds == 0 and not self._may_be_zero:
            self.fail(f"{value} leaves no time; allow more than 0")
        if seconds > self._most:
            self.fail(f"{value} is too long; allow at most {self._most:,.0f} seconds")
        return seconds


def say(message: str) -> None:
    """A message on standard error, which may be closed or full."""
    with contextlib.suppress(OSError):
        click.echo(f"offtrace: {printable(message, keep=chr(10) + chr(9))}", err=True)


def print_json(value: object) -> None:
    print(json.dumps(value))


def print_fields(fields: Iterable[tuple[str, str]]) -> None:
    """Labelled lines. Those with nothing to say are left out."""
    for label, text in fields:
        if text:
            print(f"{styled(f'{label:<11}', bold=True)} {printable(text)}")


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def styled(text: str, **style: Any) -> str:
    return click.style(text, **style) if wants_colour() else text


def open_trace(path: Path) -> "Trace":
    from offtrace.tracer.trace.reader import Trace

    trace = Trace(path)
    if trace.truncated:
        say(f"warning: {path} is truncated; going on with the calls that it has")
    return trace
