"""OpenMP offload, as LLVM's libomptarget offers it. Its capture rules are in agent/omp."""

from dataclasses import replace

from offtrace.tracer.api.omp import directives, routines
from offtrace.tracer.api.omp.constants import CONSTANTS
from offtrace.tracer.api.omp.mid_run import with_mid_run
from offtrace.tracer.api.vocabulary import Api, Function


def _with_tally(function: Function) -> Function:
    return replace(function, after=f"{function.after}\nnote_tally(t);")


_FUNCTIONS = (*directives.FUNCTIONS, *routines.FUNCTIONS)

OMP = Api(
    name="omp",
    title="OpenMP offload",
    replays_on="on an OpenMP device of the recorded kind, with the same version of libomptarget",
    libraries=(("__tgt_register_lib", "__tgt_target_data_begin", "omp_target_alloc"),),
    functions=tuple(with_mid_run(_with_tally(function)) for function in _FUNCTIONS),
    constants=CONSTANTS,
    objects={},
)
