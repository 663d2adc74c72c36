"""Commands, and the events that order them."""

from dataclasses import replace

from offtrace.tracer.api.effects import (
    Copy,
    Enqueue,
    Fill,
    Finish,
    Free,
    HandOver,
    Host,
    Launch,
    Location,
    Map,
    Pixels,
    Pointer,
    Poll,
    Rectangle,
    Signal,
    Span,
    Unmap,
    UserEvent,
    Wait,
)
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.api.opencl.types import (
    BOOL,
    BUFFER,
    CONTEXT,
    EVENT,
    IMAGE,
    KERNEL,
    MEM,
    PLACE,
    QUEUE,
    STATUS,
    TRIPLE,
    answer,
    counted,
    creator,
    enqueue,
    function,
    is_command,
    mapping,
    query,
)
from offtrace.tracer.api.vocabulary import (
    ADDRESS,
    CALLBACK,
    SIZE,
    U32,
    Function,
    Type,
    array,
    data,
    enum,
    flags,
    new,
    out,
)

EXECUTION_STATUS = enum("cl_execution_status", STATUS)
MAP_FLAGS = flags("cl_map_flags")
MIGRATION_FLAGS = flags("cl_mem_migration_flags")
WORK_SIZES = array(SIZE, "work_dim <= 8 ? work_dim : 0")

_EVENT_ANSWERS = {
    "CL_EVENT_COMMAND_QUEUE": answer(QUEUE),
    "CL_EVENT_CONTEXT": answer(CONTEXT),
    "CL_EVENT_COMMAND_TYPE": answer(enum("cl_command_type")),
    "CL_EVENT_COMMAND_EXECUTION_STATUS": answer(EXECUTION_STATUS),
}
_SETTLE = "settle(t, NULL);"
_TAKE_TICKET = "const uint64_t ticket = LOAD(last_ticket);"
_RECTANGLE = {
    "buffer_origin": TRIPLE, "host_origin": TRIPLE, "region": TRIPLE, "buffer_row_pitch": SIZE,
    "buffer_slice_pitch": SIZE, "host_row_pitch": SIZE, "host_slice_pitch": SIZE, "ptr": ADDRESS,
}  # fmt: skip
_HOST_RECTANGLE = "rectangle_at(ptr, host_origin, region, host_row_pitch, host_slice_pitch)"
_IN_BUFFER, _IN_IMAGE = Span("buffer", "offset", "size"), Pixels("image", "origin", "region")
_IN_RECTANGLE = Rectangle(
    "buffer", "buffer_origin", "region", "buffer_row_pitch", "buffer_slice_pitch"
)
_FROM_IMAGE, _TO_IMAGE = (Pixels(f"{s}_image", f"{s}_origin", "region") for s in ("src", "dst"))
_FROM_RECTANGLE, _TO_RECTANGLE = (
    Rectangle(f"{s}_buffer", f"{s}_origin", "region", f"{s}_row_pitch", f"{s}_slice_pitch")
    for s in ("src", "dst")
)
_IN_SVM = Pointer("svm_ptr", "size")
_NOT_BLOCKING = "!command.blocking"


def with_ticket(command: Function) -> Function:
    """Has a command's event remember which of the pending commands are ahead of it."""
    if not is_command(command):
        return command
    return replace(
        command,
        before=f"{_TAKE_TICKET} {command.before}",
        after=f"if (gave_event && !status) place_event(*event, ticket);\n{command.after}",
    )


def _origin(image: str) -> Type:
    return array(SIZE, f"origin_length({image})")


def _read(name: str, source: Location, host_region: str, params: dict[str, Type]) -> Function:
    capture = f"capture_read(t, &command, {host_region})"
    return enqueue(
        name,
        blocks_if="blocking_read",
        follow=_NOT_BLOCKING,
        before="",
        capture=capture,
        does=[Copy(source, Host("ptr"))],
        order="work",
        **params,
    )


def _write(name: str, target: Location, host_region: str, params: dict[str, Type]) -> Function:
    capture = f"capture_write(t, &command, {host_region})"
    return enqueue(
        name,
        blocks_if="blocking_write",
        follow="may_be_held_back()",
        before="",
        capture=capture,
        does=[Copy(Host("ptr"), target)],
        order="work",
        **params,
    )


def _using(command: Function, uses: str, check: str = "") -> Function:
    """Watches the device memory of a CPU around the command: see agent/opencl/cpu_usm.c."""
    return replace(
        command,
        expand=f"Uses uses = {uses};",
        amend="if (unlikely(uses.count)) end_uses(&uses, &command, result);",
        epilogue=f"if (unlikely(uses.count)) {{ {check} free(uses.each); }}",
    )


def _launch(name: str, launch: Launch, params: dict[str, Type]) -> Function:
    row = enqueue(
        name,
        blocks_if="false",
        before="Reach shared = capture_shared_inputs(t, kernel);"
        " const bool kept = keeps_outputs(t) && keep_inputs(t, command_queue, kernel,"
        " &num_events_in_wait_list, &event_wait_list);",
        follow="shared.count || uses.count || keeps_outputs(t)",
        capture="if (shared.count) capture_shared_outputs(t, &command, &shared);"
        " if (keeps_outputs(t)) keep_outputs(t, &command, kernel, kept)",
        does=[launch],
        order="work",
        kernel=KERNEL,
        **params,
    )
    return _using(
        replace(row, after=f"{row.after} if (unlikely(shared.count)) free(shared.each);"),
        f"unlikely(has_cpu_usm) ? begin_launch_uses(t, {PLACE}, kernel) : (Uses){{0}}",
        "check_uses(t, command_queue, &uses);",
    )


def pointer_copy(name: str, blocking: str) -> Function:
    row = enqueue(
        name,
        blocks_if=blocking,
        follow=f"{_NOT_BLOCKING} || uses.count",
        before="",
        capture="if (!size || can_capture(t, src_ptr))"
        " { capture_write(t, &command, span(src_ptr, size)); }"
        " if (!size || can_capture(t, dst_ptr)) capture_read(t, &command, span(dst_ptr, size))",
        does=[Copy(Pointer("src_ptr", "size"), Pointer("dst_ptr", "size"))],
        order="work",
        **{blocking: BOOL},
        dst_ptr=ADDRESS,
        src_ptr=ADDRESS,
        size=SIZE,
    )
    return _using(row, f"begin_transfer_uses(t, {PLACE}, src_ptr, dst_ptr, size)")


def pointer_fill(name: str, target: str, **pattern: Type) -> Function:
    scan = "find_pointers(t, span(pattern, pattern_size)); " * ("pattern" in pattern)
    row = enqueue(
        name,
        blocks_if="false",
        follow="true",
        before="",
        capture=f"{scan}if (!size || can_capture(t, {target}))"
        f" capture_read(t, &command, span({target}, size))",
        does=[Fill(Pointer(target, "size"))],
        order="work",
        **{target: ADDRESS, **pattern},
        size=SIZE,
    )
    return _using(row, f"begin_transfer_uses(t, {PLACE}, NULL, {target}, size)")


def _unmapping(command: Function, owner: str, pointer: str) -> Function:
    return replace(
        command,
        before=f"struct Mapping *mapping = begin_unmap(t, {owner}, {pointer}); {command.before}",
        after=f"{command.after} end_unmap(mapping, status);",
    )


_GATED_UNMAP = "follow_unmap(t, &command, mapping)"

# fmt: off
FUNCTIONS = [
    function("clFlush", command_queue=QUEUE),
    function("clFinish", command_queue=QUEUE, does=[Finish("command_queue")], before=_TAKE_TICKET,
             after=f"{_SETTLE} if (!status) settle_ahead(t, command_queue, ticket);"),
    function("clWaitForEvents", num_events=U32, event_list=array(EVENT, "num_events"),
             does=[Wait("event_list")],
             after=f"{_SETTLE} if (!status) settle_ahead_of(t, event_list, num_events);"),
    query("clGetEventInfo", {"event": EVENT}, "cl_event_info", _EVENT_ANSWERS,
          does=[Poll("event", "param_name", CL["CL_EVENT_COMMAND_EXECUTION_STATUS"],
                     "param_value")],
          after="if (!status && param_value) saw_event_info(t, event, param_name, param_value);"),
    query("clGetEventProfilingInfo", {"event": EVENT}, "cl_profiling_info", does=[Wait("event")],
          after=f"if (!status) {{ {_SETTLE} settle_ahead_of(t, &event, 1); }}"),
    creator("clCreateUserEvent", EVENT, context=CONTEXT, does=[UserEvent("result")]),
    *counted("Event", "event", EVENT),
    function("clSetUserEventStatus", event=EVENT, execution_status=EXECUTION_STATUS,
             does=[Signal("event")], before="recapture_held_writes(t);"),
    function("clSetEventCallback", event=EVENT, command_exec_callback_type=EXECUTION_STATUS,
             pfn_notify=CALLBACK, user_data=ADDRESS,
             before="reroute_event(event, &pfn_notify, &user_data);"),
    enqueue("clEnqueueMarkerWithWaitList", order="marker"),
    enqueue("clEnqueueBarrierWithWaitList", order="barrier"),
    function("clEnqueueMarker", command_queue=QUEUE, event=out(new(EVENT)),
             does=[Enqueue("command_queue", event="event", role="marker")]),
    function("clEnqueueBarrier", command_queue=QUEUE,
             does=[Enqueue("command_queue", role="barrier")]),
    function("clEnqueueWaitForEvents", command_queue=QUEUE, num_events=U32,
             event_list=array(EVENT, "num_events"),
             does=[Enqueue("command_queue", "event_list", role="barrier")]),

    _launch("clEnqueueNDRangeKernel",
            Launch("kernel", "global_work_size", "local_work_size", "global_work_offset"),
            {"work_dim": U32, "global_work_offset": WORK_SIZES, "global_work_size": WORK_SIZES,
             "local_work_size": WORK_SIZES}),
    _launch("clEnqueueTask", Launch("kernel"), {}),
    replace(
        enqueue("clEnqueueNativeKernel", user_func=CALLBACK, args=data("cb_args"), cb_args=SIZE,
                num_mem_objects=U32, mem_list=array(MEM, "num_mem_objects"),
                args_mem_loc=array(ADDRESS, "num_mem_objects"), does=[HandOver("mem_list")]),
        before="void *scratch = reroute_native(t, &user_func, &args, &cb_args, num_mem_objects,"
               " mem_list, &args_mem_loc);",
        after="free(scratch);"),

    _read("clEnqueueReadBuffer", _IN_BUFFER, "span(ptr, size)",
          {"buffer": BUFFER, "blocking_read": BOOL, "offset": SIZE, "size": SIZE, "ptr": ADDRESS}),
    _write("clEnqueueWriteBuffer", _IN_BUFFER, "span(ptr, size)",
           {"buffer": BUFFER, "blocking_write": BOOL, "offset": SIZE, "size": SIZE,
            "ptr": ADDRESS}),
    _read("clEnqueueReadBufferRect", _IN_RECTANGLE, _HOST_RECTANGLE,
          {"buffer": BUFFER, "blocking_read": BOOL, **_RECTANGLE}),
    _write("clEnqueueWriteBufferRect", _IN_RECTANGLE, _HOST_RECTANGLE,
           {"buffer": BUFFER, "blocking_write": BOOL, **_RECTANGLE}),
    _read("clEnqueueReadImage", _IN_IMAGE, "pixels_at(image, ptr, region, row_pitch, slice_pitch)",
          {"image": IMAGE, "blocking_read": BOOL, "origin": _origin("image"),
           "region": TRIPLE, "row_pitch": SIZE, "slice_pitch": SIZE, "ptr": ADDRESS}),
    _write("clEnqueueWriteImage", _IN_IMAGE,
           "pixels_at(image, ptr, region, input_row_pitch, input_slice_pitch)",
           {"image": IMAGE, "blocking_write": BOOL, "origin": _origin("image"),
            "region": TRIPLE, "input_row_pitch": SIZE, "input_slice_pitch": SIZE, "ptr": ADDRESS}),

    enqueue("clEnqueueFillBuffer", buffer=BUFFER, pattern=data("pattern_size"), pattern_size=SIZE,
            offset=SIZE, size=SIZE, does=[Fill(_IN_BUFFER)]),
    # A depth image's colour is one float, and any other's four values.
    enqueue("clEnqueueFillImage", image=IMAGE, does=[Fill(_IN_IMAGE)],
            fill_color=data("readable(t, fill_color, 16) ? 16 : 4"), origin=_origin("image"),
            region=TRIPLE),
    enqueue("clEnqueueCopyBuffer", src_buffer=BUFFER, dst_buffer=BUFFER, src_offset=SIZE,
            dst_offset=SIZE, size=SIZE,
            does=[Copy(Span("src_buffer", "src_offset", "size"),
                       Span("dst_buffer", "dst_offset", "size"))]),
    enqueue("clEnqueueCopyBufferRect", src_buffer=BUFFER, dst_buffer=BUFFER, src_origin=TRIPLE,
            dst_origin=TRIPLE, region=TRIPLE, src_row_pitch=SIZE, src_slice_pitch=SIZE,
            dst_row_pitch=SIZE, dst_slice_pitch=SIZE, does=[Copy(_FROM_RECTANGLE, _TO_RECTANGLE)]),
    enqueue("clEnqueueCopyImage", src_image=IMAGE, dst_image=IMAGE,
            src_origin=_origin("src_image"), dst_origin=_origin("dst_image"), region=TRIPLE,
            does=[Copy(_FROM_IMAGE, _TO_IMAGE)]),
    enqueue("clEnqueueCopyImageToBuffer", src_image=IMAGE, dst_buffer=BUFFER,
            src_origin=_origin("src_image"), region=TRIPLE, dst_offset=SIZE,
            does=[Copy(_FROM_IMAGE, Span("dst_buffer", "dst_offset"))]),
    enqueue("clEnqueueCopyBufferToImage", src_buffer=BUFFER, dst_image=IMAGE, src_offset=SIZE,
            dst_origin=_origin("dst_image"), region=TRIPLE,
            does=[Copy(Span("src_buffer", "src_offset"), _TO_IMAGE)]),
    enqueue("clEnqueueMigrateMemObjects", num_mem_objects=U32,
            mem_objects=array(MEM, "num_mem_objects"), flags=MIGRATION_FLAGS),

    mapping(enqueue("clEnqueueMapBuffer", buffer=BUFFER, blocking_map=BOOL, map_flags=MAP_FLAGS,
                    offset=SIZE, size=SIZE, blocks_if="blocking_map", follow=_NOT_BLOCKING,
                    does=[Map(_IN_BUFFER, "map_flags")],
                    capture="capture_map(t, &command, buffer, map_flags, span(result, size))"),
            ADDRESS),
    mapping(enqueue("clEnqueueMapImage", image=IMAGE, blocking_map=BOOL, map_flags=MAP_FLAGS,
                    origin=_origin("image"), region=TRIPLE, image_row_pitch=out(SIZE),
                    image_slice_pitch=out(SIZE), blocks_if="blocking_map", follow=_NOT_BLOCKING,
                    does=[Map(_IN_IMAGE, "map_flags")],
                    capture="capture_map(t, &command, image, map_flags, pixels_at(image, result,"
                            " region, image_row_pitch ? *image_row_pitch : 0,"
                            " image_slice_pitch ? *image_slice_pitch : 0))"),
            ADDRESS),
    _unmapping(enqueue("clEnqueueUnmapMemObject", memobj=MEM, mapped_ptr=ADDRESS,
                       does=[Unmap("mapped_ptr", "memobj")],
                       follow="may_be_held_back()", capture=_GATED_UNMAP),
               "memobj", "mapped_ptr"),

    enqueue("clEnqueueSVMMap", blocking_map=BOOL, flags=MAP_FLAGS, svm_ptr=ADDRESS, size=SIZE,
            blocks_if="blocking_map", follow=_NOT_BLOCKING, does=[Map(_IN_SVM, "flags", "svm_ptr")],
            capture="capture_svm_map(t, &command, flags, span(svm_ptr, size))"),
    _unmapping(enqueue("clEnqueueSVMUnmap", svm_ptr=ADDRESS, follow="may_be_held_back()",
                       capture=_GATED_UNMAP, does=[Unmap("svm_ptr")]),
               "NULL", "svm_ptr"),
    pointer_copy("clEnqueueSVMMemcpy", "blocking_copy"),
    pointer_fill("clEnqueueSVMMemFill", "svm_ptr", pattern=data("pattern_size"), pattern_size=SIZE),
    enqueue("clEnqueueSVMMigrateMem", num_svm_pointers=U32,
            svm_pointers=array(ADDRESS, "num_svm_pointers"), sizes=array(SIZE, "num_svm_pointers"),
            flags=MIGRATION_FLAGS),
    enqueue("clEnqueueSVMFree", num_svm_pointers=U32,
            svm_pointers=array(ADDRESS, "num_svm_pointers"), pfn_free_func=CALLBACK,
            user_data=ADDRESS, does=[Free("svm_pointers", callback="pfn_free_func")],
            before="begin_svm_free(t, num_svm_pointers, svm_pointers, &pfn_free_func,"
                   " &user_data);"),
]
# fmt: on
