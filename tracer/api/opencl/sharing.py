"""Objects shared with OpenGL and EGL."""

from dataclasses import replace

from offtrace.tracer.api.effects import HandOver
from offtrace.tracer.api.opencl.memory import MEM_PROPERTIES
from offtrace.tracer.api.opencl.platforms import CONTEXT_PROPERTIES
from offtrace.tracer.api.opencl.types import (
    BUFFER,
    CONTEXT,
    DEVICE,
    EVENT,
    IMAGE,
    MEM,
    MEM_FLAGS,
    answer,
    creator,
    enqueue,
    function,
    query,
)
from offtrace.tracer.api.vocabulary import ADDRESS, I32, U32, array, enum, out

_DESCRIBE = "if (!status) describe_shared(t, result);"
_OBJECTS = array(MEM, "num_objects")
_HAND_OVER = [HandOver("mem_objects")]
_DEVICES = {"CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR CL_DEVICES_FOR_GL_CONTEXT_KHR": answer(DEVICE)}

# fmt: off
FUNCTIONS = [
    creator("clCreateFromGLBuffer", BUFFER, context=CONTEXT, flags=MEM_FLAGS, bufobj=U32,
            after=_DESCRIBE),
    *(
        creator(f"clCreateFromGLTexture{suffix}", IMAGE, context=CONTEXT, flags=MEM_FLAGS,
                target=U32, miplevel=I32, texture=U32, after=_DESCRIBE)
        for suffix in ("", "2D", "3D")
    ),
    creator("clCreateFromGLRenderbuffer", IMAGE, context=CONTEXT, flags=MEM_FLAGS,
            renderbuffer=U32, after=_DESCRIBE),
    creator("clCreateFromEGLImageKHR", IMAGE, context=CONTEXT, egldisplay=ADDRESS,
            eglimage=ADDRESS, flags=MEM_FLAGS, properties=MEM_PROPERTIES, after=_DESCRIBE),
    creator("clCreateEventFromGLsyncKHR", EVENT, context=CONTEXT, sync=ADDRESS),
    creator("clCreateEventFromEGLSyncKHR", EVENT, context=CONTEXT, sync=ADDRESS, display=ADDRESS),
    *(
        enqueue(name, num_objects=U32, mem_objects=_OBJECTS, follow="true", does=_HAND_OVER,
                capture="capture_acquired(t, &command, num_objects, mem_objects)")
        for name in ("clEnqueueAcquireGLObjects", "clEnqueueAcquireEGLObjectsKHR")
    ),
    *(
        replace(enqueue(name, num_objects=U32, mem_objects=_OBJECTS, does=_HAND_OVER),
                before="capture_released(t, command_queue, num_objects, mem_objects,"
                       " num_events_in_wait_list, event_wait_list);")
        for name in ("clEnqueueReleaseGLObjects", "clEnqueueReleaseEGLObjectsKHR")
    ),
    function("clGetGLObjectInfo", role="query", memobj=MEM,
             gl_object_type=out(enum("cl_gl_object_type")), gl_object_name=out(U32)),
    query("clGetGLTextureInfo", {"memobj": MEM}, "cl_gl_texture_info"),
    query("clGetGLContextInfoKHR", {"properties": CONTEXT_PROPERTIES}, "cl_gl_context_info",
          _DEVICES),
]
# fmt: on
