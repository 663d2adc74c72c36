"""CUDA's driver API, which its runtime and libraries call too. The rules are in agent/cuda."""

from dataclasses import replace

from offtrace.tracer.api.cuda import code, launches, memory, plain, streams
from offtrace.tracer.api.cuda.constants import CONSTANTS
from offtrace.tracer.api.effects import Described
from offtrace.tracer.api.vocabulary import Api, Function

_HAVE_EFFECTS = {
    function.name
    for function in (*memory.FUNCTIONS, *code.FUNCTIONS, *launches.FUNCTIONS, *streams.ENDINGS)
}


def _with_effects(function: Function) -> Function:
    return replace(function, does=[Described("launch" if function.role == "launch" else "memory")])


CUDA = Api(
    name="cuda",
    title="CUDA",
    replays_on="on an NVIDIA GPU that can run the recorded code",
    libraries=(("cuGetExportTable", "cuInit", "cuLaunchKernel"),),
    functions=tuple(
        _with_effects(function) if function.name in _HAVE_EFFECTS else function
        for subject in (streams, memory, code, launches, plain)
        for function in subject.FUNCTIONS
    ),
    constants=CONSTANTS,
    exports="^cu[A-Z]",
    # Shutting down, no device, not found, not ready; peer access or host memory is set up already.
    probe_statuses=(4, 100, 500, 600, 704, 712),
    objects=dict.fromkeys(
        ("context", "stream", "event", "module", "kernel", "graph", "physical"), ""
    ),
)
