"""The `offtrace` command. It alone turns errors into a message and an exit code."""

import importlib
import os
import signal
import sys

import click

from offtrace.tracer.errors import OfftraceError
from offtrace.ui.cli.common import say

# Each is a module here with a `command`. Only the one that runs is imported.
COMMANDS = (
    "record",
    "attach",
    "info",
    "dump",
    "view",
    "stats",
    "check",
    "export",
    "replay",
    "extract",
    "unpack",
    "devices",
    "doctor",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"offtrace.ui.cli.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="offtrace", prog_name="offtrace")
def offtrace() -> None:
    """Record an OpenCL or OpenMP-offload program, browse its calls, and replay them without it.

    \b
    Start with:
      offtrace record -o run.offtrace -- ./program
      offtrace replay run.offtrace
    """


class _Stopped(BaseException):
    """Unwinds, so that scratch files and child processes go, and then dies of the signal."""


def _stop(number: int, _frame: object) -> None:
    raise _Stopped(number)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    try:
        try:
            offtrace(prog_name="offtrace")
        finally:
            sys.stdout.flush()
    except OfftraceError as error:
        say(str(error))
        sys.exit(error.exit_code)
    except _Stopped as stopped:
        _die_of(stopped.args[0])
    except BrokenPipeError:
        _die_of(signal.SIGPIPE)
    except OSError as error:
        say(f"{error.filename or 'cannot write the output'}: {error.strerror}")
        os._exit(2)  # flushing again would fail again


def _die_of(number: int) -> None:
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
