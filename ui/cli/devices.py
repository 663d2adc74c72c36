import dataclasses

import click

from offtrace.tracer.analysis.text import printable
from offtrace.tracer.errors import OfftraceError
from offtrace.ui.cli.common import json_option, print_json, say, styled


@click.command("devices")
@json_option
def command(as_json: bool) -> None:
    """List the devices that a replay can run on.

    \b
    Example:
      offtrace devices
      offtrace replay run.offtrace --device 1
    """
    from offtrace.replay.backends.replaying import list_devices
    from offtrace.replay.backends.shared.devices import REMEDY

    devices = list_devices()
    if not devices:
        raise OfftraceError(f"no device was found; {REMEDY}")
    if all(device.api == "omp" for device in devices):
        say(f"no OpenCL device was found; {REMEDY}")
    if as_json:
        print_json({"devices": [dataclasses.asdict(device) for device in devices]})
        return
    for device in devices:
        detail = f"{device.type}; {device.platform}; {device.version}; driver {device.driver}"
        print(f"{device.api} {device.index}  {styled(printable(device.name), bold=True)}")
        print(f"    {printable(detail)}")
