"""Says, before a replay on another device begins, what that device lacks."""

from collections.abc import Iterator
from math import prod

from offtrace.replay.backends.opencl.devices import LiveDevice
from offtrace.replay.backends.opencl.driver import EXTENSIONS, FUNCTIONS
from offtrace.replay.backends.opencl.memory import MIPMAPS
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.kinds import Lacks
from offtrace.tracer.analysis.naming import Names
from offtrace.tracer.analysis.text import size_text
from offtrace.tracer.api import effects
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.model.declared import effects_of, functions_with
from offtrace.tracer.model.opencl.builds import CODES, source_in
from offtrace.tracer.model.opencl.images import mip_levels
from offtrace.tracer.trace.call import Call

_IMAGE_MAKERS = [n for n, made in functions_with(effects.Create).items() if made.kind == "image"]
_LIMITED = (
    *_IMAGE_MAKERS, *functions_with(effects.Launch), *functions_with(effects.Allocate), *CODES,
    *(name for name, made in functions_with(effects.Create).items() if made.kind == "buffer"),
)  # fmt: skip


def _uses_svm(effect: effects.Effect) -> bool:
    is_pointer = isinstance(effect, effects.Bind) and not effect.size
    is_unmap = isinstance(effect, effects.Unmap) and not effect.memory
    is_own = isinstance(effect, effects.Allocate | effects.Free | effects.Configure)
    return is_pointer or is_unmap or is_own or any(type(each) is effects.Pointer for each in effect)


# Each feature: the version that has it, a query that is zero if it is missing, its functions.
_FEATURES = {
    "images": ((1, 0), "CL_DEVICE_IMAGE_SUPPORT", [*_IMAGE_MAKERS, "clCreateSampler"]),
    "shared virtual memory": (
        (2, 0), "CL_DEVICE_SVM_CAPABILITIES",
        [name for name in FUNCTIONS if any(map(_uses_svm, effects_of(name)))],
    ),
    "pipes": ((2, 0), "CL_DEVICE_PIPE_SUPPORT", ["clCreatePipe"]),
    "queues on the device": (
        (2, 0), "CL_DEVICE_MAX_ON_DEVICE_QUEUES", ["clSetDefaultDeviceCommandQueue"],
    ),
    "SPIR-V": (
        (2, 1), "CL_DEVICE_IL_VERSION",
        ["clCreateProgramWithIL", "clSetProgramSpecializationConstant"],
    ),
    "built-in kernels": (
        (1, 2), "CL_DEVICE_BUILT_IN_KERNELS", ["clCreateProgramWithBuiltInKernels"],
    ),
    "OpenCL 2.1": ((2, 1), "", ["clEnqueueSVMMigrateMem"]),
}  # fmt: skip


def survey(s: State) -> dict[str, str]:
    """Notes each lack. Gives the functions that must not be called at all, with the reason."""
    trace = s.run.trace
    barred: dict[str, str] = {}
    called = {trace.table.functions[number].name for number in trace.index.functions}
    for device in s.devices.used:
        for feature, (version, query, functions) in _FEATURES.items():
            answer = query and s.cl.answer("clGetDeviceInfo", device.handle, of=query)
            if device.version < version or (answer and not any(answer)):
                functions = [name for name in functions if not _has_its_extension(s, name)]
                reason = f"{device.about.name} lacks {feature}"
                barred |= dict.fromkeys(functions, reason)
                if called.intersection(functions):
                    lack = f"lacks {feature}, which the program uses"
                    s.findings.note(Lacks(device=device.about.name, lack=lack))
        for name in called & EXTENSIONS.keys():
            row = EXTENSIONS[name]
            if not (row.core or row.role or effects_of(name) or _has_its_extension(s, name)):
                barred[name] = f"{device.about.name} lacks {row.extension}"
                lack = f"lacks {row.extension}, which the program uses"
                s.findings.note(Lacks(device=device.about.name, lack=lack))
        limits = _Limits(s, device)
        for call in trace.calls(
            functions=FUNCTIONS.keys() & _LIMITED, where=lambda calls: calls.status == 0
        ):
            if call.function not in barred and call.duration_ns is not None:
                for lack in limits.passed_by(call):
                    s.findings.note(Lacks(device=device.about.name, lack=lack))
        if not _limit(s, device, "CL_DEVICE_DOUBLE_FP_CONFIG") and _mentions_doubles(s):
            lack = "lacks cl_khr_fp64, which a kernel may need"
            s.findings.note(Lacks(device=device.about.name, lack=lack))
    return barred


def _has_its_extension(s: State, function: str) -> bool:
    return function in EXTENSIONS and EXTENSIONS[function].extension in s.cl.extensions


def _limit(s: State, device: LiveDevice, query: str) -> int:
    return s.cl.number("clGetDeviceInfo", device.handle, of=query)


def _mentions_doubles(s: State) -> bool:
    calls = s.run.trace.calls(functions=CODES)
    return any("double" in source_in(call) for call in calls)


class _Limits:
    def __init__(self, s: State, device: LiveDevice) -> None:
        self._s, self._device = s, device
        self._names = Names(s.run.trace.table)
        self._group = _limit(s, device, "CL_DEVICE_MAX_WORK_GROUP_SIZE")
        self._allocation = _limit(s, device, "CL_DEVICE_MAX_MEM_ALLOC_SIZE")
        self._alignment = _limit(s, device, "CL_DEVICE_MEM_BASE_ADDR_ALIGN") // 8 or 1
        self._formats: dict[tuple[int, int], list[int]] = {}

    def passed_by(self, call: Call) -> Iterator[str]:
        args = call.args
        if (group := prod(args.get("local_work_size") or ())) > self._group:
            yield f"allows work-groups of {self._group}, and {call.kernel} uses {group}"
        if args.get("size", 0) > self._allocation:
            yield f"allows no buffer over {size_text(self._allocation)}, and the program makes one"
        if "buffer_create_info" in args and args["buffer_create_info"][0] % self._alignment:
            yield f"aligns sub-buffers to {self._alignment} bytes, and the program does not"
        if "binaries" in args and not self._s.builds.recipe_for(call):
            yield "may not load the program's binaries, and the trace lacks their source"
        if mip_levels(call) > 1 and MIPMAPS not in self._s.cl.extensions:
            yield "lacks mipmapped images, which the program uses"
        if "image_format" in args and not self._has_format(call):
            order, type_ = args["image_format"]
            names = (
                self._names.enum("cl_channel_order", order),
                self._names.enum("cl_channel_type", type_),
            )
            yield f"lacks the image format {'/'.join(names)}, which the program uses"

    def _has_format(self, call: Call) -> bool:
        args, cl = call.args, self._s.cl
        flat = CL["CL_MEM_OBJECT_IMAGE3D" if "image_depth" in args else "CL_MEM_OBJECT_IMAGE2D"]
        access = CL["CL_MEM_READ_WRITE"] | CL["CL_MEM_READ_ONLY"] | CL["CL_MEM_WRITE_ONLY"]
        key = args["flags"] & access or CL["CL_MEM_READ_WRITE"], args.get("image_desc", [flat])[0]
        if key not in self._formats:
            device = self._device.handle.to_bytes(8, "little")
            context = cl.create("clCreateContext", None, 1, device, None, None)
            self._formats[key] = cl.listed("clGetSupportedImageFormats", context, *key)
            cl.clReleaseContext(context)
        order, type_ = args["image_format"]
        return order | type_ << 32 in self._formats[key]
