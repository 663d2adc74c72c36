"""OpenCL. Its capture rules are in agent/opencl."""

from dataclasses import replace

from offtrace.tracer.api.opencl import (
    command_buffers,
    commands,
    extensions,
    memory,
    platforms,
    programs,
    sharing,
    usm,
)
from offtrace.tracer.api.opencl.constants import CL, CONSTANTS
from offtrace.tracer.api.opencl.elements import with_elements
from offtrace.tracer.api.opencl.host_watch import with_host_watch
from offtrace.tracer.api.opencl.includes import find_includes
from offtrace.tracer.api.opencl.kernel_caches import warn_of_binary
from offtrace.tracer.api.opencl.mid_run import with_mid_run
from offtrace.tracer.api.opencl.references import with_references
from offtrace.tracer.api.opencl.timing import with_timing
from offtrace.tracer.api.opencl.types import Extension
from offtrace.tracer.api.vocabulary import Api

_SUBJECTS = platforms, memory, programs, commands, sharing, usm, command_buffers, extensions
_ROWS = {
    row.name: with_references(with_timing(with_mid_run(with_elements(commands.with_ticket(row)))))
    for subject in _SUBJECTS
    for row in map(with_host_watch, subject.FUNCTIONS)
}
_ALIASES = [
    Extension(extension)(replace(_ROWS[core], name=name), core)
    for name, (extension, core) in extensions.ALIASES.items()
]

OPENCL = Api(
    name="opencl",
    title="OpenCL",
    replays_on="on any OpenCL device that has the features which the program uses",
    libraries=(("clGetPlatformIDs", "clCreateContext", "clEnqueueNDRangeKernel"),),
    functions=(*_ROWS.values(), *_ALIASES),
    constants=CONSTANTS,
    objects={
        "platform": "",
        "device": "describe_device",
        "context": "describe_context",
        "queue": "",
        "buffer": "",
        "image": "",
        "pipe": "",
        "sampler": "",
        "program": "",
        "kernel": "describe_kernel",
        "event": "",
        "command-buffer": "",
    },
    snapshot_handle="snapshot_handle",
    probe_statuses=(CL["CL_DEVICE_NOT_FOUND"],),
    services={"includes": find_includes, "binary": warn_of_binary},
)
