"""Allocations, copies and fills. Their rules describe each kind by one note, whatever the call."""

from offtrace.tracer.api.cuda.types import (
    COLLECT_TIMES,
    CONTEXT,
    DEVICE_POINTER,
    PHYSICAL,
    STREAM,
    command,
    function,
    tracked,
    with_per_thread_form,
)
from offtrace.tracer.api.vocabulary import (
    ADDRESS,
    SIZE,
    U32,
    U64,
    Function,
    Type,
    array,
    enum,
    found,
    new,
    out,
    pointer,
    struct,
)

_U8, _U16 = Type("number", size=1), Type("number", size=2)
_NEW = {"dptr": out(DEVICE_POINTER), "bytesize": SIZE}
_PINNED = {"pp": out(ADDRESS), "bytesize": SIZE}
_MEMORY_TYPE = enum("CUmemorytype")


def _side(side: str, *, dimensions: int, context: str = "") -> dict[str, Type]:
    """The fields of a strided copy that describe its source or its target."""
    origin = ("XInBytes", "Y", "Z", "LOD") if dimensions == 3 else ("XInBytes", "Y")
    place = {"MemoryType": _MEMORY_TYPE, "Host": ADDRESS, "Device": ADDRESS, "Array": ADDRESS}
    pitches = ("Pitch", "Height") if dimensions == 3 else ("Pitch",)
    return {
        **{side + name: SIZE for name in origin},
        **{side + name: type_ for name, type_ in place.items()},
        **({context: ADDRESS} if context else {}),
        **{side + name: SIZE for name in pitches},
    }


def _copy_3d(name: str, source_context: str, target_context: str) -> Type:
    source = _side("src", dimensions=3, context=source_context)
    target = _side("dst", dimensions=3, context=target_context)
    return struct(name, **source, **target, WidthInBytes=SIZE, Height=SIZE, Depth=SIZE)


_SIDES_2D = _side("src", dimensions=2) | _side("dst", dimensions=2)
COPY_2D = struct("CUDA_MEMCPY2D", **_SIDES_2D, WidthInBytes=SIZE, Height=SIZE)
COPY_3D = _copy_3d("CUDA_MEMCPY3D", "reserved0", "reserved1")
_COPY_PEER = _copy_3d("CUDA_MEMCPY3D_PEER", "srcContext", "dstContext")


def _command(
    blocking: str, asynchronous: str, params: dict[str, Type], ends: str, begin: str, end: str
) -> tuple[Function, ...]:
    """The four forms of a copy or a fill. `ends` gives the memory that it uses."""

    def row(name: str, stream: str, params: dict[str, Type]) -> Function:
        prepare = f"cuda_prepare_copy(t, STREAM({stream}), {ends});"
        if stream != "NULL":
            return command(name, params, stream, begin, end, prepare=prepare)
        rules = f"command.blocking = true; {begin}", f"{end} {COLLECT_TIMES}"
        return command(name, params, stream, *rules, prepare=prepare)

    forms = with_per_thread_form(row(blocking, "NULL", params), "ptds")
    if not asynchronous:
        return forms
    return *forms, *with_per_thread_form(row(asynchronous, "hStream", params | {"hStream": STREAM}))


def _copy(blocking: str, asynchronous: str, ends: str, **params: Type) -> tuple[Function, ...]:
    begin = f"CudaCopy copy = cuda_begin_copy(&command, {ends});"
    return _command(blocking, asynchronous, params, ends, begin, "cuda_end_copy(&copy, result);")


def _linear_copy(name: str, version: str, **params: Type) -> tuple[Function, ...]:
    target, source = (name for name, type_ in params.items() if type_ is ADDRESS)
    ends = f"cuda_linear({target}, {source}, ByteCount)"
    return _copy(name + version, f"{name}Async{version}", ends, **params, ByteCount=SIZE)


def _fill(name: str, value: str, region: str, **params: Type) -> tuple[Function, ...]:
    begin = f"cuda_fill(&command, {region}, &{value}, sizeof {value});"
    end = "if (!result) cuda_end_fill(&command, dstDevice);"
    ends = f"(CudaEnds){{.target = {region}}}"
    return _command(f"{name}_v2", f"{name}Async", params, ends, begin, end)


def _fills(value: str, type_: Type) -> tuple[Function, ...]:
    bits, to = 8 * type_.size, {"dstDevice": DEVICE_POINTER}
    rows = f"cuda_rows(dstDevice, Width * sizeof {value}, Height, dstPitch)"
    linear = to | {value: type_, "N": SIZE}
    pitched = to | {"dstPitch": SIZE, value: type_, "Width": SIZE, "Height": SIZE}
    return (
        *_fill(f"cuMemsetD{bits}", value, f"span(dstDevice, N * sizeof {value})", **linear),
        *_fill(f"cuMemsetD2D{bits}", value, rows, **pitched),
    )


def _write_value(name: str, type_: Type) -> tuple[Function, ...]:
    params = {"stream": STREAM, "addr": DEVICE_POINTER, "value": type_, "flags": U32}
    begin = "cuda_fill(&command, span(addr, sizeof value), &value, sizeof value);"
    end = "if (!result) cuda_end_fill(&command, addr);"
    prepare = "cuda_prepare_copy(t, STREAM(stream), cuda_linear(addr, NULL, sizeof value));"
    return with_per_thread_form(command(name, params, "stream", begin, end, prepare=prepare))


def _batch(name: str, **more: Type) -> tuple[Function, ...]:
    lists = {"dsts": array(ADDRESS, "count"), "srcs": array(ADDRESS, "count")}
    lists |= {"sizes": array(SIZE, "count"), "count": SIZE}
    params = lists | {"attrs": ADDRESS, "attrsIdxs": ADDRESS, "numAttrs": SIZE, **more}
    expand = "cuda_expand_batch(t, dsts, srcs, sizes, count, STREAM(hStream));"
    after = "cuda_end_expansion(t, result);"
    return with_per_thread_form(
        command(name, params | {"hStream": STREAM}, "hStream", "", after, expand=expand)
    )


def _in_stream_order(name: str, params: dict[str, Type], rule: str) -> tuple[Function, ...]:
    """What is captured into a graph happens at each of its launches instead."""
    rule = f"if (!cuda_is_capturing(STREAM(hStream))) {rule}"
    before = "cuda_begin_command(t, STREAM(hStream));"
    return with_per_thread_form(tracked(name, params | {"hStream": STREAM}, rule, before=before))


def _free(name: str, rule: str, **params: Type) -> Function:
    """The rule comes first: another thread may be given the address before this call returns."""
    return function(name, params, before=rule, idle_before=rule)


_FROM_POOL = "cuda_allocated(t, *dptr, bytesize, false);"
_PINNED_AT = "cuda_host_allocated(t, *pp, bytesize, CUDA_PINNED);"

FUNCTIONS = (
    tracked("cuMemAlloc_v2", _NEW, "cuda_allocated(t, *dptr, bytesize, true);"),
    tracked(
        "cuMemAllocPitch_v2",
        {"dptr": out(DEVICE_POINTER), "pPitch": out(SIZE), "WidthInBytes": SIZE, "Height": SIZE}
        | {"ElementSizeBytes": U32},
        "cuda_allocated(t, *dptr, *pPitch * Height, true);",
    ),
    *_in_stream_order("cuMemAllocAsync", _NEW, _FROM_POOL),
    *_in_stream_order("cuMemAllocFromPoolAsync", _NEW | {"pool": ADDRESS}, _FROM_POOL),
    _free("cuMemFree_v2", "cuda_free(t, dptr, 1);", dptr=DEVICE_POINTER),
    _free("cuMemFreeHost", "cuda_free(t, p, 1);", p=ADDRESS),
    _free("cuMemHostUnregister", "cuda_free(t, p, 1);", p=ADDRESS),
    _free("cuMemUnmap", "cuda_free(t, ptr, size);", ptr=DEVICE_POINTER, size=SIZE),
    *with_per_thread_form(
        _free(
            "cuMemFreeAsync",
            "cuda_free_in_stream(t, dptr, STREAM(hStream));",
            dptr=DEVICE_POINTER,
            hStream=STREAM,
        )
    ),
    tracked(
        "cuMemAllocManaged",
        _NEW | {"flags": U32},
        "cuda_host_allocated(t, *dptr, bytesize, CUDA_MANAGED);",
    ),
    tracked("cuMemAllocHost_v2", _PINNED, _PINNED_AT),
    tracked("cuMemHostAlloc", _PINNED | {"Flags": U32}, _PINNED_AT),
    tracked(
        "cuMemHostRegister_v2",
        {"p": ADDRESS, "bytesize": SIZE, "Flags": U32},
        "cuda_host_allocated(t, p, bytesize, CUDA_PINNED);",
    ),
    tracked(
        "cuMemCreate",
        {"handle": out(new(PHYSICAL)), "size": SIZE, "prop": ADDRESS, "flags": U64},
        "cuda_physical_created(t, *handle, size);",
    ),
    function("cuMemRetainAllocationHandle", {"handle": out(found(PHYSICAL)), "addr": ADDRESS}),
    function("cuMemRelease", {"handle": PHYSICAL}),
    tracked(
        "cuMemMap",
        {"ptr": DEVICE_POINTER, "size": SIZE, "offset": SIZE, "handle": PHYSICAL, "flags": U64},
        "cuda_mapped(t, ptr, size, handle, offset);",
        prepare="cuda_prepare_mapping(t, handle, offset + size);",
    ),
    *_linear_copy("cuMemcpy", "", dst=ADDRESS, src=ADDRESS),
    *_linear_copy("cuMemcpyHtoD", "_v2", dstDevice=ADDRESS, srcHost=ADDRESS),
    *_linear_copy("cuMemcpyDtoH", "_v2", dstHost=ADDRESS, srcDevice=ADDRESS),
    *_linear_copy("cuMemcpyDtoD", "_v2", dstDevice=ADDRESS, srcDevice=ADDRESS),
    *_linear_copy(
        "cuMemcpyPeer",
        "",
        dstDevice=ADDRESS,
        dstContext=CONTEXT,
        srcDevice=ADDRESS,
        srcContext=CONTEXT,
    ),
    *_copy("cuMemcpy2D_v2", "cuMemcpy2DAsync_v2", "cuda_2d(t, pCopy)", pCopy=pointer(COPY_2D)),
    *_copy("cuMemcpy2DUnaligned_v2", "", "cuda_2d(t, pCopy)", pCopy=pointer(COPY_2D)),
    *_copy("cuMemcpy3D_v2", "cuMemcpy3DAsync_v2", "cuda_3d(t, pCopy)", pCopy=pointer(COPY_3D)),
    *_copy("cuMemcpy3DPeer", "cuMemcpy3DPeerAsync", "cuda_3d(t, pCopy)", pCopy=pointer(_COPY_PEER)),
    *_batch("cuMemcpyBatchAsync", failIdx=ADDRESS),
    *_batch("cuMemcpyBatchAsync_v2"),
    *_fills("uc", _U8),
    *_fills("us", _U16),
    *_fills("ui", U32),
    *(
        form
        for bits, type_ in ((32, U32), (64, U64))
        for version in ("", "_v2")
        for form in _write_value(f"cuStreamWriteValue{bits}{version}", type_)
    ),
)
