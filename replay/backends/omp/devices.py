"""OpenMP's devices, and which of them stands for which of the recording's."""

import ctypes

from offtrace.replay.backends.omp.images import Library, is_host_plugin
from offtrace.replay.backends.omp.runtime import Runtime, newest
from offtrace.replay.backends.shared.devices import Device, named
from offtrace.replay.engine.run import Run, UnreplayableError
from offtrace.tracer.api.notes import DEVICE
from offtrace.tracer.errors import OfftraceError

# What --device calls the two kinds, by whether that is the host plugin.
_KINDS = {"host": True, "cpu": True, "gpu": False}


def found() -> list[Device]:
    """Those of the newest runtime. A replay sees only the ones that can run its images."""
    if not (runtime := newest()):
        return []
    for name in ("__tgt_rtl_init", "__tgt_init_all_rtls"):
        if runtime.offers(name):
            runtime[name]()
    return _devices_of(runtime)


def _devices_of(runtime: Runtime, is_host: bool = False) -> list[Device]:
    def name(number: int) -> str:
        has_names = runtime.offers("omp_get_uid_from_device")
        uid = has_names and runtime["omp_get_uid_from_device"](number)
        return (
            ctypes.string_at(uid).decode(errors="replace")
            if uid
            else "host " * is_host + f"device {number}"
        )

    return [
        Device(number, "omp", name(number), "OpenMP offload", "device", "OpenMP", runtime.name)
        for number in range(runtime.device_count)
    ]


class Numbers:
    """Each recorded device needs a live one to itself, since each has its own mappings."""

    def __init__(self, run: Run, runtime: Runtime) -> None:
        self._run, self._runtime = run, runtime
        self._live: dict[int, int] = {}
        self._targets: dict[str, None] = {}  # the kinds of device that there are images for
        self._kinds: set[bool] = set()  # of those that are registered: see `_KINDS`
        trace = run.trace
        is_mixed = "opencl" in {trace.table.apis[function] for function in trace.index.functions}
        self._wanted = None if is_mixed else run.options.device
        self._wanted_kind = _KINDS.get((self._wanted or "").casefold())
        used = (fact["platform"] for fact in trace.facts(DEVICE) if fact["api"] == "omp")
        self._recorded_kinds = {is_host_plugin(t) for each in used for t in each.split(" or ")}

    def choose_images(self, library: Library) -> None:
        """The runtime offers a device for any image, so only those of the right kind are kept."""
        self._targets |= dict.fromkeys(library.targets)
        kinds = self._recorded_kinds if self._wanted_kind is None else {self._wanted_kind}
        pairs = zip(library.images, library.targets, strict=True)
        if kept := [(image, target) for image, target in pairs if is_host_plugin(target) in kinds]:
            library.images, library.targets = [each[0] for each in kept], [each[1] for each in kept]
        elif library.images and self._wanted_kind is not None:
            raise OfftraceError(
                f"{self._run.trace.path} has code only for: {', '.join(library.targets)}. For "
                f"--device {self._wanted}, build the program with both targets in -fopenmp-targets"
            )
        self._kinds |= set(map(is_host_plugin, library.targets))

    def live(self, recorded: int, host: int) -> int:
        if recorded == host:
            return self._runtime.device_count
        if not 0 <= recorded < host:  # no device's: the runtime must refuse it again
            return recorded if recorded < 0 else recorded - host + self._runtime.device_count
        if recorded not in self._live:
            device = self._choose(recorded)
            self._live[recorded] = device.index
            self._run.findings.ran_on(device.title)
            # Without the other kind's devices before it, a device has another number.
            is_moved = device.index != recorded and (self._wanted or not self._has_both)
            if is_moved or self._kinds != self._recorded_kinds:
                self._run.conditions.change("the device")
        return self._live[recorded]

    @property
    def in_use(self) -> dict[int, int]:
        """The live number of each recorded device that a call has named."""
        return self._live

    @property
    def _has_both(self) -> bool:
        return len(set(map(is_host_plugin, self._targets))) > 1

    def _choose(self, recorded: int) -> Device:
        has_both = self._has_both
        devices = _devices_of(self._runtime, is_host=has_both and self._kinds == {True})
        if not devices:
            raise OfftraceError(
                f"{self._run.trace.path} has code for: {', '.join(self._targets) or 'no device'}; "
                f"{self._runtime.name} finds no {'GPU' if has_both else 'such device'} here. "
                "Replay it on a machine with one" + ", or with --device host" * has_both
            )
        if self._wanted is not None and self._wanted_kind is None and not self._live:
            return named(devices, self._wanted)
        free = [device for device in devices if device.index not in self._live.values()]
        if not free:
            raise UnreplayableError(
                f"the program used more OpenMP devices than the {len(devices)} here"
            )
        return next((device for device in free if device.index == recorded), free[0])
