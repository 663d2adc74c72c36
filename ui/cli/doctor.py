import sys

import click

from offtrace.tracer.analysis.text import printable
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
    from offtrace.replay.devices import list_devices
    from offtrace.tracer.record.checkup import Result, check_up

    results = list(check_up(pid))
    if names := dict.fromkeys(device.name for device in list_devices()):
        results.append(Result("ok", "devices", ", ".join(names)))
    else:
        results.append(Result("note", "devices", "none was found; see `offtrace devices`"))
    for verdict, subject, text in results:
        print(f"{styled(f'{verdict:<8}', fg=_COLOURS[verdict])}{subject:<9}{printable(text)}")
    sys.exit(any(result.verdict == "problem" for result in results))
