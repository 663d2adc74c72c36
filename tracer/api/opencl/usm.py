"""Intel's unified shared memory (USM). A device that lacks it replays it as SVM."""

from dataclasses import replace

from offtrace.tracer.api.effects import Allocate, Bind, Free
from offtrace.tracer.api.opencl.commands import MIGRATION_FLAGS, pointer_copy, pointer_fill
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.api.opencl.types import (
    CONTEXT,
    DEVICE,
    KERNEL,
    Extension,
    answer,
    creator,
    enqueue,
    function,
    query,
)
from offtrace.tracer.api.vocabulary import (
    ADDRESS,
    I32,
    SIZE,
    U32,
    Function,
    Type,
    data,
    enum,
    properties,
)

USM = Extension("cl_intel_unified_shared_memory")
PROPERTIES = properties("cl_mem_properties_intel")

_COARSE = CL["CL_MEM_READ_WRITE"]
_FINE = _COARSE | CL["CL_MEM_SVM_FINE_GRAIN_BUFFER"]
_MARKER = "clEnqueueMarkerWithWaitList"
_ANSWERS = {
    "CL_MEM_ALLOC_TYPE_INTEL": answer(enum("cl_unified_shared_memory_type_intel")),
    "CL_MEM_ALLOC_BASE_PTR_INTEL": answer(ADDRESS),
    "CL_MEM_ALLOC_DEVICE_INTEL": answer(DEVICE),
}


def _allocator(name: str, svm_flags: int, **device: Type) -> Function:
    does = [Allocate("size", context="context", shared=True)]
    params = {"context": CONTEXT, **device, "properties": PROPERTIES, "size": SIZE}
    row = creator(name, ADDRESS, before="", after="", does=does, **params, alignment=U32)
    return USM(row, "clSVMAlloc", flags=svm_flags)


def _free(name: str) -> Function:
    row = function(name, context=CONTEXT, ptr=ADDRESS, does=[Free("ptr")])
    return USM(row, "clSVMFree", svm_pointer="ptr")


# fmt: off
FUNCTIONS = [
    _allocator("clHostMemAllocINTEL", _FINE),
    _allocator("clDeviceMemAllocINTEL", _COARSE, device=DEVICE),
    _allocator("clSharedMemAllocINTEL", _FINE, device=DEVICE),
    _free("clMemFreeINTEL"),
    replace(_free("clMemBlockingFreeINTEL"), after="settle(t, NULL);"),
    USM(query("clGetMemAllocInfoINTEL", {"context": CONTEXT, "ptr": ADDRESS}, "cl_mem_info_intel",
              _ANSWERS)),
    USM(function("clSetKernelArgMemPointerINTEL", kernel=KERNEL, arg_index=U32, arg_value=ADDRESS,
                 does=[Bind("kernel", "arg_index", "arg_value")]),
        "clSetKernelArgSVMPointer"),
    USM(pointer_copy("clEnqueueMemcpyINTEL", "blocking"),
        "clEnqueueSVMMemcpy", blocking_copy="blocking"),
    USM(pointer_fill("clEnqueueMemFillINTEL", "dst_ptr", pattern=data("pattern_size"),
                     pattern_size=SIZE),
        "clEnqueueSVMMemFill", svm_ptr="dst_ptr"),
    USM(pointer_fill("clEnqueueMemsetINTEL", "dst_ptr", value=I32)),
    USM(enqueue("clEnqueueMigrateMemINTEL", ptr=ADDRESS, size=SIZE, flags=MIGRATION_FLAGS),
        _MARKER),
    USM(enqueue("clEnqueueMemAdviseINTEL", ptr=ADDRESS, size=SIZE, advice=U32), _MARKER),
]
# fmt: on
