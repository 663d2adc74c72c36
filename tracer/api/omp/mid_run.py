"""What recordings that begin in mid-run add to the table. See agent/omp/snapshots.h."""

from dataclasses import replace

from offtrace.tracer.api import effects as does
from offtrace.tracer.api.vocabulary import Function

_LISTS = "(Lists){ArgNum, ArgsBase, Args, ArgSizes, ArgTypes}"


def _tracking(function: Function) -> tuple[str, str]:
    """State to keep before and after the call, recorded or not. {t} is its thread, or NULL."""
    match function.does:
        case [does.Register(adds=True)]:
            return "track_library({t}, Desc);", ""
        case [does.Register()]:
            return "forget_images({t}, Desc); untrack_library(Desc);", ""
        case [does.Free()]:
            return "begin_work(); untrack_allocation(DevicePtr); forget_shared(DevicePtr);", ""
        case [does.Allocate(shared=shared, freed_by=free)]:
            unaligned = "omp_target_alloc" + "_shared" * shared
            make = unaligned if "Align" in function.params else function.name
            made = f".make = synthetic_{make}, .free = synthetic_{free}"
            return "begin_work();", (
                "if (result && !is_host(DeviceNum)) { track_allocation({t},"
                f" (Raw){{.start = result, .size = Size, .device = DeviceNum, {made}}}); }}"
                + " if (result) { remember_shared(result, Size); }"
                * shared
            )
    return "begin_work();", ""


def _preparation(function: Function) -> str:
    maps = f"DeviceId, {_LISTS}, {'ArgMappers' if 'ArgMappers' in function.params else 'NULL'}"
    match function.does:
        case [does.Register()]:
            return ""
        case [does.Directive("launch")] if "KernelArgs" in function.params:
            return "require_kernel_arguments(t, DeviceId, KernelArgs);"
        case [does.Directive("launch")] if "ArgsBase" in function.params:
            return f"require_arguments(t, {maps});"
        case [does.Directive("launch")]:
            return "describe_devices(t);"
        case [does.Directive()]:
            return f"save_items(t, {maps}, false);"
        case [does.Associate()]:
            return "require_association(t, DevicePtr, DeviceOffset + Size, DeviceNum);"
        case [does.Copy()]:
            return (
                "require_address(t, Dst, DstDevice); require_address(t, Src, SrcDevice);"
                " save_source(t, Src, SrcDevice);"
            )
        case [does.Free(address) | does.Fill(does.Pointer(address))]:
            return f"require_address(t, {address}, DeviceNum);"
    return "describe_lazily(t);"


def with_mid_run(function: Function) -> Function:
    if "AsyncHandle" in function.params:  # only work that was not recorded is left to ask about
        return replace(function, after="if (by_program(t) && !*(void **)AsyncHandle) saw_work();")
    if not function.does:
        return function
    if function.role == "query":
        return replace(function, prepare=_preparation(function))

    def rule(code: str, *, recorded: bool) -> str:
        code = code.replace("{t}", "t" if recorded else "NULL")
        return f"if (!is_synthetic(t)) {{ {code} }}" if recorded else code

    before, after = _tracking(function)
    ends = "begin_work" in before
    begins = any(isinstance(e, does.Directive) and e.kind == "begin" for e in function.does)
    exposures = f"track_exposures(DeviceId, {_LISTS});" * begins
    key = "HostPtr" if "HostPtr" in function.params else "func"
    is_launch = function.role == "launch"
    return replace(
        function,
        before=f"{rule(before, recorded=True)}\n{function.before}",
        after=f"{function.after}\n{rule(after + 'end_work(true);' * ends, recorded=True)}",
        idle_before=rule(before, recorded=False),
        idle_after=rule(after + exposures + "end_work(false);" * ends, recorded=False),
        prepare=_preparation(function),
        kernel_name=f"idle_kernel_name({key})" * is_launch,
        conclude="check_devices(t);" * is_launch,
    )
