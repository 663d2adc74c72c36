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
from offtrace.tracer.api.effects import Allocate, Create
from offtrace.tracer.api.omp.notes import HOST_COPY
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.model.declared import functions_with
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Data
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.symbols import short_name

FAULT_FILES = tuple(Path(__file__).with_name(name) for name in ("fault.c", "fault.h"))

_HANG_SECONDS = 60
# Each type's size, and the bits of its exponent.
_FLOATS = {
    "bfloat16": (2, 0x7F80),
    "float16": (2, 0x7C00),
    "float32": (4, 0x7F800000),
    "float64": (8, 0x7FF0 << 48),
}
# A reproducer has one thread and none of the program's host code, so it can break only these rules.
_IN_KERNELS = ("out-of-bounds", "uninitialised-read", "read-only-write", "kernel-race")
_RULES = {
    "opencl": (*_IN_KERNELS, "queue-race", "failed-launch"),
    "omp": (*_IN_KERNELS, "stale-host-data", "stale-device-data", "map-conflict"),
    "cuda": _IN_KERNELS,
}
_SUSPECTS = {
    "out-of-bounds": "bytes outside a buffer",
    "uninitialised-read": "bytes that nobody wrote",
}
_FILLINGS = 5
_ALLOCATORS = functions_with(Allocate).keys() | {
    name
    for name, made in functions_with(Create).items()
    if made.kind in ("buffer", "image", "pipe")
}


class FaultProgram(Program):
    verdict_function = "end_of_run"

    def __init__(
        self, trace: Trace, folder: Path, tolerance: Tolerance, survey: Survey, fault: Fault
    ) -> None:
        super().__init__(trace, folder, tolerance, survey)
        self.fault = fault
        title, call = c.string(fault.title), trace.call(fault.call)
        api = API_OF.get(call.function, "")
        self._is_out_of_reach = fault.is_rule and (
            fault.kind not in _RULES.get(api, ()) or bool(call.status and api != "opencl")
        )
        self._has_guards = api == "opencl" and _guards_can_show(trace, fault)
        if self._has_guards:
            self.include(Path(__file__).with_name("guarded_buffers.h"))
            varies = int(fault.kind == "out-of-bounds")
            self.set_up[:0] = [f"watch_for({title}, {_FILLINGS});", f"varies_guards = {varies};"]
        elif fault.is_rule and not (self._is_out_of_reach or call.status):
            self.set_up.insert(0, f"watch_under_sanitize({title}, {c.string(fault.kind)});")
        else:
            # Twice the runs of a trial, since a false PASS costs more than a lost step.
            self.set_up.insert(0, f"watch_for({title}, {2 * int(fault.runs) - 1});")
        self.must_succeed = fault.call if fault.is_rule else None

    def before(self, call: Call) -> None:
        if self.fault.kind == "hang" and call.id == self.fault.call:
            self.add(f"limit_time({int(self.fault.seconds) or _HANG_SECONDS})")
        for note in call.notes(HOST_COPY) if self.fault.kind == "stale-device-data" else ():
            self.load(note)
        is_suspect = self._has_guards and self.fault.kind == "uninitialised-read"
        is_maker = is_suspect and call.function == "clCreateBuffer"
        if is_maker and self.trace.object_name(call.result) == self.fault.memory:
            self.add("fills_next_buffer = 1")

    def finish(self) -> None:
        if self._has_guards:
            self.add("check_guards()")

    def compare(self, call: int, note: Mapping[str, Any], found: str = "", shape: str = "") -> None:
        """The results are those of the faulty run, unless the fault is that they differ."""
        fault, region = self.fault, Region.of(dict(note))
        if fault.is_wrong_result:
            super().compare(call, note, found, shape)
        elif call >= fault.call and (self._has_guards or fault.dtype in _FLOATS):
            found = found or self.pointer(region.address, region.extent)
            result = f"{found}, {shape or shape_of(region)}"
            if self._has_guards:
                self._expect_as_before(call, note, result)
            else:
                self._expect_finite(note["data"], result)

    def _expect_as_before(self, call: int, note: Mapping[str, Any], result: str) -> None:
        known = self.survey.results.get((call, note["address"], len(note["data"])))
        what = c.string(f"{known.name if known else 'the result'} at call {call}")
        is_own = self.fault.kind == "uninitialised-read" and (
            not known or known.name == self.fault.memory
        )
        suspect = c.string(_SUSPECTS[self.fault.kind])
        self.add(f"expect_as_before({what}, {result}, {suspect}, {int(is_own)})")
        self.checks += 1

    def _expect_finite(self, data: Data, result: str) -> None:
        fault, (width, exponent) = self.fault, _FLOATS[self.fault.dtype or ""]
        if _non_finite(data, width, exponent)[fault.element or 0 :][:1].any():
            self.skip_bytes(self._earlier_nans(data).repeat(width), "not finite before either")
            what = c.string(f"the result of {short_name(fault.kernel or '')}")
            self.add(f"expect_finite({what}, {result}, {width}, {exponent:#x})")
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


def _guards_can_show(trace: Trace, fault: Fault) -> bool:
    """Whether all memory is plain buffers, and a result that the fault affects comes back."""
    if fault.kind not in _SUSPECTS or fault.needs_tool or trace.call(fault.call).launch is None:
        return False
    is_seen = fault.access == "write" or any(
        call.note(notes.OUTPUT) or call.note(notes.PENDING) for call in trace.calls(fault.call)
    )
    return is_seen and all(
        call.function == "clCreateBuffer" and not call.args["flags"] & CL["CL_MEM_USE_HOST_PTR"]
        for call in trace.calls(functions=_ALLOCATORS)
    )


def _non_finite(data: Data, width: int, exponent: int) -> Mask:
    bits = elements(as_bytes(data), f"u{width}")[: len(data) // width]
    return np.asarray(bits & exponent == exponent)
