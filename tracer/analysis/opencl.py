"""The details of OpenCL's calls."""

from offtrace.tracer.analysis.details import Argument, Details, Launch, Layout, Source
from offtrace.tracer.analysis.scalars import scalar_text
from offtrace.tracer.analysis.text import size_text
from offtrace.tracer.api import effects as declared
from offtrace.tracer.api.notes import LOG
from offtrace.tracer.api.opencl.notes import KERNEL
from offtrace.tracer.model import arguments
from offtrace.tracer.model.declared import functions_with
from offtrace.tracer.model.opencl.builds import CODES, Builds
from offtrace.tracer.model.opencl.model import OpenCLModel
from offtrace.tracer.model.opencl.signatures import Parameter
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Blob
from offtrace.tracer.trace.reader import Trace

_LAUNCHES = functions_with(declared.Launch)


class OpenCLDetails(Details):
    def __init__(self, model: OpenCLModel) -> None:
        self._trace, self._builds, self._images = model.trace, model.builds, model.images
        self._past = arguments.PastArguments(model.trace)

    def launch(self, call: Call) -> Steps[Launch]:
        geometry, launch = [], _LAUNCHES[call.function]
        for title, name in zip(("Global size", "Local size", "Offset"), launch[1:], strict=True):
            if isinstance(sizes := call.args.get(name), list):
                geometry.append((title, " × ".join(map(str, sizes))))  # noqa: RUF001
            elif name and name == launch.local_size and sizes is None:
                geometry.append((title, "chosen by the driver"))
        grid = call.args.get(launch.global_size)
        given = yield from arguments_of(call, self._builds, self._past)
        return Launch(geometry, given, tuple(grid) if isinstance(grid, list) else ())

    def may_read(self, call: Call, argument: int) -> bool:
        parameters = self._builds.signature(call.args.get("kernel", 0)).parameters
        return not 0 <= argument < len(parameters) or parameters[argument].may_be_read

    def source(self, call: Call) -> Source | None:
        builds = self._builds
        kernel_id = call.args.get("kernel") or (call.result if call.note(KERNEL) else 0)
        if kernel := builds.kernels.get(kernel_id):
            program_id = kernel.program
        else:
            program_id = call.result if call.function in CODES else call.args.get("program", 0)
        if not (program := builds.programs.get(program_id)):
            return None
        earlier = [build for build in program.builds if build <= call.id] or program.builds[:1]
        build = self._trace.call(earlier[-1]) if earlier else call
        return Source(
            title=self._trace.object_name(program_id),
            text=builds.source(program_id),
            line=builds.signature(kernel_id).line,
            options=build.args.get("options") or "",
            log="\n".join(note["text"] for note in build.notes(LOG)),
        )

    def summary(self, object_id: int, made: Call) -> str:
        if image := self._images.get(object_id):
            extent = "×".join(str(side) for side in image.extent if side > 1)  # noqa: RUF001
            return f"{extent or 1} {image.channels} {image.dtype}"
        if kernel := self._builds.kernels.get(object_id):
            return kernel.name
        if self._trace.table.object_kind(object_id) == "buffer":
            size = made.args.get("size") or (made.args.get("buffer_create_info") or [0])[-1]
            return size_text(size) if size else ""
        return made.kernel or ""

    def layout(self, call: Call) -> Layout:
        args = call.args
        key = args.get("image") or args.get("memobj") or call.result
        if type(key) is not int or not (image := self._images.get(key)):
            return Layout()
        region = args.get("region")
        width = region[0] if isinstance(region, list) else image.extent[0]
        return Layout(image.dtype, width, image.channels)


def arguments_of(
    launch: Call, builds: Builds, past: arguments.PastArguments
) -> Steps[list[Argument]]:
    """As they stood at the launch, as text."""
    kernel_id, stop = launch.args[_LAUNCHES[launch.function].kernel], launch.id
    parameters = builds.signature(kernel_id).parameters
    found: dict[int, arguments.Argument] = {}
    while kernel := builds.kernels.get(kernel_id):  # a clone starts with its original's
        found = (yield from past.between(kernel_id, kernel.made, stop, len(parameters))) | found
        kernel_id, stop = kernel.original, kernel.made
    unknown = [None] * (max(found, default=-1) + 1 - len(parameters))
    return [
        _shown(past.trace, index, parameter, found.get(index))
        for index, parameter in enumerate([*parameters, *unknown])
    ]


def _shown(
    trace: Trace, index: int, parameter: Parameter | None, argument: arguments.Argument | None
) -> Argument:
    name, type_ = parameter[:2] if parameter else (f"argument {index}", "")
    if not argument:
        return Argument(name, "not set", type_)
    call, value, size = argument.call, argument.value, argument.size
    if size is None:
        return Argument(name, hex(value), type_, call=call, address=value)
    if isinstance(value, list):
        named = trace.table.object_name(value[0])
        return Argument(name, named, type_, named, call)
    if not isinstance(value, bytes | Blob):
        is_local = "local" in type_ or not type_
        return Argument(name, f"{size} bytes, local" if is_local else "NULL", type_, call=call)
    dtype = parameter.dtype if parameter and "*" not in type_ else ""
    return Argument(name, scalar_text(bytes(value), dtype), type_, call=call)
