"""Runs CUDA's calls on a GPU, one at a time."""

import numpy as np

from offtrace.replay.backends.cuda.driver import DriverError, status_name
from offtrace.replay.backends.cuda.launches import launch
from offtrace.replay.backends.cuda.lowering import (
    FAULTS,
    Inputs,
    Lowering,
    has_work,
    is_usual_launch,
)
from offtrace.replay.backends.cuda.overlapping import Overlapping
from offtrace.replay.backends.cuda.state import State
from offtrace.replay.backends.cuda.transfers import Transfers
from offtrace.replay.engine import kinds
from offtrace.replay.engine.launch import Extent
from offtrace.replay.engine.messages import Hazard
from offtrace.replay.engine.region import Bytes, Region
from offtrace.replay.engine.run import Run, Stop, UnreplayableError
from offtrace.tracer.api import notes as shared_notes
from offtrace.tracer.api.cuda import CUDA, notes
from offtrace.tracer.trace.call import ENTERS, RETURNS, Annotation, Call
from offtrace.tracer.trace.data import Data
from offtrace.tracer.trace.symbols import demangled, short_name

_WAITS = frozenset(("cuCtxSynchronize", "cuCtxSynchronize_v2", "cuStreamSynchronize"))
_ON_ONE_GPU = "the program used several GPUs; their work is replayed on one, a launch at a time"
_WAITS_FOR_OTHER_GPU = "the kernel may wait for one on another GPU, and a replay runs one at a time"


class KernelFault(kinds.Finding):
    template = "launch {launch} (kernel {kernel}) ended in {status}{remark}"
    launch: int | None
    kernel: str | None
    status: str
    remark: str


class FaultNotRepeated(kinds.Finding):
    template = "{function} returned {status} in the recording, and no kernel faulted in the replay"
    function: str
    status: str


class Replayer(Lowering):
    def __init__(self, run: Run) -> None:
        super().__init__(run.trace)
        self._run = run
        self._unfinished: Call | None = None
        self._has_changes = bool(run.trace.meta.get("keep_outputs"))
        self._has_work = has_work(run.trace)  # otherwise it needs no driver
        if self._has_work:
            self._s = State(run)
            self._transfers = Transfers(self._s)
            self._overlapping = Overlapping(self._s)
        self._may_overlap = not (run.probes or run.options.sync or run.options.under)
        run.idle_functions |= {each.name for each in CUDA.functions if each.role == "query"}
        self._has_several_gpus = bool(run.trace.facts(notes.SEVERAL_GPUS))
        if self._has_several_gpus:
            run.findings.note(kinds.Remark(text=_ON_ONE_GPU))

    def step(self, step: int, call: Call) -> None:
        if call.inner or not self._has_work:
            return
        try:
            if is_usual_launch(call):
                super().step(step, call)
                return
            self._overlapping.wait()
            super().step(step, call)
            if self._has_changes and step & ENTERS:
                self._transfers.check_changes(call)
        except DriverError as error:
            self._failed(call, error)
        is_wait = call.function in _WAITS or call.note(shared_notes.OUTPUT)
        if step & RETURNS and is_wait and not call.status:
            self._unfinished = None

    def add_code(self, code: notes.Code) -> None:
        self._s.kernels.modules.images[code["module"]] = code["data"]

    def describe(self, function: notes.Function) -> None:
        if self._s.kernels.describe(function):
            self._overlapping.forget_kernels()
        if self._has_several_gpus:
            self._run.send(Hazard(demangled(function["name"]), _WAITS_FOR_OTHER_GPU))

    def add_global(self, about: notes.Global) -> None:
        self._s.memory.add_global(about, self._s.kernels.global_address(about))

    def set_limit(self, limit: int, value: int) -> None:
        self._s.driver.cuCtxSetLimit(limit, value)

    def allocate(self, call: Call, address: int, size: int) -> None:
        self._s.memory.allocate(address, size)
        if size and (allocation := self._s.memory.at(address)):
            allocation.made_by = call.id

    def free(self, address: int, size: int) -> None:
        self._s.memory.free(address, size)

    def create_physical(self, handle: int, size: int) -> None:
        self._s.memory.create_physical(handle, size)

    def release_physical(self, handle: int) -> None:
        self._s.memory.release_physical(handle)

    def map(self, address: int, size: int, handle: int, offset: int) -> None:
        self._s.memory.map(address, size, handle, offset)

    def upload(self, target: Region, data: Data) -> None:
        self._transfers.upload(target, np.frombuffer(bytes(data), np.uint8))

    def download(self, call: Call, host: Region, device: Region) -> None:
        self._s.memory.under(device)
        self._transfers.expect(call, host, device, self._s.memory.read(device))

    def copy(self, target: Region, source: Region) -> None:
        self._transfers.copy(target, source)

    def fill(self, target: Region, pattern: bytes) -> None:
        self._transfers.fill(target, pattern)

    def launch(self, call: Call, arguments: notes.Arguments, host_memory: Inputs) -> None:
        self._unfinished = call
        if self._may_overlap and not host_memory:
            self._overlapping.launch(call, arguments)
        else:
            launch(self._s, self._transfers, call, arguments, host_memory)

    def allow_for(self, hidden_input: str) -> None:
        self._run.conditions.allow_for(hidden_input)

    def outlived_fault(self, call: Call) -> None:
        lost = FaultNotRepeated(function=call.function, status=status_name(call.status))
        self._run.findings.skip(call.id, lost)

    def _failed(self, call: Call, error: DriverError) -> None:
        findings, status = self._run.findings, status_name(error.status)
        if error.status not in FAULTS:
            raise UnreplayableError(f"{error} in the replay")
        call = self._overlapping.running or call
        is_recorded = self._program_faulted(call)
        is_blamed = is_recorded or self._run.conditions.changed_set_up
        remark = (
            ", as a kernel did in the recording"
            if is_recorded
            else "; the program saw no fault, so the kernel may use memory that the trace lacks"
        )
        kernel = short_name(call.kernel)
        fault = KernelFault(launch=call.launch, kernel=kernel, status=status, remark=remark)
        (findings.mismatch if is_blamed else findings.skip)(call.id, fault)
        raise Stop

    def _program_faulted(self, since: Call) -> bool:
        later = (call for call in self._run.trace.calls(since.id) if call.process == since.process)
        return any(call.status in FAULTS for call in later)

    def annotation(self, annotation: Annotation) -> None:
        for note in annotation.notes:
            if self._has_work and shared_notes.OUTPUT.matches(note):
                self._transfers.arrived(note)

    def wait(self) -> bool:
        return True

    def read(self, extent: Extent) -> Bytes | None:
        memory = self._s.memory if self._has_work else None
        found = memory.at(extent.key) if memory else None
        if not (memory and found) or extent.key + extent.start + extent.size > found.end:
            return None
        return memory.read(Region(extent.key + extent.start, extent.size))

    def finish(self) -> None:
        if self._has_work and (running := self._overlapping.running):
            try:
                self._overlapping.wait()
            except DriverError as error:
                self._failed(running, error)

    def outstanding(self) -> Call | None:
        return self._unfinished
