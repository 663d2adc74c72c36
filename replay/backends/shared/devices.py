"""What replay can run on."""

from collections.abc import Sequence
from dataclasses import dataclass

from offtrace.tracer.api.notes import DEVICE
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.reader import Trace

REMEDY = (
    "install your vendor's OpenCL driver, or PoCL to run on the processor (Debian and Ubuntu: "
    "pocl-opencl-icd)"
)


@dataclass(frozen=True)
class Device:
    """The fields are JSON keys."""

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
    """The titles of the devices that the program used."""
    return list(dict.fromkeys(f"{f['name']} ({f['platform']})" for f in trace.facts(DEVICE)))


def named(devices: Sequence[Device], wanted: str) -> Device:
    """By its index, its type (cpu, gpu), or part of its name, its platform's or its version."""
    if wanted.isdecimal() and int(wanted) < len(devices):
        return devices[int(wanted)]
    is_index = wanted.isdecimal() and len(wanted) < 3  # "4090" is part of a name
    text = wanted.casefold()
    matches = [
        *(device for device in devices if text == device.type.casefold()),
        *(device for device in devices if text in device.title.casefold()),
        # PoCL's platform is "Portable Computing Language"; only its version says "PoCL".
        *(device for device in devices if text.isalpha() and text in device.version.casefold()),
    ]
    if matches and not is_index:
        return matches[0]
    choices = "; ".join(f"{device.index}: {device.title}" for device in devices)
    raise OfftraceError(f"there is no device {wanted!r}; choose one of {choices}")
