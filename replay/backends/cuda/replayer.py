"""Re-issues CUDA's calls in the order in which they were made.

A stream or an event can only wait for work that was issued earlier, so that order is one that the
program allows. Notes say what each call did, whichever of its many forms it had.
"""

from offtrace.replay.backends.cuda.driver import STATUS, DriverError, status_name
from offtrace.replay.backends.cuda.launches import launch
from offtrace.replay.backends.cuda.state import State
from offtrace.replay.backends.cuda.transfers import Transfers
from offtrace.replay.engine import kinds
from offtrace.replay.engine.run import Run, Stop, UnreplayableError
from offtrace.tracer.api import notes as shared_notes
from offtrace.tracer.api.cuda import CUDA, notes
from offtrace.tracer.api.cuda.plain import NOT_MODELLED
from offtrace.tracer.trace.call import ENTERS, RETURNS, Annotation, Call

_LAUNCHES = frozenset(function.name for function in CUDA.functions if function.role == "launch")
_WAITS = frozenset(("cuCtxSynchronize", "cuCtxSynchronize_v2", "cuStreamSynchronize"))
# A kernel has faulted, and the context is of no more use.
FAULTS = frozenset(
    STATUS[f"CUDA_ERROR_{name}"]
    for name in (
        "ILLEGAL_ADDRESS", "LAUNCH_TIMEOUT", "ASSERT", "HARDWARE_STACK_ERROR",
        "ILLEGAL_INSTRUCTION", "MISALIGNED_ADDRESS", "INVALID_ADDRESS_SPACE", "INVALID_PC",
        "LAUNCH_FAILED",
    )
)  # fmt: skip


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


class Replayer:
    """It needs no driver if all the work was done for another runtime, such as OpenMP's."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._state: tuple[State, Transfers] | None = None
        self._unfinished: Call | None = None
        self._has_faulted = False
        if any(True for _ in run.trace.notes(notes.ALLOCATION, notes.ARGUMENTS, notes.GLOBAL)):
            s = State(run)
            self._state = s, Transfers(s)

    def step(self, step: int, call: Call) -> None:
        if call.inner or not self._state:
            return
        try:
            if step & ENTERS:
                self._enter(*self._state, call)
            if step & RETURNS and not call.status:
                self._return(self._state[0], call)
        except DriverError as error:
            self._failed(call, error)

    def _enter(self, s: State, transfers: Transfers, call: Call) -> None:
        for code in call.notes(notes.CODE):
            s.kernels.images[code["module"]] = code["data"]
        for function in call.notes(notes.FUNCTION):
            s.kernels.describe(function)
        if call.status in FAULTS and not self._has_faulted:
            self._has_faulted = True
            lost = FaultNotRepeated(function=call.function, status=status_name(call.status))
            self._run.findings.skip(call.id, lost)
        if call.status:
            return
        if call.function in NOT_MODELLED:
            raise UnreplayableError("offtrace records this function, but cannot repeat its effect")
        if missing := call.note(shared_notes.MISSING):
            raise UnreplayableError(missing["text"])
        if uncertain := call.note(notes.UNCERTAIN):
            self._run.conditions.allow_for(uncertain["text"])
        if call.function in _LAUNCHES:
            for each in call.notes(notes.ALLOCATION):
                s.memory.allocate(each["address"], each["size"])
            self._unfinished = call
            launch(s, transfers, call)
        elif copy := call.note(notes.COPY):
            transfers.copy(call, copy)
        elif fill := call.note(notes.FILL):
            transfers.fill(fill)
        elif free := call.note(notes.FREE):
            s.memory.free(free["address"], free["size"])
        elif call.function == "cuMemRelease":
            s.memory.release_physical(call.args["handle"])
        elif call.function == "cuCtxSetLimit":
            s.driver.cuCtxSetLimit(call.args["limit"], call.args["value"])

    def _return(self, s: State, call: Call) -> None:
        """Only now has the program an address, which another thread may have freed just before."""
        if call.function in _WAITS or call.note(shared_notes.OUTPUT):
            self._unfinished = None
        elif call.function == "cuMemCreate":
            s.memory.create_physical(call.args["handle"], call.args["size"])
        elif call.function == "cuMemMap":
            args = call.args
            s.memory.map(args["ptr"], args["size"], args["handle"], args["offset"])
        elif about := call.note(notes.GLOBAL):
            live = s.kernels.global_address(about)
            s.memory.add_global(about, live)
        elif call.function not in _LAUNCHES and (each := call.note(notes.ALLOCATION)):
            s.memory.allocate(each["address"], each["size"])

    def _failed(self, call: Call, error: DriverError) -> None:
        findings, status = self._run.findings, status_name(error.status)
        if error.status not in FAULTS:
            raise UnreplayableError(f"{error} in the replay")
        is_recorded = self._program_faulted(call)
        is_blamed = is_recorded or self._run.conditions.changed_set_up
        remark = (
            ", as a kernel did in the recording"
            if is_recorded
            else "; the program saw no fault, so the kernel may use memory that the trace lacks"
        )
        fault = KernelFault(launch=call.launch, kernel=call.kernel, status=status, remark=remark)
        (findings.mismatch if is_blamed else findings.skip)(call.id, fault)
        raise Stop

    def _program_faulted(self, since: Call) -> bool:
        later = (call for call in self._run.trace.calls(since.id) if call.process == since.process)
        return any(call.status in FAULTS for call in later)

    def annotation(self, annotation: Annotation) -> None:
        for note in annotation.notes:
            if self._state and shared_notes.OUTPUT.matches(note):
                self._state[1].arrived(note)

    def finish(self) -> None:
        pass

    def outstanding(self) -> Call | None:
        return self._unfinished
