"""Contexts, streams and events. A replay runs commands one at a time, so it needs few of them."""

from offtrace.tracer.api.cuda.types import (
    CONTEXT,
    DEVICE,
    DEVICE_POINTER,
    EVENT,
    STREAM,
    function,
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
_CAPTURE = {"before": "cuda_may_capture = true;", "idle_before": "cuda_may_capture = true;"}
_MODE = enum("CUstreamCaptureMode")

_WITH_STREAM = (
    function("cuStreamQuery", {"hStream": STREAM}, failure=_POLL),
    function("cuStreamSynchronize", {"hStream": STREAM}),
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
    function("cuStreamEndCapture", {"hStream": STREAM, "phGraph": out(ADDRESS)}),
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
    function("cuCtxCreate_v2", {"pctx": out(new(CONTEXT)), **_NEW_CONTEXT}),
    function(
        "cuCtxCreate_v3",
        {"pctx": out(new(CONTEXT)), "paramsArray": ADDRESS, "numParams": I32, **_NEW_CONTEXT},
    ),
    function(
        "cuCtxCreate_v4", {"pctx": out(new(CONTEXT)), "ctxCreateParams": ADDRESS, **_NEW_CONTEXT}
    ),
    function("cuDevicePrimaryCtxRetain", {"pctx": out(found(CONTEXT)), "dev": DEVICE}),
    function("cuCtxDestroy_v2", {"ctx": released(CONTEXT)}),
    function("cuCtxSetLimit", {"limit": enum("CUlimit"), "value": SIZE}),
    function("cuCtxSynchronize", {}),
    function("cuCtxSynchronize_v2", {"ctx": CONTEXT}),
    function("cuStreamCreate", {"phStream": out(new(STREAM)), "Flags": U32}),
    function(
        "cuStreamCreateWithPriority", {"phStream": out(new(STREAM)), "flags": U32, "priority": I32}
    ),
    function("cuStreamDestroy_v2", {"hStream": released(STREAM)}),
    function("cuEventCreate", {"phEvent": out(new(EVENT)), "Flags": U32}),
    function("cuEventDestroy_v2", {"hEvent": released(EVENT)}),
    function("cuEventQuery", {"hEvent": EVENT}, failure=_POLL),
    function("cuEventSynchronize", {"hEvent": EVENT}),
    *(form for plain in _WITH_STREAM for form in with_per_thread_form(plain)),
)
