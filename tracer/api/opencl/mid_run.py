"""What recordings that begin in mid-run add to the table. See agent/opencl/snapshot.h."""

from dataclasses import replace

from offtrace.tracer.api.opencl.types import BUFFER, IMAGE, notifying
from offtrace.tracer.api.vocabulary import Function

_PLACE = "&(Place){command_queue, num_events_in_wait_list, event_wait_list}"
_CONTEXT_ERRORS = notifying(trampoline="on_context_error")
_SETTLE = "settle_unrecorded();"

# State that is kept whether or not the call is recorded. {t} is its thread, or NULL.
_KEPT = {
    "clSetKernelArg": "if (!result) remember_argument({t}, kernel, arg_index,"
    " arg_value ? VALUE : NO_VALUE, arg_value, arg_size);",
    "clSetKernelArgSVMPointer": "if (!result) bind_svm({t}, kernel, arg_index, &arg_value, 1);",
    "clSetKernelExecInfo": "if (!result && param_name == CL_KERNEL_EXEC_INFO_SVM_PTRS)"
    " bind_svm({t}, kernel, INDIRECT, param_value, param_value_size / 8);",
    "clCloneKernel": "if (result) clone_kernel_state(result, source_kernel);",
    "clCreateUserEvent": "if (result) close_gate(result);",
    "clSetUserEventStatus": "if (!result) open_gate(event);",
    "clSVMAlloc": "if (result) remember_svm({t}, context, result, size, flags, alignment);",
}
_IDLE_BEFORE = {
    "clCreateKernelsInProgram": "uint32_t made = 0; num_kernels_ret = num_kernels_ret ?: &made;",
    "clCreateContext": _CONTEXT_ERRORS,
    "clCreateContextFromType": _CONTEXT_ERRORS,
    "clSVMFree": "forget_svm(NULL, svm_pointer);",
    "clEnqueueSVMFree": "if (!pfn_free_func && svm_pointers)"
    " for (unsigned i = 0; i < num_svm_pointers; i++) forget_svm(NULL, svm_pointers[i]);",
}
_BY_ADDRESS = "result = wrap_by_address(NULL, func_name, result);"
_IDLE_AFTER = {
    "clCreateKernelsInProgram": "if (!result && kernels)"
    " for (unsigned i = 0; i < *num_kernels_ret; i++) forget_object(kernels[i]);",
    "clGetExtensionFunctionAddress": _BY_ADDRESS,
    "clGetExtensionFunctionAddressForPlatform": _BY_ADDRESS,
    "clFinish": _SETTLE,
    "clWaitForEvents": _SETTLE,
    "clEnqueueReadBuffer": _SETTLE,
}
_PREPARE = {
    "clSetKernelArg": "snapshot_argument(t, kernel, arg_index, arg_size, arg_value);",
    "clSetKernelArgSVMPointer": "require_svm(t, NULL, arg_value);",
    "clSetKernelExecInfo": "if (param_name == CL_KERNEL_EXEC_INFO_SVM_PTRS)"
    " require_all_svm(t, NULL, param_value, param_value_size / 8);",
    "clSVMFree": "save_svm(t, NULL, svm_pointer);",
    "clEnqueueSVMFree": "require_all_svm(t, NULL, svm_pointers, num_svm_pointers);",
    "clEnqueueSVMMigrateMem": "require_all_svm(t, NULL, svm_pointers, num_svm_pointers);",
    "clEnqueueSVMMap": f"require_svm(t, {_PLACE}, svm_ptr);",
    "clEnqueueSVMMemFill": f"require_svm(t, {_PLACE}, svm_ptr);",
    "clEnqueueSVMUnmap": "require_svm(t, NULL, svm_ptr);"
    " prepare_unmap(t, command_queue, NULL, svm_ptr);",
    "clEnqueueUnmapMemObject": "prepare_unmap(t, command_queue, memobj, mapped_ptr);",
    "clEnqueueNativeKernel": f"save_all_contents(t, {_PLACE}, mem_list, num_mem_objects);",
    **{
        f"clEnqueueRelease{what}": f"save_all_contents(t, {_PLACE}, mem_objects, num_objects);"
        for what in ("GLObjects", "EGLObjectsKHR")
    },
}


def _preparation(function: Function) -> str:
    name, params = function.name, function.params
    if name in _PREPARE:
        return _PREPARE[name]
    if function.role == "launch":
        return f"prepare_launch(t, {_PLACE}, kernel);"
    if "host_ptr" in params:
        return "save_svm(t, NULL, host_ptr);"
    steps = []
    for param, type_ in params.items():
        if type_.effect == "retain":
            steps.append(f"prepare_retain({param});")
        elif type_.effect == "release":
            steps.append(f"prepare_release(t, {param});")
        elif "event_wait_list" in params and type_ in (BUFFER, IMAGE):
            steps.append(f"save_contents(t, {_PLACE}, {param});")
        elif param in ("ptr", "src_ptr", "dst_ptr"):
            steps.append(f"save_svm(t, {_PLACE}, {param});")
    return " ".join(steps)


def with_mid_run(function: Function) -> Function:
    name, kept, after = function.name, _KEPT.get(function.name, ""), function.after
    if kept:
        after += f"\nif (!is_synthetic(t)) {{ {kept.format(t='t')} }}"
    if name == "clSetUserEventStatus":
        after += "\nfinish_snapshot_reads(t);"
    if "host_ptr" in function.params:  # coarse shared memory is not captured as an input
        after += "\nif (result && is_coarse_svm(host_ptr)) find_object(result)->born = UINT64_MAX;"
    prepare = _preparation(function)
    if _PLACE in prepare:
        prepare += "\nwait_for_reads(&num_events_in_wait_list, &event_wait_list);"
        after += "\nif (!is_synthetic(t) && !t->nesting.in_runtime) forget_reads();"
    function = replace(
        function,
        after=after,
        idle_before=_IDLE_BEFORE.get(name, ""),
        idle_after=_IDLE_AFTER.get(name, kept.format(t="NULL")),
        prepare=prepare,
    )
    if function.role != "launch":
        return function
    return replace(
        function,
        kernel_name="kernel_name(kernel)",
        conclude=f"conclude_launch(t, {_PLACE}, kernel, gave_event ? event : NULL);",
    )
