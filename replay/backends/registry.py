"""The backend of each API."""

from offtrace.replay.backends.cuda.backend import CudaBackend
from offtrace.replay.backends.omp.backend import OmpBackend
from offtrace.replay.backends.opencl.backend import OpenclBackend
from offtrace.replay.backends.protocols import Backend
from offtrace.tracer.api.registry import APIS
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

BACKENDS: dict[str, Backend] = {
    "opencl": OpenclBackend(),
    "omp": OmpBackend(),
    "cuda": CudaBackend(),
}

# A library above an API, such as clFFT, has no backend: the calls that it made are replayed.
API_OF = {f.name: api.name for api in APIS for f in api.functions if f.role != "layer"}


def backend_of(call: Call) -> Backend:
    return BACKENDS[_api_of(call.function)]


def apis_called(trace: Trace, process: int | None = None) -> list[str]:
    """Leaves out an API that was only queried while another did the work, so that its driver is
    not needed. MPI's start-up, for one, lists the OpenCL devices."""
    functions = [trace.table.functions[number] for number in sorted(trace.index.functions)]
    passive = ("layer", "query") if any(f.role in ("", "launch") for f in functions) else ("layer",)
    if process is not None and len(trace.index.processes) > 1:
        numbers = {f for c in trace.columns() for f in set(c.function[c.process == process])}
        functions = [trace.table.functions[number] for number in sorted(numbers)]
    return sorted({_api_of(f.name) for f in functions if f.role not in passive})


def _api_of(function: str) -> str:
    if function not in API_OF:
        raise OfftraceError(f"the trace calls {function}, which is new here; upgrade offtrace")
    return API_OF[function]
