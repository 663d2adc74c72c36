"""Programs and kernels."""

from offtrace.tracer.api.effects import Bind, Build, Clone, Code, Configure, Export, Specialize
from offtrace.tracer.api.opencl.constants import POINTER_LISTS
from offtrace.tracer.api.opencl.types import (
    CONTEXT,
    DEVICE,
    KERNEL,
    PLATFORM,
    PROGRAM,
    STATUS,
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
    SIZE,
    STRING,
    U32,
    argument,
    array,
    choice,
    data,
    enum,
    flags,
    new,
    out,
    text,
)

DEVICES = array(DEVICE, "num_devices")

_PROGRAM_ANSWERS = {
    "CL_PROGRAM_CONTEXT": answer(CONTEXT),
    "CL_PROGRAM_DEVICES": answer(DEVICE),
    "CL_PROGRAM_SOURCE CL_PROGRAM_KERNEL_NAMES": TEXT_ANSWER,
    "CL_PROGRAM_BINARIES": answer(ADDRESS),
}
_BUILD_ANSWERS = {
    "CL_PROGRAM_BUILD_STATUS": answer(enum("cl_build_status", STATUS)),
    "CL_PROGRAM_BUILD_OPTIONS CL_PROGRAM_BUILD_LOG": TEXT_ANSWER,
    "CL_PROGRAM_BINARY_TYPE": answer(enum("cl_program_binary_type")),
}
_KERNEL_ANSWERS = {
    "CL_KERNEL_FUNCTION_NAME CL_KERNEL_ATTRIBUTES": TEXT_ANSWER,
    "CL_KERNEL_CONTEXT": answer(CONTEXT),
    "CL_KERNEL_PROGRAM": answer(PROGRAM),
}
_ARGUMENT_ANSWERS = {
    "CL_KERNEL_ARG_ADDRESS_QUALIFIER": answer(enum("cl_kernel_arg_address_qualifier")),
    "CL_KERNEL_ARG_ACCESS_QUALIFIER": answer(enum("cl_kernel_arg_access_qualifier")),
    "CL_KERNEL_ARG_TYPE_QUALIFIER": answer(flags("cl_kernel_arg_type_qualifier")),
    "CL_KERNEL_ARG_TYPE_NAME CL_KERNEL_ARG_NAME": TEXT_ANSWER,
}
_SETTINGS = dict.fromkeys(POINTER_LISTS, array(ADDRESS, "param_value_size / 8"))
_SUB_GROUP_INPUT = {"input_value_size": SIZE, "input_value": data("input_value_size")}
_SOURCE_LENGTH = "lengths && readable(t, lengths + i, sizeof *lengths) ? lengths[i] : 0"
_LOG = "if (!pfn_notify) note_build_log(t, {program}, status);"

# fmt: off
FUNCTIONS = [
    creator("clCreateProgramWithSource", PROGRAM, context=CONTEXT, count=U32,
            strings=array(text(_SOURCE_LENGTH), "count"), lengths=array(SIZE, "count"),
            does=[Code("source", "strings")],
            after="if (!status) remember_source(result, count, strings, lengths);"),
    creator("clCreateProgramWithBinary", PROGRAM, context=CONTEXT, num_devices=U32,
            device_list=DEVICES, lengths=array(SIZE, "num_devices"),
            binaries=array(data(_SOURCE_LENGTH), "num_devices"),
            binary_status=out(array(STATUS, "num_devices")), does=[Code("binary", "binaries")],
            after="if (!status) note_loaded_binary(t, binaries[0], lengths[0]);"),
    creator("clCreateProgramWithBuiltInKernels", PROGRAM, context=CONTEXT, num_devices=U32,
            device_list=DEVICES, kernel_names=STRING, does=[Code("built-in", "kernel_names")]),
    creator("clCreateProgramWithIL", PROGRAM, context=CONTEXT, il=data("length"), length=SIZE,
            does=[Code("il", "il")]),
    *counted("Program", "program", PROGRAM),
    function("clBuildProgram", program=PROGRAM, num_devices=U32, device_list=DEVICES,
             options=STRING, pfn_notify=CALLBACK, user_data=ADDRESS,
             does=[Build("program", "options", "device_list")],
             before="capture_includes(t, program, options, 0, NULL, NULL);" + notifying(),
             after=_LOG.format(program="program")),
    function("clCompileProgram", program=PROGRAM, num_devices=U32, device_list=DEVICES,
             options=STRING, num_input_headers=U32,
             input_headers=array(PROGRAM, "num_input_headers"),
             header_include_names=array(STRING, "num_input_headers"),
             pfn_notify=CALLBACK, user_data=ADDRESS,
             does=[Build("program", "options", "device_list", "input_headers")],
             before="capture_includes(t, program, options, num_input_headers, input_headers,"
                    " header_include_names);" + notifying(),
             after=_LOG.format(program="program")),
    creator("clLinkProgram", PROGRAM, context=CONTEXT, num_devices=U32, device_list=DEVICES,
            options=STRING, num_input_programs=U32,
            input_programs=array(PROGRAM, "num_input_programs"), pfn_notify=CALLBACK,
            user_data=ADDRESS, before=notifying(trampoline="on_linked"),
            does=[Code("programs", "input_programs"), Build("result", "options", "device_list")],
            after=_LOG.format(program="result")),
    function("clSetProgramReleaseCallback", program=PROGRAM, pfn_notify=CALLBACK,
             user_data=ADDRESS, before=notifying()),
    function("clSetProgramSpecializationConstant", program=PROGRAM, spec_id=U32, spec_size=SIZE,
             spec_value=data("spec_size"), does=[Specialize("program")]),
    function("clUnloadCompiler"),
    function("clUnloadPlatformCompiler", platform=PLATFORM),
    query("clGetProgramInfo", {"program": PROGRAM}, "cl_program_info", _PROGRAM_ANSWERS,
          does=[Export("program")],
          after="if (!status && param_value && param_name == CL_PROGRAM_BINARIES)"
                " note_saved_binaries(t, program, param_value, *param_value_size_ret);"),
    query("clGetProgramBuildInfo", {"program": PROGRAM, "device": DEVICE},
          "cl_program_build_info", _BUILD_ANSWERS),

    creator("clCreateKernel", KERNEL, program=PROGRAM, kernel_name=STRING),
    function("clCreateKernelsInProgram", program=PROGRAM, num_kernels=U32,
             kernels=listing(new(KERNEL), "num_kernels", "num_kernels_ret"),
             num_kernels_ret=total("kernels")),
    creator("clCloneKernel", KERNEL, source_kernel=KERNEL, does=[Clone("source_kernel")]),
    *counted("Kernel", "kernel", KERNEL),
    function("clSetKernelArg", kernel=KERNEL, arg_index=U32, arg_size=SIZE,
             arg_value=argument("arg_size", "takes_handle(kernel, arg_index, object)"),
             does=[Bind("kernel", "arg_index", "arg_value", "arg_size")]),
    function("clSetKernelArgSVMPointer", kernel=KERNEL, arg_index=U32, arg_value=ADDRESS,
             does=[Bind("kernel", "arg_index", "arg_value")]),
    function("clSetKernelExecInfo", kernel=KERNEL, param_name=enum("cl_kernel_exec_info"),
             param_value_size=SIZE, does=[Configure("kernel", "param_name", "param_value")],
             param_value=choice("param_name", _SETTINGS, data("param_value_size"))),
    query("clGetKernelInfo", {"kernel": KERNEL}, "cl_kernel_info", _KERNEL_ANSWERS),
    query("clGetKernelArgInfo", {"kernel": KERNEL, "arg_indx": U32}, "cl_kernel_arg_info",
          _ARGUMENT_ANSWERS),
    query("clGetKernelWorkGroupInfo", {"kernel": KERNEL, "device": DEVICE},
          "cl_kernel_work_group_info"),
    query("clGetKernelSubGroupInfo", {"kernel": KERNEL, "device": DEVICE},
          "cl_kernel_sub_group_info", extra=_SUB_GROUP_INPUT),
    query("clGetKernelSubGroupInfoKHR", {"in_kernel": KERNEL, "in_device": DEVICE},
          "cl_kernel_sub_group_info", extra=_SUB_GROUP_INPUT),
]
# fmt: on
