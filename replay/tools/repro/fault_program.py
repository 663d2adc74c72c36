"""The reproducer of a reduced trace, which checks for its fault, not for recorded results."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from offtrace.replay.backends.registry import API_OF
from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.backends.shared.c_program import Program, shape_of
from offtrace.replay.backends.shared.survey import Survey
from offtrace.replay.engine.compare import elements
from offtrace.replay.engine.launch_outputs import as_bytes
from offtrace.replay.engine.region import Mask, Region
from offtrace.replay.engine.settings import Tolerance
from offtrace.replay.tools.reduce.fault import Fault
from offtrace.tracer.api import notes
from offtrace.tracer.api.omp.notes import HOST_COPY
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Data
from offtrace.tracer.trace.reader import Trace

FAULT_FILES = tuple(Path(__file__).with_name(name) for name in ("fault.c", "fault.h"))

_HANG_SECONDS = 60
# Each type's size, and the bits of its exponent.
_FLOATS = {
    "bfloat16": (2, 0x7F80),
    "float16": (2, 0x7C00),
    "float32": (4, 0x7F800000),
    "float64": (8, 0x7FF0 << 48),
}
# A reproducer has one thread and none of the program's host code, and so cannot have these.
_OUT_OF_REACH = {
    "opencl": ("host-race",),
    "omp": ("host-race", "queue-race", "unmapped-pointer"),
    "cuda": ("host-race", "queue-race"),
}


class FaultProgram(Program):
    verdict_function = "end_of_run"

    def __init__(
        self, trace: Trace, folder: Path, tolerance: Tolerance, survey: Survey, fault: Fault
    ) -> None:
        super().__init__(trace, folder, tolerance, survey)
        self.fault = fault
        title, api = c.string(fault.title), API_OF.get(trace.call(fault.call).function, "")
        self._is_out_of_reach = fault.kind in _OUT_OF_REACH.get(api, ())
        if fault.is_rule and not self._is_out_of_reach:
            self.set_up.insert(0, f"watch_under_sanitize({title}, {c.string(fault.kind)});")
        else:
            # Twice the runs of a trial, since a false PASS costs more than a lost step.
            self.set_up.insert(0, f"watch_for({title}, {2 * int(fault.runs) - 1});")

    def before(self, call: Call) -> None:
        if self.fault.kind == "hang" and call.id == self.fault.call:
            self.add(f"limit_time({int(self.fault.seconds) or _HANG_SECONDS})")
        for note in call.notes(HOST_COPY) if self.fault.kind == "stale-device-data" else ():
            self.load(note)

    def compare(self, call: int, note: Mapping[str, Any], found: str = "", shape: str = "") -> None:
        """The results are those of the faulty run, unless the fault is that they differ."""
        fault, region = self.fault, Region.of(dict(note))
        if fault.is_wrong_result:
            super().compare(call, note, found, shape)
            return
        if fault.kind != "nan" or call < fault.call or fault.dtype not in _FLOATS:
            return
        width, exponent = _FLOATS[fault.dtype]
        invalid = _non_finite(note["data"], width, exponent)
        if not invalid[fault.element or 0 :][:1].any():
            return
        self.skip_bytes(self._earlier_nans(note["data"]).repeat(width), "not finite before either")
        arguments = (
            c.string(f"the result of {fault.kernel}"),
            found or self.pointer(region.address, region.extent),
            shape or shape_of(region),
            f"{width}, {exponent:#x}",
        )
        self.add(f"expect_finite({', '.join(arguments)})")
        self.checks += 1

    def _earlier_nans(self, after: Data) -> Mask:
        """By element: those that the launch found so, as far as its capsule says."""
        fault, (width, exponent) = self.fault, _FLOATS[self.fault.dtype or ""]
        earlier = np.zeros(len(after) // width, np.bool_)
        for operand in self.trace.call(fault.call).notes(notes.OPERAND):
            if len(operand["data"]) == len(after):
                earlier |= _non_finite(operand["data"], width, exponent)
        earlier[fault.element or 0] = False
        return earlier

    def own_caveats(self) -> list[str]:
        """Why a run that does not show the fault is no pass."""
        if self._is_out_of_reach:
            return [f"only `offtrace sanitize` on the trace or the program shows {self.fault.kind}"]
        if (self.fault.kind == "nan" or self.fault.is_wrong_result) and not self.checks:
            return ["the result that shows the fault is never read back"]
        return []


def _non_finite(data: Data, width: int, exponent: int) -> Mask:
    bits = elements(as_bytes(data), f"u{width}")[: len(data) // width]
    return np.asarray(bits & exponent == exponent)
