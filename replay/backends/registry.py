"""The backend of each API."""

from offtrace.replay.backends.cuda.backend import CudaBackend
from offtrace.replay.backends.omp.backend import OmpBackend
from offtrace.replay.backends.opencl.backend import OpenclBackend
from offtrace.replay.backends.protocols import Backend
from offtrace.tracer.api.registry import APIS
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.records import INNER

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
    """The APIs whose drivers a replay needs.

    That leaves out one that only another runtime called, as OpenMP's calls CUDA, and one that was
    only queried while another did the work, as when MPI's start-up lists the OpenCL devices.
    """
    table, numbers = trace.table, set(trace.index.functions)
    works = any(table.functions[number].role in ("", "launch") for number in numbers)
    is_one_of_many = process is not None and len(trace.index.processes) > 1
    if is_one_of_many or len({table.apis[number] for number in numbers}) > 1:
        numbers = set()
        for calls in trace.columns():
            own = (calls.flags & INNER == 0) & (process is None or calls.process == process)
            numbers.update(calls.function[own].tolist())
    passive = ("layer", "query") if works else ("layer",)
    functions = (table.functions[number] for number in numbers)
    return sorted({_api_of(f.name) for f in functions if f.role not in passive})


def _api_of(function: str) -> str:
    if function not in API_OF:
        raise OfftraceError(f"the trace calls {function}, which is new here; upgrade offtrace")
    return API_OF[function]
