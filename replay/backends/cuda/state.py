"""What the parts of a CUDA replay share."""

from offtrace.replay.backends.cuda.address_space import AddressSpace
from offtrace.replay.backends.cuda.driver import Driver, DriverError
from offtrace.replay.backends.cuda.kernels import Kernels
from offtrace.replay.backends.cuda.memory import Memory
from offtrace.replay.backends.shared.devices import Device, named
from offtrace.replay.engine.run import Run
from offtrace.tracer.api import notes as shared_notes
from offtrace.tracer.api.cuda import notes
from offtrace.tracer.errors import OfftraceError


class State:
    def __init__(self, run: Run) -> None:
        self.run = run
        try:
            self.driver = Driver()
        except (OSError, DriverError) as error:
            raise OfftraceError(
                f"{run.trace.path} needs an NVIDIA GPU and its driver, and none was found "
                f"({error}). Replay it on a machine with one"
            ) from None
        self.device = device = self._choose_device()
        ranges, numbers = self._recorded_blocks()
        # Before the context, whose own memory could take these addresses.
        space = AddressSpace(self.driver, device.index, ranges)
        self.driver.cuCtxSetCurrent(self.driver.ask("cuDevicePrimaryCtxRetain", device.index))
        self.memory = Memory(self.driver, space, run.poison, numbers)
        self.kernels = Kernels(run, self.driver, device)
        self.last_writer: str | None = None

    def _choose_device(self) -> Device:
        run, devices = self.run, self.driver.devices()
        facts = [each for each in run.trace.facts(shared_notes.DEVICE) if each["api"] == "cuda"]
        recorded = {(each["name"], each["driver"]) for each in facts}
        alike = (each for each in devices if any(each.name == name for name, _ in recorded))
        wanted = run.options.device
        device = next(alike, devices[0]) if wanted is None else named(devices, wanted)
        run.findings.ran_on(device.title)
        if recorded - {(device.name, device.driver)}:
            run.conditions.change("the device or its driver")
        return device

    def _recorded_blocks(self) -> tuple[list[tuple[int, int]], dict[tuple[int, int], int]]:
        """The addresses and sizes of allocations. Globals have numbers too, as in the model."""
        ranges, numbers = [], dict[tuple[int, int], int]()
        for each in self.run.trace.notes(notes.ALLOCATION, notes.GLOBAL):
            numbers.setdefault(place := (each["address"], each["size"]), len(numbers) + 1)
            if "name" not in each:
                ranges.append(place)
        return ranges, numbers
