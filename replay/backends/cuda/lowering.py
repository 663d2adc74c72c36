"""Reduces CUDA's calls to a few operations, which a replay runs and `repro` writes as C.

Calls keep the order in which they were made. A stream or an event can only wait for work that was
issued earlier, so that order is one that the program allows. Notes say what each call did,
whichever of its many forms it had.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cache, cached_property
from typing import cast

from offtrace.replay.backends.cuda.driver import STATUS
from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api import notes as shared_notes
from offtrace.tracer.api.cuda import CUDA, notes
from offtrace.tracer.api.cuda.plain import NOT_MODELLED
from offtrace.tracer.trace.call import ENTERS, RETURNS, Call, Note
from offtrace.tracer.trace.data import Data
from offtrace.tracer.trace.reader import Trace

_LAUNCHES = frozenset(function.name for function in CUDA.functions if function.role == "launch")
_is_nccl = cache(re.compile("nccl(Dev|Sym\\w*)?Kernel").search)
# A kernel has faulted, and the context is of no more use.
FAULTS = frozenset(
    STATUS[f"CUDA_ERROR_{name}"]
    for name in (
        "ILLEGAL_ADDRESS", "LAUNCH_TIMEOUT", "ASSERT", "HARDWARE_STACK_ERROR",
        "ILLEGAL_INSTRUCTION", "MISALIGNED_ADDRESS", "INVALID_ADDRESS_SPACE", "INVALID_PC",
        "LAUNCH_FAILED",
    )
)  # fmt: skip

Inputs = list[tuple[Region, Data]]  # of host memory


def region_of(note: shared_notes.Region) -> Region:
    return Region(note["address"], *note["shape"])


def is_usual_launch(call: Call) -> bool:
    """It succeeded, and has no note but its arguments."""
    found = call.entry_notes
    is_plain = len(found) == 1 and not call.return_notes and not call.status
    return is_plain and found[0].get("note") == notes.ARGUMENTS and call.function in _LAUNCHES


def has_work(trace: Trace) -> bool:
    """False if all the work was done for another runtime, such as OpenMP's."""
    return any(True for _ in trace.notes(notes.ALLOCATION, notes.ARGUMENTS, notes.GLOBAL))


class Lowering(ABC):
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._has_faulted = False

    def step(self, step: int, call: Call) -> None:
        if call.inner:
            return
        if is_usual_launch(call):
            if step & ENTERS:
                self._launch(call, cast(notes.Arguments, call.entry_notes[0]), [])
            return
        if step & ENTERS:
            self._enter(call)
        if step & RETURNS and not call.status:
            self._return(call)

    def _enter(self, call: Call) -> None:
        for code in call.notes(notes.CODE):
            self.add_code(code)
        for function in call.notes(notes.FUNCTION):
            self.describe(function)
        if call.status in FAULTS and not self._has_faulted:
            self._has_faulted = True
            self.outlived_fault(call)
        if call.status:
            return
        if call.function in NOT_MODELLED:
            raise UnreplayableError("offtrace records this function, but cannot repeat its effect")
        if missing := call.note(shared_notes.MISSING):
            raise UnreplayableError(missing["text"])
        if uncertain := call.note(notes.UNCERTAIN):
            self.allow_for(uncertain["text"])
        self._free(call.entry_notes)
        if call.function in _LAUNCHES:
            for each in call.notes(notes.ALLOCATION):
                self.allocate(call, each["address"], each["size"])
            self._launch(call, call.note(notes.ARGUMENTS), self._inputs_of(call))
        elif copy := call.note(notes.COPY):
            self._copy(call, copy)
        elif fill := call.note(notes.FILL):
            if not fill["on_host"]:
                self.fill(region_of(fill), fill["pattern"])
        elif call.function == "cuMemRelease":
            self.release_physical(call.args["handle"])
        elif call.function == "cuCtxSetLimit":
            self.set_limit(call.args["limit"], call.args["value"])

    def _return(self, call: Call) -> None:
        """Only now has the program an address, which another thread may have freed just before."""
        args = call.args
        self._free(call.return_notes)
        if call.function == "cuMemCreate":
            self.create_physical(args["handle"], args["size"])
        elif call.function == "cuMemMap":
            self.map(args["ptr"], args["size"], args["handle"], args["offset"])
        elif about := call.note(notes.GLOBAL):
            self.add_global(about)
        elif call.function not in _LAUNCHES and (each := call.note(notes.ALLOCATION)):
            self.allocate(call, each["address"], each["size"])

    def _free(self, found: Iterable[Note]) -> None:
        for note in found:
            if notes.FREE.matches(note):
                self.free(note["address"], note["size"])

    def _launch(self, call: Call, arguments: notes.Arguments | None, inputs: Inputs) -> None:
        if not arguments:
            raise UnreplayableError("the driver did not tell its parameters, as 12.4 and later do")
        if _is_nccl(call.kernel or ""):
            raise UnreplayableError("this NCCL kernel waits for other GPUs, and a replay has one")
        self.launch(call, arguments, inputs)

    def _copy(self, call: Call, copy: notes.Copy) -> None:
        source, target = region_of(copy["source"]), region_of(copy["target"])
        match copy["source"]["on_host"], copy["target"]["on_host"]:
            case True, False:
                if not (inputs := self._inputs_of(call)):
                    raise UnreplayableError("the bytes that it sent were not captured")
                self.upload(target, inputs[0][1])
            case False, True:
                self.download(call, target, source)
            case False, False:
                self.copy(target, source)

    def _inputs_of(self, call: Call) -> Inputs:
        inputs = [(region_of(each), each["data"]) for each in call.notes(shared_notes.INPUT)]
        for held in call.notes(shared_notes.HELD):
            if held["command"] not in self._held_inputs:
                raise UnreplayableError("the recording ended before this command had begun")
            inputs.append((region_of(held), self._held_inputs[held["command"]]))
        return inputs

    @cached_property
    def _held_inputs(self) -> dict[int, Data]:
        """A stream's host function captures these, in a record of its own."""
        inputs = self._trace.notes(shared_notes.INPUT)
        return {each["command"]: each["data"] for each in inputs if "command" in each}

    @abstractmethod
    def add_code(self, code: notes.Code) -> None: ...

    @abstractmethod
    def describe(self, function: notes.Function) -> None: ...

    @abstractmethod
    def add_global(self, about: notes.Global) -> None: ...

    @abstractmethod
    def set_limit(self, limit: int, value: int) -> None: ...

    @abstractmethod
    def allocate(self, call: Call, address: int, size: int) -> None: ...

    @abstractmethod
    def free(self, address: int, size: int) -> None: ...

    @abstractmethod
    def create_physical(self, handle: int, size: int) -> None: ...

    @abstractmethod
    def release_physical(self, handle: int) -> None: ...

    @abstractmethod
    def map(self, address: int, size: int, handle: int, offset: int) -> None: ...

    @abstractmethod
    def upload(self, target: Region, data: Data) -> None: ...

    @abstractmethod
    def download(self, call: Call, host: Region, device: Region) -> None: ...

    @abstractmethod
    def copy(self, target: Region, source: Region) -> None: ...

    @abstractmethod
    def fill(self, target: Region, pattern: bytes) -> None: ...

    @abstractmethod
    def launch(self, call: Call, arguments: notes.Arguments, host_memory: Inputs) -> None:
        """`host_memory` is the pinned and managed memory that the kernel can reach."""

    @abstractmethod
    def allow_for(self, hidden_input: str) -> None:
        """From here on, kernels may have an input that the trace lacks."""

    @abstractmethod
    def outlived_fault(self, call: Call) -> None:
        """This is the call in which the program learnt that a kernel had faulted."""
