import sys

import click

from offtrace.tracer.analysis.text import printable
from offtrace.tracer.errors import OfftraceError
from offtrace.ui.cli.common import styled

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


@click.command("doctor")
@click.argument("pid", type=click.IntRange(1), required=False)
def command(pid: int | None) -> None:
    """Say what stands in the way of recording, and the remedy.

    It records and attaches to a small process of its own. With PID, it also checks that process,
    without touching it. Exits with 1 if there is a problem.

    \b
    Example:
      offtrace doctor 4021
    """
    from offtrace.replay.backends.replaying import list_devices
    from offtrace.tracer.recorder.checkup import Result, check_up

    results = list(check_up(pid))
    try:
        names = ", ".join(dict.fromkeys(device.name for device in list_devices()))
        text = names or "none was found; see `offtrace devices`"
        results.append(Result("ok" if names else "note", "devices", text))
    except OfftraceError as error:
        results.append(Result("problem", "devices", str(error)))
    for verdict, subject, text in results:
        print(f"{styled(f'{verdict:<8}', fg=_COLOURS[verdict])}{subject:<9}{printable(text)}")
    sys.exit(any(result.verdict == "problem" for result in results))
