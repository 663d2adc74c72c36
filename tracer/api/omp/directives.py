"""The calls that compilers emit. Parameters have the names of LLVM's omptarget.h."""

from collections.abc import Iterator

from offtrace.tracer.api.effects import Directive, DirectiveKind, Register
from offtrace.tracer.api.omp.versions import REPLAY, REPLAY_23
from offtrace.tracer.api.vocabulary import (
    ADDRESS,
    CALLBACK,
    I32,
    I64,
    SIZE,
    STRING,
    U32,
    U64,
    VOID,
    Function,
    Type,
    array,
    data,
    enum,
    flags,
    out,
    pointer,
    struct,
)

REQUIRES = "__tgt_register_requires"
MAP_TYPE = flags("omp_map_type")
LAUNCH_STATUS = enum("omp_launch_status", I32)
BOOL = Type("number", size=1)
DIM3 = struct("dim3", x=U32, y=U32, z=U32)
LOC = pointer(
    struct("ident", reserved_1=I32, flags=I32, reserved_2=I32, reserved_3=I32, psource=STRING)
)

_IN_KERNEL_ARGS = "KernelArgs->NumArgs"
KERNEL_ARGS = struct(
    "kernel_args",
    Version=U32,
    NumArgs=U32,
    ArgBasePtrs=array(ADDRESS, _IN_KERNEL_ARGS),
    ArgPtrs=array(ADDRESS, _IN_KERNEL_ARGS),
    ArgSizes=array(I64, _IN_KERNEL_ARGS),
    ArgTypes=array(MAP_TYPE, _IN_KERNEL_ARGS),
    ArgNames=array(STRING, _IN_KERNEL_ARGS),
    ArgMappers=array(CALLBACK, _IN_KERNEL_ARGS),
    Tripcount=U64,
    Flags=flags("omp_kernel_flags"),
    NumTeams=DIM3,
    ThreadLimit=DIM3,
    DynCGroupMem=U32,
)
LAUNCH_PARAMS = struct("launch_params", Size=SIZE, Data=data("args->Size"), Ptrs=ADDRESS)

_MAPS = {
    "ArgNum": I32,
    "ArgsBase": array(ADDRESS, "ArgNum"),
    "Args": array(ADDRESS, "ArgNum"),
    "ArgSizes": array(I64, "ArgNum"),
    "ArgTypes": array(MAP_TYPE, "ArgNum"),
}
_NAMES = {"ArgNames": array(STRING, "ArgNum"), "ArgMappers": array(CALLBACK, "ArgNum")}
_TEAMS = {"NumTeams": I32, "ThreadLimit": I32}
DEPENDENCES = {"DepNum": I32, "DepList": ADDRESS, "NoAliasDepNum": I32, "NoAliasDepList": ADDRESS}
_KERNEL = {
    "Loc": LOC,
    "DeviceId": I64,
    **_TEAMS,
    "HostPtr": ADDRESS,
    "KernelArgs": pointer(KERNEL_ARGS),
}
_INTEROP = {"DeviceId": I32, "Ndeps": I32, "DepList": ADDRESS, "HaveNowait": I32}
_KEEP_INFO_LEVEL = "keep_info_level(NewInfoLevel);"
_CONTEXT = {"Ctx": ADDRESS, "Deps": ADDRESS}

_C_KINDS = {"begin": "DATA_BEGIN", "end": "DATA_END", "update": "DATA_UPDATE", "launch": "LAUNCH"}
_FINISH = "end_construct(t, &construct, status);"


def _launch(name: str, params: dict[str, Type], before: str, *, nowait: bool = False) -> Function:
    label = f"kernel_label(t, {'HostPtr' if 'HostPtr' in params else 'func'})"
    does = [Directive("launch", nowait)]
    return Function(
        name, LAUNCH_STATUS, params, "result", "launch", label, before, _FINISH, does=does
    )


def _forms(stem: str, kind: DirectiveKind, extra: dict[str, Type]) -> Iterator[Function]:
    """A call that takes a list of maps: with and without `nowait`, with and without mappers."""
    key = {"HostPtr": ADDRESS} if kind == "launch" else {}
    for nowait in ("", "_nowait"):
        for mapper in ("", "_mapper"):
            name = f"{stem}{nowait}{mapper}"
            params = {"Loc": LOC} if mapper else {}
            params |= {"DeviceId": I64, **key, **_MAPS, **(_NAMES if mapper else {}), **extra}
            params |= DEPENDENCES if nowait else {}
            before = (
                f"Construct construct = {{.kind = {_C_KINDS[kind]},"
                f" .nowait = {int(bool(nowait))}}};"
                " begin_construct(t, &construct, DeviceId,"
                " (Lists){ArgNum, ArgsBase, Args, ArgSizes, ArgTypes},"
                f" {'&ArgMappers' if mapper else 'NULL'});"
            )
            if key:
                yield _launch(name, params, before, nowait=bool(nowait))
            else:
                does = [Directive(kind, bool(nowait))]
                yield Function(name, VOID, params, before=before, after=_FINISH, does=does)


def _without_maps(device: str, parameters: str) -> str:
    return (
        f"Construct construct = {{.kind = LAUNCH, .parameters = {parameters}}};"
        f" begin_construct(t, &construct, {device}, (Lists){{0}}, NULL);"
    )


def _query(name: str, result: Type = VOID, /, **params: Type) -> Function:
    return Function(name, result, params, role="query")


def _interop(name: str, result: Type = VOID, /, **params: Type) -> Function:
    """While it waits for dependences it runs the program's tasks, whose calls must replay."""
    return Function(name, result, params, role="layer")


_BEGIN_KERNEL = (
    "Construct construct = {.kind = LAUNCH}; begin_kernel(t, &construct, DeviceId, &KernelArgs);"
    " note_variables(t, &construct, HostPtr, KernelArgs);"
)
_REPLAYED = {
    "Loc": LOC,
    "DeviceId": I64,
    "HostPtr": ADDRESS,
    "DeviceMemory": data("DeviceMemorySize"),
}
_PARAMETERS = {
    "TgtArgs": array(ADDRESS, "NumArgs"),
    "TgtOffsets": array(I64, "NumArgs"),
    "NumArgs": I32,
}
_BEGIN_REPLAY = _without_maps("DeviceId", "range_of(TgtArgs, NumArgs * sizeof *TgtArgs)")

# fmt: off
FUNCTIONS = [
    Function("__tgt_register_lib", VOID, {"Desc": ADDRESS}, before="capture_images(t, Desc);",
             does=[Register("Desc")]),
    Function("__tgt_unregister_lib", VOID, {"Desc": ADDRESS}, before="distrust_blocks();",
             does=[Register("Desc", adds=False)]),
    Function(REQUIRES, VOID, {"Flags": flags("omp_requires")},
             before="note_requirements(t, Flags);"),
    Function("__tgt_rtl_init", VOID, {}),
    Function("__tgt_rtl_deinit", VOID, {}, before="distrust_blocks();"),
    Function("__tgt_init_all_rtls", VOID, {}),

    *_forms("__tgt_target_data_begin", "begin", {}),
    *_forms("__tgt_target_data_end", "end", {}),
    *_forms("__tgt_target_data_update", "update", {}),
    *_forms("__tgt_target", "launch", {}),
    *_forms("__tgt_target_teams", "launch", _TEAMS),
    _launch("__tgt_target_kernel", _KERNEL, _BEGIN_KERNEL),
    _launch("__tgt_target_kernel_nowait", _KERNEL | DEPENDENCES, _BEGIN_KERNEL, nowait=True),
    _launch(REPLAY,
            {**_REPLAYED, "DeviceMemorySize": I64, **_PARAMETERS, **_TEAMS, "LoopTripCount": U64},
            _BEGIN_REPLAY),
    _launch(REPLAY_23,
            {**_REPLAYED, "ReuseDeviceAlloc": ADDRESS, "DeviceMemorySize": I64, "Globals": ADDRESS,
             "NumGlobals": I32, **_PARAMETERS, **_TEAMS, "SharedMemorySize": U32,
             "LoopTripCount": U64, "ReplayOutcome": ADDRESS},
            _BEGIN_REPLAY),
    _launch("llvmLaunchKernel",
            {"func": ADDRESS, "gridDim": DIM3, "blockDim": DIM3, "args": pointer(LAUNCH_PARAMS),
             "sharedMem": SIZE, "stream": ADDRESS},
            _without_maps("0", "packed_parameters(t, args)")),

    Function("__tgt_push_mapper_component", VOID,
             {"RtMapperHandle": ADDRESS, "Base": ADDRESS, "Begin": ADDRESS, "Size": I64,
              "Type": MAP_TYPE, "Name": STRING},
             before="add_component(t, Base, Begin, Size, Type, Name);"),
    _query("__tgt_mapper_num_components", I64, RtMapperHandle=ADDRESS),
    _query("__kmpc_push_target_tripcount", DeviceId=I64, LoopTripcount=U64),
    _query("__kmpc_push_target_tripcount_mapper", Loc=LOC, DeviceId=I64, LoopTripcount=U64),
    _query("__tgt_target_nowait_query", AsyncHandle=ADDRESS),
    _query("__tgt_target_sync", loc_ref=LOC, gtid=I32, current_task=ADDRESS, event=ADDRESS),
    _query("__tgt_activate_record_replay", I32, DeviceId=I64, MemorySize=U64, VAddr=ADDRESS,
           IsRecord=BOOL, SaveOutput=BOOL, ReqPtrArgOffset=out(U64)),
    _query("__tgt_activate_record_replay_23", I32, DeviceId=I64, MemorySize=U64, VAddr=ADDRESS,
           IsRecord=BOOL, SaveOutput=BOOL, EmitReport=BOOL, OutputDirPath=STRING),
    _query("__tgt_register_rpc_callback", Callback=CALLBACK),
    Function("__tgt_set_info_flag", VOID, {"NewInfoLevel": U32}, role="query",
             before=_KEEP_INFO_LEVEL, idle_before=_KEEP_INFO_LEVEL),
    _query("__tgt_print_device_info", I32, DeviceId=I64),
    _query("__llvmPushCallConfiguration", U32, grid_size=DIM3, block_size=DIM3,
           shared_memory=SIZE, stream=ADDRESS),
    _query("__llvmPopCallConfiguration", U32, grid_size=out(DIM3), block_size=out(DIM3),
           shared_memory=out(SIZE), stream=out(ADDRESS)),

    # Older runtimes take 64 bits for the type and the count, so the whole registers are passed on.
    _interop("__tgt_interop_init", LocRef=LOC, Gtid=I32, InteropPtr=out(ADDRESS), InteropType=I64,
             **{**_INTEROP, "Ndeps": I64}),
    _interop("__tgt_interop_use", LocRef=LOC, Gtid=I32, InteropPtr=pointer(ADDRESS), **_INTEROP),
    _interop("__tgt_interop_destroy", LocRef=LOC, Gtid=I32, InteropPtr=pointer(ADDRESS),
             **_INTEROP),
    _interop("__tgt_interop_get", ADDRESS, LocRef=LOC, InteropType=I32, DeviceNum=I64,
             NumPrefers=I32, Prefers=ADDRESS, **_CONTEXT),
    # Intel's, which no header declares, so all the registers are passed on. They are hooked so that
    # what they ask of OpenCL counts as the runtime's.
    *(_query(f"__tgt_{name}", ADDRESS, **{f"Word{n}": ADDRESS for n in range(6)})
      for name in ("create_interop", "interop_use_async", "release_interop")),
    _interop("__tgt_interop_use60", I32, LocRef=LOC, Interop=ADDRESS, **_CONTEXT),
    _interop("__tgt_interop_release", I32, LocRef=LOC, Interop=ADDRESS, **_CONTEXT),
]
# fmt: on
