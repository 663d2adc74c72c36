"""The arguments, code and build options of a recorded launch."""

from offtrace.replay.backends.protocols import LaunchConfig
from offtrace.tracer.analysis.opencl import arguments_of
from offtrace.tracer.api.opencl.notes import INCLUDES
from offtrace.tracer.model.arguments import PastArguments
from offtrace.tracer.model.opencl.builds import Builds
from offtrace.tracer.model.pausing import finished
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

_SIZES = ("global_work_size", "local_work_size", "global_work_offset")


def of(trace: Trace, launch: Call) -> LaunchConfig:
    builds = Builds(trace).advance(launch.id)
    arguments = [(name, str(launch.args.get(name) or "not given")) for name in _SIZES]
    for each in finished(arguments_of(launch, builds, PastArguments(trace))):
        is_memory = each.object_name or each.value.startswith("0x")  # its contents are inputs
        arguments.append((each.name, "an object" if is_memory else each.value))
    code: list[str | bytes] = []
    options = []
    kernel = builds.kernels.get(launch.args["kernel"])
    for call in builds.making(kernel.program, kernel.made) if kernel else ():
        if "strings" in call.args:
            code.append("".join(call.args["strings"]))
        code += map(bytes, call.args.get("binaries") or filter(None, [call.args.get("il")]))
        code += [file["text"] for note in call.notes(INCLUDES) for file in note["files"]]
        options.append(call.args.get("options") or "")
    return LaunchConfig(arguments, code, " ".join(options).strip())
