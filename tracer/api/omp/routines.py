"""The routines that programs call themselves."""

from offtrace.tracer.api.effects import (
    Allocate,
    Associate,
    Copy,
    Disassociate,
    Expose,
    Fill,
    Free,
    Pin,
    Pointer,
    Volume,
)
from offtrace.tracer.api.vocabulary import (
    ADDRESS,
    CALLBACK,
    I32,
    I64,
    SIZE,
    STRING,
    VOID,
    Function,
    Type,
    array,
    out,
)

DEVICE_PARAMETERS = frozenset(("DeviceNum", "DstDevice", "SrcDevice"))
HOST_PARAMETERS = frozenset(("HostPtr", "Ptr"))  # unless an effect says that they are a device's

_DEVICES = {"DstDevice": I32, "SrcDevice": I32}
_COPY = {"Dst": ADDRESS, "Src": ADDRESS, "Length": SIZE, "DstOffset": SIZE, "SrcOffset": SIZE}
_EXTENTS = ("Volume", "DstOffsets", "SrcOffsets", "DstDimensions", "SrcDimensions")
_RECT = {"Dst": ADDRESS, "Src": ADDRESS, "ElementSize": SIZE, "NumDims": I32}
_RECT |= dict.fromkeys(_EXTENTS, array(SIZE, "NumDims"))
_FILL = {"Ptr": ADDRESS, "ByteVal": I32, "NumBytes": SIZE, "DeviceNum": I32}
_PROPERTY = {"Interop": ADDRESS, "PropertyId": I32}
_COPIES_BYTES = Copy(*(Pointer(s, "Length", f"{s}Offset", f"{s}Device") for s in ("Src", "Dst")))
_COPIES_VOLUME = Copy(*(Volume(s, "ElementSize", "Volume", f"{s}Device") for s in ("Src", "Dst")))

_PLACE = "note_interruption(t); place_routine(t, DeviceNum);"
_SIZE_QUESTION = "!Dst && !Src ? 0 : result"


def _copy(name: str, params: dict[str, Type], does: Copy, box: str, failure: str = "") -> Function:
    """`box` describes one side, whose name stands for each {0}."""
    return Function(
        name,
        I32,
        params | _DEVICES,
        "result",
        failure=failure,
        does=[does],
        before=f"bool to_host = begin_copy(t, DstDevice, SrcDevice, {box.format('Src')});",
        after=f'if (to_host && !status) capture_box(t, "output", {box.format("Dst")});',
    )


def _deferred(name: str, result: Type, params: dict[str, Type]) -> Function:
    """Its work is done by a call of the blocking form, in a task."""
    return Function(
        name, result, params | {"DepObjCount": I32, "DepObjList": ADDRESS}, role="layer"
    )


def _allocator(allocate: str, free: str, *, shared: bool = False) -> list[Function]:
    made = Allocate("Size", "DeviceNum", shared=shared, freed_by=free)
    freed = Free("DevicePtr", "DeviceNum")
    return [
        Function(allocate, ADDRESS, {"Size": SIZE, "DeviceNum": I32}, before=_PLACE, does=[made]),
        Function(free, VOID, {"DevicePtr": ADDRESS, "DeviceNum": I32}, before=_PLACE, does=[freed]),
    ]


def _intels_allocators(kind: str) -> list[Function]:
    """omp_target_free frees what they give. A reallocation copies bytes that no call names."""
    shared, sizes = kind in ("_host", "_shared"), {"Size": SIZE, "DeviceNum": I32}
    made = [Allocate("Size", "DeviceNum", shared=shared, freed_by="omp_target_free")]
    forms = {f"ompx_target_aligned_alloc{kind}": {"Align": SIZE, **sizes}}
    if kind:
        forms[f"omp_target_alloc{kind}"] = sizes
    if kind == "_shared":
        hinted = {"Align": SIZE, "Size": SIZE, "AccessHint": I32, "DeviceNum": I32}
        forms["ompx_target_aligned_alloc_shared_with_hint"] = hinted
    name = f"ompx_target_realloc{kind}"
    gap = f'if (by_program(t)) put_gap(t, "{name} cannot be replayed");'
    return [
        *(Function(each, ADDRESS, p, before=_PLACE, does=made) for each, p in forms.items()),
        _query(name, ADDRESS, gap, Ptr=ADDRESS, **sizes),
    ]


def _query(name: str, result: Type, after: str = "", /, **params: Type) -> Function:
    return Function(name, result, params, role="query", after=after)


# fmt: off
FUNCTIONS = [
    *_allocator("omp_target_alloc", "omp_target_free"),
    *_allocator("llvm_omp_target_alloc_device", "llvm_omp_target_free_device"),
    *_allocator("llvm_omp_target_alloc_host", "llvm_omp_target_free_host", shared=True),
    *_allocator("llvm_omp_target_alloc_shared", "llvm_omp_target_free_shared", shared=True),
    *(each for kind in ("", "_device", "_host", "_shared") for each in _intels_allocators(kind)),
    _copy("omp_target_memcpy", _COPY, _COPIES_BYTES,
          "(Box){{{0}, 1, 1, &Length, &{0}Offset, &Length}}"),
    _copy("omp_target_memcpy_rect", _RECT, _COPIES_VOLUME,
          "(Box){{{0}, ElementSize, NumDims, Volume, {0}Offsets, {0}Dimensions}}", _SIZE_QUESTION),
    Function("omp_target_memset", ADDRESS, _FILL, before=_PLACE,
             does=[Fill(Pointer("Ptr", "NumBytes", device="DeviceNum"))]),
    _deferred("omp_target_memcpy_async", I32, _COPY | _DEVICES),
    _deferred("omp_target_memcpy_rect_async", I32, _RECT | _DEVICES),
    _deferred("omp_target_memset_async", ADDRESS, _FILL),
    Function("omp_target_associate_ptr", I32,
             {"HostPtr": ADDRESS, "DevicePtr": ADDRESS, "Size": SIZE, "DeviceOffset": SIZE,
              "DeviceNum": I32},
             "result", before=f"{_PLACE} claim_device(t, DeviceNum);",
             does=[Associate("DevicePtr", "DeviceNum", "HostPtr", "Size")],
             after="if (!status) remember_block(DeviceNum, range_of(HostPtr, Size), UINTPTR_MAX);"
                   "\ndrop_claims(t);"),
    Function("omp_target_disassociate_ptr", I32, {"HostPtr": ADDRESS, "DeviceNum": I32}, "result",
             before=f"{_PLACE} distrust_blocks();", does=[Disassociate("HostPtr")]),
    Function("llvm_omp_target_lock_mem", ADDRESS, {"Ptr": ADDRESS, "Size": SIZE, "DeviceNum": I32},
             before=_PLACE, does=[Pin("Ptr", "Size")]),
    Function("llvm_omp_target_unlock_mem", VOID, {"Ptr": ADDRESS, "DeviceNum": I32}, before=_PLACE,
             does=[Pin("Ptr")]),

    *(Function(name, I32, {}, role="query", tally="tally_device_count()")
      for name in ("omp_get_num_devices", "omp_get_initial_device")),
    _query("omp_get_device_num", I32),
    Function("omp_get_mapped_ptr", ADDRESS, {"Ptr": ADDRESS, "DeviceNum": I32}, role="query",
             after="if (result) note_mapped_pointer(t, DeviceNum, Ptr, result);",
             idle_after="if (result) remember_taken((uintptr_t)Ptr);",
             does=[Expose("DeviceNum")]),
    _query("omp_target_is_present", I32, Ptr=ADDRESS, DeviceNum=I32),
    _query("omp_target_is_accessible", I32, Ptr=ADDRESS, Size=SIZE, DeviceNum=I32),
    _query("omp_get_uid_from_device", STRING, DeviceNum=I32),
    _query("omp_get_device_from_uid", I32, DeviceUid=STRING),
    _query("omp_get_gprivate_limit", SIZE, DeviceNum=I32, AccessGroup=I32),
    _query("ompx_dump_mapping_tables", VOID),
    _query("llvm_omp_target_dynamic_shared_alloc", ADDRESS),

    _query("omp_get_interop_int", I64, **_PROPERTY, Err=out(I32)),
    _query("omp_get_interop_ptr", ADDRESS, "if (result) warn_of_foreign_queue(t);",
           **_PROPERTY, Err=out(I32)),
    _query("omp_get_interop_str", STRING, **_PROPERTY, Err=out(I32)),
    _query("omp_get_interop_name", STRING, **_PROPERTY),
    _query("omp_get_interop_type_desc", STRING, **_PROPERTY),
    _query("ompx_interop_add_completion_callback", I32, Interop=ADDRESS, CB=CALLBACK, Data=ADDRESS),
]
# fmt: on
