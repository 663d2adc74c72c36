"""Platforms, devices, contexts and queues."""

from dataclasses import replace

from offtrace.tracer.api.effects import QueueMode
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.api.opencl.types import (
    BOOL,
    CONTEXT,
    DEVICE,
    PLATFORM,
    QUEUE,
    TEXT_ANSWER,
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
    STRING,
    U32,
    U64,
    Function,
    array,
    enum,
    flags,
    found,
    new,
    out,
    properties,
)

DEVICE_TYPE = flags("cl_device_type")
QUEUE_FLAGS = flags("cl_command_queue_properties")
CONTEXT_PROPERTIES = properties("cl_context_properties", CL_CONTEXT_PLATFORM=ADDRESS)
PARTITION = properties("cl_device_partition_property")

_PLATFORM_ANSWERS = {
    "CL_PLATFORM_PROFILE CL_PLATFORM_VERSION CL_PLATFORM_NAME CL_PLATFORM_VENDOR "
    "CL_PLATFORM_EXTENSIONS CL_PLATFORM_ICD_SUFFIX_KHR": TEXT_ANSWER,
}
_DEVICE_ANSWERS = {
    "CL_DEVICE_NAME CL_DEVICE_VENDOR CL_DRIVER_VERSION CL_DEVICE_PROFILE CL_DEVICE_VERSION "
    "CL_DEVICE_EXTENSIONS CL_DEVICE_OPENCL_C_VERSION CL_DEVICE_BUILT_IN_KERNELS "
    "CL_DEVICE_IL_VERSION CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED": TEXT_ANSWER,
    "CL_DEVICE_TYPE": answer(DEVICE_TYPE),
    "CL_DEVICE_PLATFORM": answer(PLATFORM),
    "CL_DEVICE_PARENT_DEVICE": answer(DEVICE),
    "CL_DEVICE_SINGLE_FP_CONFIG CL_DEVICE_DOUBLE_FP_CONFIG CL_DEVICE_HALF_FP_CONFIG": answer(
        flags("cl_device_fp_config")
    ),
    "CL_DEVICE_GLOBAL_MEM_CACHE_TYPE": answer(enum("cl_device_mem_cache_type")),
    "CL_DEVICE_LOCAL_MEM_TYPE": answer(enum("cl_device_local_mem_type")),
    "CL_DEVICE_EXECUTION_CAPABILITIES": answer(flags("cl_device_exec_capabilities")),
    "CL_DEVICE_QUEUE_PROPERTIES CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES": answer(QUEUE_FLAGS),
    "CL_DEVICE_PARTITION_AFFINITY_DOMAIN": answer(flags("cl_device_affinity_domain")),
    "CL_DEVICE_SVM_CAPABILITIES": answer(flags("cl_device_svm_capabilities")),
    "CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES CL_DEVICE_ATOMIC_FENCE_CAPABILITIES": answer(
        flags("cl_device_atomic_capabilities")
    ),
    "CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES": answer(flags("cl_device_device_enqueue_capabilities")),
}
_QUEUE_ANSWERS = {
    "CL_QUEUE_CONTEXT": answer(CONTEXT),
    "CL_QUEUE_DEVICE": answer(DEVICE),
    "CL_QUEUE_DEVICE_DEFAULT": answer(QUEUE),
    "CL_QUEUE_PROPERTIES": answer(QUEUE_FLAGS),
}
_BY_ADDRESS = "result = wrap_extension(t, {}, func_name, result);"
_CONTEXT_ERRORS = notifying(trampoline="on_context_error")
_OUT_OF_ORDER = CL["CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE"]

# fmt: off
FUNCTIONS = [
    *(
        function(name, role="query", num_entries=U32,
                 platforms=listing(found(PLATFORM), "num_entries", "num_platforms"),
                 num_platforms=total("platforms"))
        for name in ("clGetPlatformIDs", "clIcdGetPlatformIDsKHR")
    ),
    query("clGetPlatformInfo", {"platform": PLATFORM}, "cl_platform_info", _PLATFORM_ANSWERS),
    Function("clGetExtensionFunctionAddress", ADDRESS, {"func_name": STRING},
             role="query", after=_BY_ADDRESS.format("NULL")),
    Function("clGetExtensionFunctionAddressForPlatform", ADDRESS,
             {"platform": PLATFORM, "func_name": STRING}, role="query",
             after=_BY_ADDRESS.format("platform")),

    function("clGetDeviceIDs", role="query", platform=PLATFORM, device_type=DEVICE_TYPE,
             num_entries=U32, devices=listing(found(DEVICE), "num_entries", "num_devices"),
             num_devices=total("devices")),
    query("clGetDeviceInfo", {"device": DEVICE}, "cl_device_info", _DEVICE_ANSWERS),
    function("clCreateSubDevices", in_device=DEVICE, properties=PARTITION, num_devices=U32,
             out_devices=listing(new(DEVICE), "num_devices", "num_devices_ret"),
             num_devices_ret=total("out_devices")),
    function("clCreateSubDevicesEXT", in_device=DEVICE, properties=PARTITION, num_entries=U32,
             out_devices=listing(new(DEVICE), "num_entries", "num_devices"),
             num_devices=total("out_devices")),
    *counted("Device", "device", DEVICE),
    *(replace(each, name=f"{each.name}EXT") for each in counted("Device", "device", DEVICE)),
    function("clGetDeviceAndHostTimer", role="query", device=DEVICE, device_timestamp=out(U64),
             host_timestamp=out(U64)),
    function("clGetHostTimer", role="query", device=DEVICE, host_timestamp=out(U64)),

    creator("clCreateContext", CONTEXT, properties=CONTEXT_PROPERTIES, num_devices=U32,
            devices=array(DEVICE, "num_devices"), pfn_notify=CALLBACK, user_data=ADDRESS,
            before=_CONTEXT_ERRORS),
    creator("clCreateContextFromType", CONTEXT, properties=CONTEXT_PROPERTIES,
            device_type=DEVICE_TYPE, pfn_notify=CALLBACK, user_data=ADDRESS,
            before=_CONTEXT_ERRORS),
    *counted("Context", "context", CONTEXT),
    query("clGetContextInfo", {"context": CONTEXT}, "cl_context_info",
          {"CL_CONTEXT_DEVICES": answer(DEVICE)}),
    function("clSetContextDestructorCallback", context=CONTEXT, pfn_notify=CALLBACK,
             user_data=ADDRESS, before=notifying(), after="if (!status) settle_promptly();"),

    creator("clCreateCommandQueue", QUEUE, context=CONTEXT, device=DEVICE, properties=QUEUE_FLAGS,
            does=[QueueMode("result", "properties", _OUT_OF_ORDER)]),
    creator("clCreateCommandQueueWithProperties", QUEUE, context=CONTEXT, device=DEVICE,
            properties=properties("cl_command_queue_info", CL_QUEUE_PROPERTIES=QUEUE_FLAGS),
            does=[QueueMode("result", "properties", _OUT_OF_ORDER, CL["CL_QUEUE_PROPERTIES"])]),
    *counted("CommandQueue", "command_queue", QUEUE),
    query("clGetCommandQueueInfo", {"command_queue": QUEUE}, "cl_command_queue_info",
          _QUEUE_ANSWERS),
    function("clSetCommandQueueProperty", command_queue=QUEUE, properties=QUEUE_FLAGS, enable=BOOL,
             old_properties=out(QUEUE_FLAGS),
             does=[QueueMode("command_queue", "properties", _OUT_OF_ORDER, enable="enable")]),
    function("clSetDefaultDeviceCommandQueue", context=CONTEXT, device=DEVICE, command_queue=QUEUE),
]
# fmt: on
