"""Writes one process's OpenCL calls as C."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from offtrace.replay.backends.opencl.lowering.gates import UserEvents
from offtrace.replay.backends.opencl.lowering.lowering import Lowering
from offtrace.replay.backends.opencl.repro.executor import CExecutor
from offtrace.replay.backends.opencl.repro.programs import ValueFinder
from offtrace.replay.backends.shared.c_program import Program
from offtrace.replay.engine.run import Probe


class OpenclReproWriter(Lowering):
    header: ClassVar[Path] = Path(__file__).with_name("opencl.h")
    probes: ClassVar[Sequence[Probe]] = (ValueFinder(),)

    def __init__(self, program: Program) -> None:
        self._program, user_events = program, UserEvents()
        super().__init__(program.trace, CExecutor(program, user_events), user_events)

    def libraries(self) -> str:
        return "LDLIBS += -lOpenCL"

    def finish(self) -> None:
        super().finish()
        self._out.finish_queues()
        if self.programs.printing_call is not None and not self._program.survey.has_run:
            self._program.caveats.append("a kernel may print, and printed text is not compared")
