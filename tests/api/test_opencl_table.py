import re
from dataclasses import replace
from pathlib import Path

from offtrace.tracer.api import vocabulary as words
from offtrace.tracer.api.opencl import OPENCL, memory, types
from offtrace.tracer.api.opencl.constants import CL
from support import headers, opencl
from support.commands import offtrace_json, run

INCLUDES = """
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_ENABLE_BETA_EXTENSIONS
#include <CL/opencl.h>
#include <CL/cl_egl.h>
cl_mem clCreateBufferNV(cl_context context, cl_mem_flags flags, cl_bitfield flags_NV, size_t size,
                        void *host_ptr, cl_int *errcode_ret); /* only NVIDIA's headers have it */
"""
TYPE_NAMES = {
    "platform": "cl_platform_id",
    "device": "cl_device_id",
    "queue": "cl_command_queue",
    "command-buffer": "cl_command_buffer_khr",
    **dict.fromkeys(("buffer", "image", "pipe"), "cl_mem"),
    **{name: f"cl_{name}" for name in ("context", "sampler", "program", "kernel", "event")},
    **{name: f"cl_{name}" for name in ("image_format", "image_desc", "buffer_region")},
}
FUNCTIONS = {function.name: function for function in OPENCL.functions}
CORE = set((Path(__file__).parent / "symbols" / "opencl.txt").read_text().split())


def faults(api):
    inputs = ("svm_pointers", "args", "args_mem_loc", "strings", "binaries", "header_include_names")
    opencl.pocl_7()  # it brings headers that are new enough
    flags, spare = [f"-I{opencl.POCL_7}/include"], (*inputs, "queues", "configs")
    return headers.faults(api, INCLUDES, TYPE_NAMES, flags=flags, spare_const=spare)


def with_params(name, **params):
    return replace(FUNCTIONS[name], params=FUNCTIONS[name].params | params)


def test_the_table_agrees_with_the_headers():
    assert faults(OPENCL) == []


def test_each_kind_of_slip_is_found():
    swapped = words.struct("image_format", **dict(reversed(types.IMAGE_FORMAT.fields.items())))
    short = replace(memory.BUFFER_REGION, fields={"origin": words.SIZE})
    wrong = (
        replace(FUNCTIONS["clFlush"], name="clFlushAll"),
        replace(FUNCTIONS["clFinish"], params={"queue": types.QUEUE}),
        replace(FUNCTIONS["clCreateKernel"], result=types.PROGRAM),
        with_params("clCreateBuffer", size=words.U32, flags=words.flags("cl_map_flags")),
        with_params("clSetUserEventStatus", execution_status=words.U32),
        with_params("clWaitForEvents", event_list=words.array(types.QUEUE, "num_events")),
        with_params("clGetHostTimer", host_timestamp=words.pointer(words.U64)),
        with_params("clSetEventCallback", pfn_notify=words.ADDRESS),
        with_params("clCreateImage2D", image_format=words.pointer(swapped)),
        with_params(
            "clCreateSubBuffer",
            buffer_create_info=words.choice("flags", {1: words.pointer(short)}, words.ADDRESS),
        ),
    )
    constants = {"cl_mem_flags": {"CL_MEM_READ_ONLY": 2}}
    assert faults(replace(OPENCL, functions=wrong, constants=constants)) == [
        "CL_MEM_READ_ONLY: value",
        "clCreateBuffer.flags: group",
        "clCreateBuffer.size: size",
        "clCreateImage2D.image_format: image_channel_data_type",
        "clCreateImage2D.image_format: image_channel_order",
        "clCreateKernel: result object",
        "clCreateSubBuffer.buffer_create_info: struct size",
        "clFinish: the parameters are command_queue",
        "clFlushAll: not in the headers",
        "clGetHostTimer.host_timestamp: input or output",
        "clSetEventCallback.pfn_notify: callback",
        "clSetUserEventStatus.execution_status: sign",
        "clWaitForEvents.event_list: object",
    ]


def test_every_constant_of_the_core_header_has_a_name():
    header = Path("/usr/include/CL/cl.h").read_text()
    defined = set(re.findall(r"^#define (CL_\w+) +[-(\d]", header, re.MULTILINE))
    assert len(defined) > 400
    unnamed = {name for name in defined - set(CL) if not name.startswith("CL_VERSION_")}
    assert unnamed <= {  # no argument takes these
        "CL_DEVICE_PARTITION_BY_COUNTS_LIST_END",
        "CL_KHRONOS_VENDOR_ID_CODEPLAY",
        "CL_NAME_VERSION_MAX_NAME_SIZE",
    }


def test_every_function_of_the_loader_is_hooked(opencl_trace):
    info = offtrace_json("info", opencl_trace("saxpy"))
    (loader,) = info["libraries"]
    exported = set(re.findall(r" T (cl\w+)", run("nm", "-D", loader).stdout))
    assert len(CORE) == 124
    assert len(FUNCTIONS.keys() - CORE) >= 10
    assert CORE | exported <= FUNCTIONS.keys()
    assert CORE - exported <= {"clIcdGetPlatformIDsKHR"}  # only drivers have it
    assert exported <= set(info["hooked"])
