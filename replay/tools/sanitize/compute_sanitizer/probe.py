"""In the worker, which runs under compute-sanitizer."""

import contextlib
import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from offtrace.replay.backends.cuda.guards import guarded
from offtrace.replay.backends.registry import API_OF
from offtrace.replay.engine.run import Probe, Run, Stop
from offtrace.replay.tools.sanitize.experiment import Subject


class Launching(NamedTuple):
    call: int
    subjects: dict[int, Subject]  # those that have a block of their own, by its address


@dataclass
class ExactBlocks(Probe):
    """The tool knows the bounds of what the driver allocates, but none within mapped pages."""

    needed_call: int  # it goes at least this far
    last_call: int
    seconds: float
    _deadline: float = 0
    _moved: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def before(self, run: Run, launch: Any) -> None:
        call, now = launch.call, time.monotonic()
        self._deadline = self._deadline or now + self.seconds
        if call.id > (self.last_call if now < self._deadline else self.needed_call):
            raise Stop
        if API_OF[call.function] != "cuda":
            return
        run.send(Launching(call.id, {}))  # placing the blocks may run the kernel
        subjects = {}
        for each in self._moved.enter_context(guarded(launch)):
            if each.guards:
                operand, about = each.operand, (each.position, each.operand.size, each.allocated_by)
                address = launch.s.memory.globals.live(operand.key)
                subjects[address] = Subject(operand.name, operand.argument, *about)
        run.send(Launching(call.id, subjects))

    def after(self, run: Run, launch: Any) -> None:
        self._moved.close()
