"""What recordings that begin in mid-run add to the table. See agent/omp/existing.h."""

from dataclasses import replace

from offtrace.tracer.api.vocabulary import Function

_LISTS = "(Lists){ArgNum, ArgsBase, Args, ArgSizes, ArgTypes}"
_MAKE_NO_WORK = ("__tgt_rtl_", "__tgt_init_", "__tgt_register_requires", "__tgt_push_mapper_")


def _tracking(function: Function) -> tuple[str, str]:
    """State to keep before and after the call, recorded or not. {t} is its thread, or NULL."""
    name = function.name
    if name == "__tgt_register_lib":
        return "track_library({t}, Desc);", ""
    if name == "__tgt_unregister_lib":
        return "forget_images({t}, Desc); untrack_library(Desc);", ""
    if "_target_free" in name:
        return "begin_work(); untrack_allocation(DevicePtr); forget_shared(DevicePtr);", ""
    if "_target_alloc" not in name:
        return "begin_work();", ""
    made = f".make = synthetic_{name}, .free = synthetic_{name.replace('alloc', 'free')}"
    is_shared = name.endswith(("_host", "_shared"))
    return "begin_work();", (
        "if (result && !is_host(DeviceNum)) { track_allocation({t},"
        f" (Raw){{.start = result, .size = Size, .device = DeviceNum, {made}}}); }}"
        + " if (result) { remember_shared(result, Size); }"
        * is_shared
    )


def _preparation(function: Function) -> str:
    params = function.params
    if "KernelArgs" in params:
        return "require_kernel_arguments(t, KernelArgs);"
    if function.role == "launch" and "ArgsBase" in params:
        return f"require_arguments(t, {_LISTS});"
    if "DeviceOffset" in params:
        return "require_association(t, DevicePtr, DeviceOffset + Size, DeviceNum);"
    if "Dst" in params:
        return "require_address(t, Dst, DstDevice); require_address(t, Src, SrcDevice);"
    if "DevicePtr" in params or "ByteVal" in params:
        return f"require_address(t, {next(iter(params))}, DeviceNum);"
    return "" if "Desc" in params else "describe_devices(t);"


def with_mid_run(function: Function) -> Function:
    name = function.name
    if name == "omp_get_mapped_ptr":
        return replace(function, prepare="describe_devices(t);")
    if name == "__tgt_target_nowait_query":  # only work that was not recorded is left to ask about
        return replace(function, after="if (by_program(t) && !*(void **)AsyncHandle) saw_work();")
    if function.role in ("query", "layer") or name.startswith(_MAKE_NO_WORK):
        return function

    def rule(code: str, *, recorded: bool) -> str:
        code = code.replace("{t}", "t" if recorded else "NULL")
        return f"if (!is_synthetic(t)) {{ {code} }}" if recorded else code

    before, after = _tracking(function)
    ends = "begin_work" in before
    exposures = f"track_exposures(DeviceId, {_LISTS});" * ("_data_begin" in name)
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
