"""The `offtrace` command. It alone turns errors into a message and an exit code."""

import contextlib
import errno
import importlib
import io
import os
import re
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import click

from offtrace.tracer.analysis.text import suggested
from offtrace.tracer.errors import OfftraceError, unexpected
from offtrace.ui.cli.common import say

# Each is a module here with a `command`. Only the one that runs is imported.
COMMANDS = (
    "record",
    "attach",
    "save",
    "info",
    "dump",
    "view",
    "stats",
    "check",
    "sanitize",
    "export",
    "replay",
    "extract",
    "unpack",
    "tune",
    "diff",
    "history",
    "reduce",
    "repro",
    "devices",
    "doctor",
    "completion",
    "help",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"offtrace.ui.cli.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}.{_did_you_mean(args)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, _summary(name)) for name in COMMANDS])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _stopped_by_a_closed_pipe():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _stopped_by_a_closed_pipe():
            return super().invoke(ctx)


def _did_you_mean(args: list[str]) -> str:
    import difflib
    import shutil

    word, *rest = args
    if word.endswith(".offtrace"):
        return f" Did you mean {suggested('view', *args)}?"
    if "/" not in word and (close := difflib.get_close_matches(word.lower(), COMMANDS, n=1)):
        return f" Did you mean {suggested(*close, *rest)}?"
    return f" Did you mean {suggested('record', '--', *args)}?" if shutil.which(word) else ""


@contextlib.contextmanager
def _stopped_by_a_closed_pipe() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # click would exit with 1, which here means a finding
        raise _Stopped(signal.SIGPIPE) from None


def _summary(name: str) -> str:
    """The first paragraph of a command's help. Importing them all would take too long."""
    source = Path(__file__).with_name(f"{name}.py").read_text("utf-8")
    found = re.search(r'^def command\(.*?"""(.*?)(?:\n\n|""")', source, re.DOTALL | re.MULTILINE)
    return " ".join(found[1].split()) if found else ""


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="offtrace", prog_name="offtrace")
def offtrace() -> None:
    """Record a CUDA, OpenCL or OpenMP-offload program, browse its calls, and replay them.

    \b
    Start with:
      offtrace record -o run.offtrace -- ./program
      offtrace replay run.offtrace
    """


class _Stopped(BaseException):
    """Raised for a signal, so that scratch files and children are cleaned up before the exit."""


def _stop(number: int, _frame: object) -> None:
    raise _Stopped(number)


def _reopened(stream: TextIO) -> TextIO:
    """Escapes what the locale cannot encode, and buffers: unbuffered, a short write loses text."""
    return open(stream.fileno(), "w", 1, stream.encoding, "backslashreplace", closefd=False)


def run() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    sys.stdout = _reopened(sys.stdout) if sys.stdout else io.StringIO()  # None if it is closed
    sys.stderr = sys.stderr or io.StringIO()
    try:
        try:
            offtrace(prog_name="offtrace")
        finally:
            if sys.stdout:  # it may be closed
                sys.stdout.flush()
    except OfftraceError as error:
        say(str(error))
        sys.exit(error.exit_code)
    except _Stopped as stopped:
        _die_of(stopped.args[0])
    except BrokenPipeError:
        _die_of(signal.SIGPIPE)
    except OSError as error:
        if error.errno == errno.EMFILE:
            say("too many open files; raise `ulimit -n`")
        else:
            say(f"{error.filename or 'cannot write the output'}: {error.strerror}")
        os._exit(2)  # a second flush would fail too
    except Exception as error:
        if os.environ.get("OFFTRACE_DEBUG"):
            raise
        say(str(unexpected(error)))
        sys.exit(125 if sys.argv[1:2] == ["record"] else 2)


def _die_of(number: int) -> None:
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
