"""What recordings that begin in mid-run add to the table. See agent/opencl/snapshot.h."""

from dataclasses import replace

from offtrace.tracer.api.effects import Bind, Enqueue, Fill, Free, Pointer
from offtrace.tracer.api.opencl.types import BUFFER, IMAGE, PLACE, notifying
from offtrace.tracer.api.vocabulary import Function

_CONTEXT_ERRORS = notifying(trampoline="on_context_error")
_SETTLE = "settle_unrecorded();"
_ENQUEUE_ON_MANY = "clEnqueueCommandBufferKHR"  # it need not name its queues


def _allocated(kind: str, more: str) -> str:
    fields = ".context = context, .start = result, .size = size, .alignment = alignment"
    return f"if (result) remember_allocation({{t}}, (Allocation){{{{{kind}, {fields}, {more}}}}});"


# State that is kept whether or not the call is recorded. {t} is its thread, or NULL,
# and {kernel} is its kernel's object.
_KEPT = {
    "clSetKernelArg": "if (!result) remember_argument({t},"
    " state_if_kernel({kernel}) ?: new_kernel_state(kernel),"
    " arg_index, arg_value ? VALUE : NO_VALUE, arg_value, arg_size);",
    "clSetKernelExecInfo": "if (!result)"
    " remember_setting({t}, kernel, param_name, param_value, param_value_size);",
    "clSetProgramSpecializationConstant": "STORE(any_specialized, true);",
    "clCloneKernel": "if (result) clone_kernel_state(result, source_kernel);",
    "clCreateUserEvent": "if (result) close_gate(result);",
    "clSetUserEventStatus": "if (!result) open_gate(event);",
    "clSVMAlloc": _allocated("SVM", ".flags = flags"),
    "clHostMemAllocINTEL": _allocated("HOST_USM", ".device = NULL"),
    "clDeviceMemAllocINTEL": _allocated("DEVICE_USM", ".device = device"),
    "clSharedMemAllocINTEL": _allocated("SHARED_USM", ".device = device"),
}
_IDLE_BEFORE = {
    "clCreateKernelsInProgram": "uint32_t made = 0; num_kernels_ret = num_kernels_ret ?: &made;",
    "clCreateContext": _CONTEXT_ERRORS,
    "clCreateContextFromType": _CONTEXT_ERRORS,
    "clEnqueueSVMFree": "if (!pfn_free_func && svm_pointers)"
    " for (unsigned i = 0; i < num_svm_pointers; i++) forget_allocation(NULL, svm_pointers[i]);",
}
_BY_ADDRESS = "result = wrap_extension(NULL, {}, func_name, result);"
_IDLE_AFTER = {
    "clCreateKernelsInProgram": "if (!result && kernels)"
    " for (unsigned i = 0; i < *num_kernels_ret; i++) forget_object(kernels[i]);",
    "clGetExtensionFunctionAddress": _BY_ADDRESS.format("NULL"),
    "clGetExtensionFunctionAddressForPlatform": _BY_ADDRESS.format("platform"),
    "clCreateBufferWithProperties": "if (result)"
    " note_device_address(NULL, context, result, size, properties);",
    "clFinish": _SETTLE,
    "clWaitForEvents": _SETTLE,
    "clEnqueueReadBuffer": _SETTLE,
}
_PREPARE = {
    "clSetKernelArg": "snapshot_argument(t, kernel, arg_index, arg_size, arg_value);"
    " adopt_for_kernel(t, kernel, arg_value, arg_size);",
    "clSetKernelExecInfo": "if (is_pointer_list(param_name))"
    " { adopt_for_kernel(t, kernel, param_value, param_value_size);"
    " require_all_svm(t, NULL, param_value, param_value_size / 8); }",
    "clEnqueueSVMFree": "require_all_svm(t, NULL, svm_pointers, num_svm_pointers);",
    "clEnqueueSVMMigrateMem": "require_all_svm(t, NULL, svm_pointers, num_svm_pointers);",
    "clEnqueueSVMMap": f"require_svm(t, {PLACE}, svm_ptr);",
    "clEnqueueSVMUnmap": "require_svm(t, NULL, svm_ptr);"
    " prepare_unmap(t, command_queue, NULL, svm_ptr);",
    "clEnqueueUnmapMemObject": "prepare_unmap(t, command_queue, memobj, mapped_ptr);",
    "clEnqueueNativeKernel": f"save_all_contents(t, {PLACE}, mem_list, num_mem_objects);",
    **{
        f"clEnqueueRelease{what}": f"save_all_contents(t, {PLACE}, mem_objects, num_objects);"
        for what in ("GLObjects", "EGLObjectsKHR")
    },
}


def _preparation(function: Function) -> str:
    name, params = function.name, function.params
    if name in _PREPARE:
        return _PREPARE[name]
    if function.role == "launch":
        return f"prepare_launch(t, {PLACE}, kernel);"
    if function.role in ("query", "layer"):
        return ""
    for effect in function.does:
        match effect:
            case Bind(value=pointer, size=""):
                adopt = f"adopt_for_kernel(t, kernel, &{pointer}, sizeof {pointer});"
                return f"{adopt} require_svm(t, NULL, (void *){pointer});"
            case Fill(Pointer(pointer)):
                return f"require_svm(t, {PLACE}, {pointer});"
            case Free(pointer):
                return f"save_svm(t, NULL, {pointer});"
    if "host_ptr" in params:
        return "save_svm(t, NULL, host_ptr);"
    steps = []
    for param, type_ in params.items():
        if type_.effect == "retain":
            steps.append(f"prepare_retain({param});")
        elif type_.effect == "release":
            steps.append(f"prepare_release(t, {param});")
        elif "event_wait_list" in params and type_ in (BUFFER, IMAGE):
            steps.append(f"save_contents(t, {PLACE}, {param});")
        elif param in ("ptr", "src_ptr", "dst_ptr"):
            steps.append(f"save_svm(t, {PLACE}, {param});")
    if "src_ptr" in params:
        steps.append("adopt_for_queue(t, command_queue, src_ptr, size);")
    return " ".join(steps)


def with_mid_run(function: Function) -> Function:
    name, before, after = function.name, function.before, function.after
    kept, idle_before = _KEPT.get(name, ""), _IDLE_BEFORE.get(name, "")
    match function.does:
        case [Bind(value=pointer, size="")]:
            kept = f"if (!result) bind_pointer({{t}}, kernel, arg_index, (void *){pointer});"
        case [Free(pointer)]:
            before += f"if (!is_synthetic(t)) forget_allocation(t, {pointer});"
            idle_before = f"forget_allocation(NULL, {pointer});"
    if "image_desc" in function.params:
        kept = "if (result) note_levels(image_desc);"
    if kept:
        after += f"\nif (!is_synthetic(t)) {{ {kept.format(t='t', kernel='object_of_kernel')} }}"
    if name == "clSetUserEventStatus":
        after += "\nfinish_snapshot_reads(t);"
    if "host_ptr" in function.params:  # coarse shared memory is not captured as an input
        after += "\nif (result && is_coarse_svm(host_ptr)) find_object(result)->born = UINT64_MAX;"
    idle_after = _IDLE_AFTER.get(name, kept.format(t="NULL", kernel="find_object(kernel)"))
    if any(isinstance(each, Enqueue) for each in function.does) or name == _ENQUEUE_ON_MANY:
        queue = "command_queue" if "command_queue" in function.params else "NULL"
        used = f"\nnote_command_on({queue});\n"
        before, after = used + before, used + after
        idle_before, idle_after = used + idle_before, used + idle_after
    prepare = _preparation(function)
    if PLACE in prepare:
        prepare += "\nwait_for_reads(&num_events_in_wait_list, &event_wait_list);"
        after += "\nif (!is_synthetic(t) && !t->nesting.in_runtime) forget_reads();"
    function = replace(
        function,
        before=before,
        after=after,
        idle_before=idle_before,
        idle_after=idle_after,
        prepare=prepare,
    )
    if function.role != "launch":
        return function
    return replace(
        function,
        kernel_name="kernel_name(kernel)",
        conclude=f"conclude_launch(t, {PLACE}, kernel, gave_event ? event : NULL);",
    )
