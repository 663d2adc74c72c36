"""What is known of a replay that bears on how its differences are judged."""

import os
import re

from offtrace.tracer.api import notes
from offtrace.tracer.trace.privacy import device_variables
from offtrace.tracer.trace.reader import Trace

# These only pick the device, which is compared by itself, or set caching, logging and waiting.
_HARMLESS_VARIABLES = re.compile(
    r"^OCL_ICD_|^OPENCL_VENDOR|CACHE|VISIBLE|^POCL_DEBUG|_INFO$|BLOCKTIME|WAIT_POLICY"
    r"|^OMP_TARGET_OFFLOAD|^OMP_DEFAULT_DEVICE|^PYTORCH_|^XLA_"
)


def use_recorded_variables(trace: Trace) -> None:
    """Call it in a worker, before a driver is loaded."""
    recorded = device_variables(trace.meta.get("environment", {}))
    for name in {*recorded, *device_variables(os.environ)}:
        if not _HARMLESS_VARIABLES.search(name):
            os.environ.pop(name, None)
            os.environ.update({name: recorded[name]} if name in recorded else {})


class Conditions:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._recorded_variables = device_variables(trace.meta.get("environment", {}))
        self._changes: list[str] = []
        self.hidden_input: str | None = None  # how the program could feed a kernel unrecorded
        # Whether a kernel adds floats in an order that is not fixed, by its name.
        self.is_unordered: dict[str, bool] = {}
        self.unordered_launches = 0  # a bit for each, by its number

    def change(self, what: str) -> None:
        """Says that a part of the set-up is not as recorded, such as "the device"."""
        self._changes.append(what)

    def expect_variable(self, name: str, value: str) -> None:
        """Says that this value stands for the recording's, such as a default of its machine."""
        self._recorded_variables[name] = value

    def allow_for(self, hidden_input: str) -> None:
        """A capsule has all its inputs."""
        if not (self.hidden_input or self._trace.facts(notes.CAPSULE)):
            self.hidden_input = hidden_input

    def is_asked_by_program(self, call: int) -> bool:
        """A window ends by reading back all that its last launch could reach, scratch space too."""
        return bool(self._trace.facts(notes.CAPSULE)) or not self._trace.call(call).synthetic

    @property
    def changed_set_up(self) -> str | None:
        """The first thing that is not as recorded, if any."""
        if self._changes:
            return self._changes[0]
        now, then = device_variables(os.environ), self._recorded_variables
        changed = {name for name, _ in now.items() ^ then.items()}
        return min((name for name in changed if not _HARMLESS_VARIABLES.search(name)), default=None)
