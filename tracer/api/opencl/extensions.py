"""Extension functions that need no more than their rows."""

from offtrace.tracer.api.effects import Bind
from offtrace.tracer.api.opencl import usm
from offtrace.tracer.api.opencl.commands import WORK_SIZES
from offtrace.tracer.api.opencl.memory import BUFFER_CONTENTS
from offtrace.tracer.api.opencl.types import (
    BUFFER,
    CONTEXT,
    KERNEL,
    MEM_FLAGS,
    QUEUE,
    TEXT_ANSWER,
    Extension,
    creator,
    function,
    query,
)
from offtrace.tracer.api.vocabulary import ADDRESS, SIZE, U32, U64, out

# Other names for core functions: each name, with its extension and that function.
ALIASES = {
    "clCreateCommandQueueWithPropertiesKHR": (
        "cl_khr_create_command_queue",
        "clCreateCommandQueueWithProperties",
    ),
    "clCreateProgramWithILKHR": ("cl_khr_il_program", "clCreateProgramWithIL"),
    "clEnqueueMigrateMemObjectEXT": ("cl_ext_migrate_memobject", "clEnqueueMigrateMemObjects"),
}

_LOADER_ANSWERS = {"CL_ICDL_OCL_VERSION CL_ICDL_VERSION CL_ICDL_NAME CL_ICDL_VENDOR": TEXT_ANSWER}

# fmt: off
FUNCTIONS = [
    Extension("cl_nv_create_buffer")(
        creator("clCreateBufferNV", BUFFER, context=CONTEXT, flags=MEM_FLAGS, flags_NV=U64,
                size=SIZE, host_ptr=ADDRESS, after=BUFFER_CONTENTS),
        "clCreateBuffer"),
    Extension("cl_intel_create_buffer_with_properties")(
        creator("clCreateBufferWithPropertiesINTEL", BUFFER, context=CONTEXT,
                properties=usm.PROPERTIES, flags=MEM_FLAGS, size=SIZE, host_ptr=ADDRESS,
                after=BUFFER_CONTENTS),
        "clCreateBuffer"),
    Extension("cl_ext_buffer_device_address")(
        function("clSetKernelArgDevicePointerEXT", kernel=KERNEL, arg_index=U32, arg_value=U64,
                 does=[Bind("kernel", "arg_index", "arg_value")]),
        "clSetKernelArgSVMPointer"),
    Extension("cl_pocl_content_size")(
        function("clSetContentSizeBufferPoCL", buffer=BUFFER, content_size_buffer=BUFFER)),
    Extension("cl_khr_suggested_local_work_size")(
        function("clGetKernelSuggestedLocalWorkSizeKHR", role="query", command_queue=QUEUE,
                 kernel=KERNEL, work_dim=U32, global_work_offset=WORK_SIZES,
                 global_work_size=WORK_SIZES, suggested_local_work_size=out(WORK_SIZES))),
    Extension("cl_loader_info")(
        query("clGetICDLoaderInfoOCLICD", {}, "cl_icdl_info", _LOADER_ANSWERS)),
]
# fmt: on
