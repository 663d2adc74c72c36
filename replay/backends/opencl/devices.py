"""Finds the machine's devices, and picks one for each device of the recording."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from offtrace.replay.backends.opencl.driver import Driver
from offtrace.replay.backends.shared.devices import REMEDY, Device, named
from offtrace.replay.engine.kinds import Adapted
from offtrace.replay.engine.run import Run
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Note

_TYPES = {"GPU": "GPU", "CPU": "CPU", "ACCELERATOR": "accelerator"}


@dataclass(frozen=True)
class LiveDevice:
    about: Device
    handle: int
    platform: int

    @property
    def version(self) -> tuple[int, ...]:
        numbers = re.search(r"(\d+)\.(\d+)", self.about.version)
        return tuple(map(int, numbers.groups())) if numbers else (1, 0)


def found() -> list[Device]:
    try:
        return [device.about for device in _live_devices(Driver())]
    except OSError:
        return []


def open_driver() -> Driver:
    try:
        return Driver()
    except OSError:
        raise OfftraceError(f"there is no OpenCL loader (libOpenCL.so.1); {REMEDY}") from None


def _live_devices(cl: Driver) -> Iterator[LiveDevice]:
    handles = [
        (platform, device)
        for platform in cl.listed("clGetPlatformIDs")
        for device in cl.listed("clGetDeviceIDs", platform, CL["CL_DEVICE_TYPE_ALL"])
    ]
    for index, (platform, device) in enumerate(handles):
        bits = cl.number("clGetDeviceInfo", device, of="CL_DEVICE_TYPE")
        types = (text for name, text in _TYPES.items() if bits & CL[f"CL_DEVICE_TYPE_{name}"])
        about = Device(
            index=index,
            api="opencl",
            name=cl.text("clGetDeviceInfo", device, of="CL_DEVICE_NAME"),
            platform=cl.text("clGetPlatformInfo", platform, of="CL_PLATFORM_NAME"),
            type=next(types, "other"),
            version=cl.text("clGetDeviceInfo", device, of="CL_DEVICE_VERSION"),
            driver=cl.text("clGetDeviceInfo", device, of="CL_DRIVER_VERSION"),
        )
        yield LiveDevice(about, device, platform)


class DeviceChoice:
    """Without --device: the recorded device, or else one of its platform, or else a GPU."""

    def __init__(self, cl: Driver, run: Run) -> None:
        self._live = list(_live_devices(cl))
        if not self._live:
            raise OfftraceError(f"there is no OpenCL device to replay on; {REMEDY}")
        if run.options.device is not None:
            wanted = named([device.about for device in self._live], run.options.device)
            self._live = [self._live[wanted.index]]
        used, seen = (
            {f["object"]: f for f in run.trace.facts(name) if f["api"] == "opencl"}
            for name in ("device", "device seen")
        )
        self._recorded = dict(sorted({**seen, **used}.items()))
        self._chosen = {id_: self._choose(fact) for id_, fact in self._recorded.items()}
        pairs = [(fact, self._chosen[id_]) for id_, fact in (used or seen).items()]
        self.used = list(dict.fromkeys(live for _, live in pairs)) or self._live[:1]
        self.same_device = all(_is_same(fact, live) for fact, live in pairs)
        self.same_platform = all(fact["platform"] == live.about.platform for fact, live in pairs)
        self.same_driver = self.same_device and all(
            fact["driver"] == live.about.driver for fact, live in pairs
        )
        if not self.same_driver:
            run.conditions.change("the driver" if self.same_device else "the device")
        for device in self.used:
            run.findings.ran_on(device.about.title)
        for fact, live in pairs:
            if not _is_same(fact, live) and run.options.device is None:
                how = (
                    f"{fact['name']} ({fact['platform']}) is not here, so the replay runs on "
                    f"{live.about.title}; --device picks another"
                )
                run.findings.note(Adapted(how=how))

    def __getitem__(self, object_id: int) -> LiveDevice:
        return self._chosen.get(object_id, self.used[0])

    def knows(self, object_id: int) -> bool:
        return object_id in self._chosen

    def _choose(self, fact: Note) -> LiveDevice:
        if twins := [live for live in self._live if _is_same(fact, live)]:
            # Several equal cards pair off in order.
            rank = [id_ for id_, f in self._recorded.items() if _is_same(f, twins[0])]
            return twins[rank.index(fact["object"]) % len(twins)]
        return max(
            self._live,
            key=lambda live: (live.about.platform == fact["platform"], live.about.type == "GPU"),
        )


def _is_same(fact: Note, live: LiveDevice) -> bool:
    return (fact["name"], fact["platform"]) == (live.about.name, live.about.platform)
