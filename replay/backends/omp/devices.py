"""OpenMP's devices, and which of them stands for which of the recording's."""

import ctypes

from offtrace.replay.backends.omp.runtime import Runtime, installed
from offtrace.replay.backends.shared.devices import Device, named
from offtrace.replay.engine.run import Run, UnreplayableError
from offtrace.tracer.errors import OfftraceError


def found() -> list[Device]:
    """Those of the newest runtime. A replay sees only the ones that can run its images."""
    if not installed():
        return []
    runtime = Runtime(installed()[-1])
    for name in ("__tgt_rtl_init", "__tgt_init_all_rtls"):
        if runtime.offers(name):
            runtime[name]()
    return _devices_of(runtime)


def _devices_of(runtime: Runtime) -> list[Device]:
    def name(number: int) -> str:
        has_names = runtime.offers("omp_get_uid_from_device")
        uid = has_names and runtime["omp_get_uid_from_device"](number)
        return ctypes.string_at(uid).decode(errors="replace") if uid else f"device {number}"

    return [
        Device(number, "omp", name(number), "OpenMP offload", "device", "OpenMP", runtime.name)
        for number in range(runtime.device_count)
    ]


class Numbers:
    """Each recorded device needs a live one to itself, since each has its own mappings."""

    def __init__(self, run: Run, runtime: Runtime) -> None:
        self._run, self._runtime = run, runtime
        self._live: dict[int, int] = {}
        self.targets: dict[str, None] = {}  # the kinds of device that there are images for

    def live(self, recorded: int, host: int) -> int:
        if recorded == host:
            return self._runtime.device_count
        if not 0 <= recorded < host:  # no device's: the runtime must refuse it again
            return recorded if recorded < 0 else recorded - host + self._runtime.device_count
        if recorded not in self._live:
            device = self._choose(recorded)
            self._live[recorded] = device.index
            self._run.findings.ran_on(device.title)
            if device.index != recorded:
                self._run.conditions.change("the device")
        return self._live[recorded]

    @property
    def in_use(self) -> dict[int, int]:
        """The live number of each recorded device that a call has named."""
        return self._live

    def _choose(self, recorded: int) -> Device:
        devices = _devices_of(self._runtime)
        if not devices:
            raise OfftraceError(
                f"{self._run.trace.path} has code for: {', '.join(self.targets) or 'no device'}; "
                f"{self._runtime.name} finds no such device here. Replay it on a machine with one"
            )
        trace, wanted = self._run.trace, self._run.options.device
        is_mixed = "opencl" in {trace.table.apis[function] for function in trace.index.functions}
        if wanted is not None and not self._live and not is_mixed:
            return named(devices, wanted)
        free = [device for device in devices if device.index not in self._live.values()]
        if not free:
            raise UnreplayableError(
                f"the program used more OpenMP devices than the {len(devices)} here"
            )
        return next((device for device in free if device.index == recorded), free[0])
