"""What a trace says about the run that it comes from."""

import socket
from collections.abc import Mapping, Sequence
from typing import Any

from offtrace.tracer import agent
from offtrace.tracer.recorder.output import job_rank
from offtrace.tracer.recorder.shared_memory import SharedMemory
from offtrace.tracer.trace import packing

# Only variables that affect a device are kept: the others may hold secrets.
_DEVICE_VARIABLES = (
    "OCL_ICD_", "OPENCL_", "POCL_", "OCLGRIND_", "CL_CONFIG_", "RUSTICL_", "GPU_", "HSA_",
    "CUDA_VISIBLE_DEVICES", "CUDA_CACHE_", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK",
    "OMP_", "KMP_", "LIBOMP_", "LIBOMPTARGET_",
)  # fmt: skip


def describe_run(
    command: Sequence[str], environment: Mapping[str, str], directory: str, memory: SharedMemory
) -> dict[str, Any]:
    return {
        "command": list(command),
        "directory": directory,
        "host": socket.gethostname(),
        "rank": job_rank(environment),
        "wall_origin_ns": memory.wall_origin_ns,
        "environment": {k: v for k, v in environment.items() if k.startswith(_DEVICE_VARIABLES)},
        "calls_only": bool(memory.session.calls_only),
        "timing": bool(memory.session.timing),
        "keep_outputs": bool(memory.session.keep_outputs),
        "table": packing.unpack((agent.BUILT / agent.TABLE_FILE).read_bytes()),
    }
