"""Contexts, streams and events. A replay runs commands one at a time, so it needs few of them."""

from offtrace.tracer.api.cuda.types import (
    COLLECT_TIMES,
    CONTEXT,
    DEVICE,
    DEVICE_POINTER,
    EVENT,
    STREAM,
    UNLESS_AT_EXIT,
    function,
    tracked,
    with_per_thread_form,
)
from offtrace.tracer.api.vocabulary import (
    ADDRESS,
    CALLBACK,
    I32,
    SIZE,
    STRING,
    U32,
    U64,
    enum,
    found,
    new,
    out,
    released,
)

_POLL = "result == CUDA_ERROR_NOT_READY ? 0 : result"
_LOOK_UP = {"symbol": STRING, "pfn": out(ADDRESS), "cudaVersion": I32, "flags": U64}
_CHECK_ADDRESS = "if (!result) cuda_check_entry_point(t, symbol, pfn);"
_NEW_CONTEXT = {"flags": U32, "dev": DEVICE}
_HOST_FUNCTION = {
    "before": "CudaCommand command = cuda_begin_command(t, STREAM(hStream));",
    "after": "if (!result) cuda_host_memory_will_change(&command);",
}
_BEFORE_CAPTURE = "const bool was_capturing = cuda_before_capture_call(STREAM(hStream));"
_AFTER_CAPTURE = "cuda_after_capture_call(STREAM(hStream), was_capturing);"
_CAPTURE = {
    "prologue": "CUDA_COMMAND;",
    **dict.fromkeys(("before", "idle_before"), _BEFORE_CAPTURE),
    **dict.fromkeys(("after", "idle_after"), _AFTER_CAPTURE),
}
_WAITED = f"if (!result) {{ {COLLECT_TIMES} }}"
_CREATED = "cuda_context_created(t, *pctx, dev);"
_MODE = enum("CUstreamCaptureMode")

_WITH_STREAM = (
    function("cuStreamQuery", {"hStream": STREAM}, failure=_POLL, after=_WAITED),
    function("cuStreamSynchronize", {"hStream": STREAM}, after=COLLECT_TIMES),
    function("cuStreamWaitEvent", {"hStream": STREAM, "hEvent": EVENT, "Flags": U32}),
    function("cuEventRecord", {"hEvent": EVENT, "hStream": STREAM}),
    function("cuEventRecordWithFlags", {"hEvent": EVENT, "hStream": STREAM, "flags": U32}),
    function(
        "cuLaunchHostFunc",
        {"hStream": STREAM, "fn": CALLBACK, "userData": ADDRESS},
        **_HOST_FUNCTION,
    ),
    function(
        "cuStreamAddCallback",
        {"hStream": STREAM, "callback": CALLBACK, "userData": ADDRESS, "flags": U32},
        **_HOST_FUNCTION,
    ),
    *(
        function(
            f"cuStreamWaitValue{bits}{version}",
            {"stream": STREAM, "addr": DEVICE_POINTER, "value": value, "flags": U32},
            before="cuda_wait_for_value(t, STREAM(stream));",
        )
        for bits, value in ((32, U32), (64, U64))
        for version in ("", "_v2")
    ),
    function("cuStreamBeginCapture", {"hStream": STREAM}, **_CAPTURE),
    function("cuStreamBeginCapture_v2", {"hStream": STREAM, "mode": _MODE}, **_CAPTURE),
    function(
        "cuStreamBeginCaptureToGraph",
        {"hStream": STREAM, "hGraph": ADDRESS, "dependencies": ADDRESS, "dependencyData": ADDRESS}
        | {"numDependencies": SIZE, "mode": _MODE},
        **_CAPTURE,
    ),
    function("cuStreamEndCapture", {"hStream": STREAM, "phGraph": out(ADDRESS)}, **_CAPTURE),
)

# These may end a context, and its memory with it.
ENDINGS = (
    *(
        tracked(
            f"cuDevicePrimaryCtx{verb}{version}",
            {"dev": DEVICE},
            f"cuda_primary_context_left(t, dev, {int(verb == 'Reset')});",
            before=COLLECT_TIMES,
            failure=UNLESS_AT_EXIT,
        )
        for verb in ("Release", "Reset")
        for version in ("", "_v2")
    ),
    tracked(
        "cuCtxDestroy_v2",
        {"ctx": released(CONTEXT)},
        "cuda_context_destroyed(t, ctx);",
        before=COLLECT_TIMES,
    ),
)

FUNCTIONS = (
    function(
        "cuGetProcAddress", _LOOK_UP, role="query", amend=_CHECK_ADDRESS, idle_after=_CHECK_ADDRESS
    ),
    function(
        "cuGetProcAddress_v2",
        _LOOK_UP | {"symbolStatus": ADDRESS},
        role="query",
        amend=_CHECK_ADDRESS,
        idle_after=_CHECK_ADDRESS,
    ),
    tracked("cuCtxCreate_v2", {"pctx": out(new(CONTEXT)), **_NEW_CONTEXT}, _CREATED),
    tracked(
        "cuCtxCreate_v3",
        {"pctx": out(new(CONTEXT)), "paramsArray": ADDRESS, "numParams": I32, **_NEW_CONTEXT},
        _CREATED,
    ),
    tracked(
        "cuCtxCreate_v4",
        {"pctx": out(new(CONTEXT)), "ctxCreateParams": ADDRESS, **_NEW_CONTEXT},
        _CREATED,
    ),
    function("cuDevicePrimaryCtxRetain", {"pctx": out(found(CONTEXT)), "dev": DEVICE}),
    *ENDINGS,
    tracked("cuCtxSetLimit", {"limit": enum("CUlimit"), "value": SIZE}, "cuda_limit_set(limit);"),
    function("cuCtxSynchronize", {}, before="cuda_put_doubt(t);", after=COLLECT_TIMES),
    function("cuCtxSynchronize_v2", {"ctx": CONTEXT}, after=COLLECT_TIMES),
    function("cuStreamCreate", {"phStream": out(new(STREAM)), "Flags": U32}),
    function(
        "cuStreamCreateWithPriority", {"phStream": out(new(STREAM)), "flags": U32, "priority": I32}
    ),
    function("cuStreamDestroy_v2", {"hStream": released(STREAM)}),
    function("cuEventCreate", {"phEvent": out(new(EVENT)), "Flags": U32}),
    function("cuEventDestroy_v2", {"hEvent": released(EVENT)}),
    function("cuEventQuery", {"hEvent": EVENT}, failure=_POLL, after=_WAITED),
    function("cuEventSynchronize", {"hEvent": EVENT}, after=COLLECT_TIMES),
    *(form for plain in _WITH_STREAM for form in with_per_thread_form(plain)),
)
