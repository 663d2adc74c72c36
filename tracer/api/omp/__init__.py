"""OpenMP offload, as LLVM's libomptarget offers it. Its capture rules are in agent/omp."""

from dataclasses import replace

from offtrace.tracer.api import effects as does
from offtrace.tracer.api.omp import directives, routines
from offtrace.tracer.api.omp.constants import CONSTANTS
from offtrace.tracer.api.omp.mid_run import with_mid_run
from offtrace.tracer.api.omp.versions import SUCCESSORS
from offtrace.tracer.api.vocabulary import Api, Function


def _with_tally(function: Function) -> Function:
    return replace(function, after=f"{function.after}\nnote_tally(t);")


def _with_outside_writes(function: Function) -> Function:
    """See agent/omp/outside_writes.c."""
    lists = mappers = "NULL"
    match function.does:
        case [does.Directive(kind)] if kind != "launch":
            lists = "&(Lists){ArgNum, ArgsBase, Args, ArgSizes, ArgTypes}"
            mappers = "ArgMappers" if "ArgMappers" in function.params else mappers
        case [does.Directive() | does.Copy() | does.Fill()]:
            pass
        case [does.Expose() | does.Disassociate()]:
            return replace(function, after=f"{function.after}\ncopy_exposed(t, false);")
        case _:
            return function
    return replace(
        function,
        expand=f"const bool is_at_work = capture_outside_writes(t, {lists}, {mappers});",
        after=f"{function.after}\ncopy_exposed(t, is_at_work);",
    )


def _undeferred(function: Function) -> Function:
    """Intel's `nowait` calls work later, outside any call. So the blocking form runs instead."""
    if not function.params.keys() >= directives.DEPENDENCES.keys():
        return function
    name = function.name.replace("_nowait", "")
    passed = ", ".join(each for each in function.params if each not in directives.DEPENDENCES)
    passed = passed.replace("KernelArgs", "without_nowait(KernelArgs, &(struct kernel_args){0})")
    call = f"((__typeof__(real_{name}))entry_of(FUNCTION_{name}))({passed})"
    ending = f"{{ {call}; return; }}" if function.result.kind == "void" else f"return {call};"
    condition = f"waits_in_place({', '.join(directives.DEPENDENCES)})"
    return replace(function, prologue=f"{function.prologue} if ({condition}) {ending}")


_FUNCTIONS = (*map(_undeferred, directives.FUNCTIONS), *routines.FUNCTIONS)

OMP = Api(
    name="omp",
    title="OpenMP offload",
    replays_on="on an OpenMP device of the recorded kind, with the same version of libomptarget",
    libraries=(("__tgt_register_lib", "__tgt_target_data_begin", "omp_target_alloc"),),
    functions=tuple(
        with_mid_run(_with_tally(_with_outside_writes(function))) for function in _FUNCTIONS
    ),
    constants=CONSTANTS,
    objects={},
    successors=SUCCESSORS,
)
