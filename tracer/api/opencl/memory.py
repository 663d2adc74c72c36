"""Buffers, images, pipes, samplers and shared virtual memory."""

from offtrace.tracer.api.effects import Allocate, Free
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.api.opencl.types import (
    BOOL,
    BUFFER,
    CONTEXT,
    IMAGE,
    IMAGE_FORMAT,
    MEM,
    MEM_FLAGS,
    PIPE,
    SAMPLER,
    answer,
    counted,
    creator,
    function,
    listing,
    notifying,
    query,
    total,
)
from offtrace.tracer.api.vocabulary import (
    ADDRESS,
    CALLBACK,
    SIZE,
    U32,
    VOID,
    Function,
    choice,
    enum,
    pointer,
    properties,
    struct,
)

MEM_TYPE = enum("cl_mem_object_type")
MEM_PROPERTIES = properties("cl_mem_properties")
ADDRESSING, FILTER = enum("cl_addressing_mode"), enum("cl_filter_mode")
BUFFER_REGION = struct("buffer_region", origin=SIZE, size=SIZE)
IMAGE_DESC = struct(
    "image_desc", image_type=MEM_TYPE, image_width=SIZE, image_height=SIZE, image_depth=SIZE,
    image_array_size=SIZE, image_row_pitch=SIZE, image_slice_pitch=SIZE, num_mip_levels=U32,
    num_samples=U32, mem_object=MEM,
)  # fmt: skip

_MEM_ANSWERS = {
    "CL_MEM_TYPE": answer(MEM_TYPE),
    "CL_MEM_FLAGS": answer(MEM_FLAGS),
    "CL_MEM_HOST_PTR CL_MEM_DEVICE_ADDRESS_EXT": answer(ADDRESS),
    "CL_MEM_CONTEXT": answer(CONTEXT),
    "CL_MEM_ASSOCIATED_MEMOBJECT": answer(MEM),
}
_SAMPLER_ANSWERS = {
    "CL_SAMPLER_CONTEXT": answer(CONTEXT),
    "CL_SAMPLER_ADDRESSING_MODE": answer(ADDRESSING),
    "CL_SAMPLER_FILTER_MODE": answer(FILTER),
}
BUFFER_CONTENTS = "if (!status && host_ptr) capture_initial(t, span(host_ptr, size));"


def _image_contents(pitches: str) -> str:
    region = f"whole_image_at(result, host_ptr, {pitches})"
    return f"if (!status && host_ptr) capture_initial(t, {region});"


_DESCRIBED_CONTENTS = _image_contents("image_desc->image_row_pitch, image_desc->image_slice_pitch")

# fmt: off
FUNCTIONS = [
    creator("clCreateBuffer", BUFFER, context=CONTEXT, flags=MEM_FLAGS, size=SIZE, host_ptr=ADDRESS,
            after=BUFFER_CONTENTS),
    creator("clCreateBufferWithProperties", BUFFER, context=CONTEXT, properties=MEM_PROPERTIES,
            flags=MEM_FLAGS, size=SIZE, host_ptr=ADDRESS,
            after=f"{BUFFER_CONTENTS}\nif (!status)"
                  " note_device_address(t, context, result, size, properties);"),
    creator("clCreateSubBuffer", BUFFER, buffer=BUFFER, flags=MEM_FLAGS,
            buffer_create_type=enum("cl_buffer_create_type"),
            buffer_create_info=choice("buffer_create_type",
                                      {CL["CL_BUFFER_CREATE_TYPE_REGION"]: pointer(BUFFER_REGION)},
                                      ADDRESS)),
    creator("clCreateImage", IMAGE, context=CONTEXT, flags=MEM_FLAGS,
            image_format=pointer(IMAGE_FORMAT), image_desc=pointer(IMAGE_DESC), host_ptr=ADDRESS,
            after=_DESCRIBED_CONTENTS),
    creator("clCreateImageWithProperties", IMAGE, context=CONTEXT, properties=MEM_PROPERTIES,
            flags=MEM_FLAGS, image_format=pointer(IMAGE_FORMAT), image_desc=pointer(IMAGE_DESC),
            host_ptr=ADDRESS, after=_DESCRIBED_CONTENTS),
    creator("clCreateImage2D", IMAGE, context=CONTEXT, flags=MEM_FLAGS,
            image_format=pointer(IMAGE_FORMAT), image_width=SIZE, image_height=SIZE,
            image_row_pitch=SIZE, host_ptr=ADDRESS, after=_image_contents("image_row_pitch, 0")),
    creator("clCreateImage3D", IMAGE, context=CONTEXT, flags=MEM_FLAGS,
            image_format=pointer(IMAGE_FORMAT), image_width=SIZE, image_height=SIZE,
            image_depth=SIZE, image_row_pitch=SIZE, image_slice_pitch=SIZE, host_ptr=ADDRESS,
            after=_image_contents("image_row_pitch, image_slice_pitch")),
    creator("clCreatePipe", PIPE, context=CONTEXT, flags=MEM_FLAGS, pipe_packet_size=U32,
            pipe_max_packets=U32, properties=MEM_PROPERTIES),
    *counted("MemObject", "memobj", MEM),
    function("clSetMemObjectDestructorCallback", memobj=MEM, pfn_notify=CALLBACK,
             user_data=ADDRESS, before=notifying()),
    function("clGetSupportedImageFormats", role="query", context=CONTEXT, flags=MEM_FLAGS,
             image_type=MEM_TYPE, num_entries=U32,
             image_formats=listing(IMAGE_FORMAT, "num_entries", "num_image_formats"),
             num_image_formats=total("image_formats")),
    query("clGetMemObjectInfo", {"memobj": MEM}, "cl_mem_info", _MEM_ANSWERS),
    query("clGetImageInfo", {"image": IMAGE}, "cl_image_info",
          {"CL_IMAGE_FORMAT": answer(IMAGE_FORMAT), "CL_IMAGE_BUFFER": answer(BUFFER)}),
    query("clGetPipeInfo", {"pipe": PIPE}, "cl_pipe_info"),

    Function("clSVMAlloc", ADDRESS,
             {"context": CONTEXT, "flags": MEM_FLAGS, "size": SIZE, "alignment": U32},
             does=[Allocate("size", context="context", shared=True)]),
    Function("clSVMFree", VOID, {"context": CONTEXT, "svm_pointer": ADDRESS},
             does=[Free("svm_pointer")]),

    creator("clCreateSampler", SAMPLER, context=CONTEXT, normalized_coords=BOOL,
            addressing_mode=ADDRESSING, filter_mode=FILTER),
    creator("clCreateSamplerWithProperties", SAMPLER, context=CONTEXT,
            sampler_properties=properties("cl_sampler_info", CL_SAMPLER_NORMALIZED_COORDS=BOOL,
                                          CL_SAMPLER_ADDRESSING_MODE=ADDRESSING,
                                          CL_SAMPLER_FILTER_MODE=FILTER)),
    *counted("Sampler", "sampler", SAMPLER),
    query("clGetSamplerInfo", {"sampler": SAMPLER}, "cl_sampler_info", _SAMPLER_ANSWERS),
]
# fmt: on
