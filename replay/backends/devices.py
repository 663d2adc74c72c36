"""What replay can run on."""

from collections.abc import Sequence
from dataclasses import dataclass

from offtrace.replay.backends.registry import API_OF, part
from offtrace.replay.engine.supervision import Send, supervise
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.reader import Trace

REMEDY = (
    "install your vendor's OpenCL driver, or PoCL to run on the processor (Debian and Ubuntu: "
    "pocl-opencl-icd)"
)
_PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Device:
    """`offtrace.replay.<api>.devices.found` gives these. The fields are JSON keys."""

    index: int  # within its API
    api: str
    name: str
    platform: str
    type: str
    version: str
    driver: str

    @property
    def title(self) -> str:
        return f"{self.name} ({self.platform})"


def recorded_titles(trace: Trace) -> list[str]:
    """Of the devices that the program used."""
    return list(dict.fromkeys(f"{f['name']} ({f['platform']})" for f in trace.facts("device")))


def list_devices() -> list[Device]:
    """Asks in a worker, since a broken driver may crash when it is loaded."""
    devices: list[Device] = []
    ending = supervise(
        _send_devices,
        devices.append,
        lambda _call, lasted, _idle: "no answer" if lasted > _PATIENCE_SECONDS else None,
    )
    if fault := ending.crash or ending.stall:
        raise OfftraceError(
            f"a driver failed while listing its devices ({fault}); find which with `clinfo`, and "
            "repair or remove it"
        )
    return devices


def _send_devices(send: Send, _pulse: memoryview) -> None:
    for api in dict.fromkeys(API_OF.values()):
        for device in part(api, "devices").found():
            send(device)


def named(devices: Sequence[Device], wanted: str) -> Device:
    """By its index, or by part of its name or its platform's."""
    if wanted.isdecimal() and int(wanted) < len(devices):
        return devices[int(wanted)]
    is_index = wanted.isdecimal() and len(wanted) < 3  # "4090" is part of a name
    for device in devices:
        if not is_index and wanted.casefold() in device.title.casefold():
            return device
    choices = "; ".join(f"{device.index}: {device.title}" for device in devices)
    raise OfftraceError(f"there is no device {wanted!r}; choose one of {choices}")
