"""What a trace says about the run that it comes from."""

import socket
from collections.abc import Mapping, Sequence
from typing import Any

from offtrace.tracer import agent
from offtrace.tracer.recorder.ranks import job_rank, job_size
from offtrace.tracer.recorder.shared_memory import SharedMemory
from offtrace.tracer.trace import packing
from offtrace.tracer.trace.privacy import device_variables, masked_command


def describe_run(
    command: Sequence[str], environment: Mapping[str, str], directory: str, memory: SharedMemory
) -> dict[str, Any]:
    return {
        "command": masked_command(command),
        "directory": directory,
        "host": socket.gethostname(),
        "rank": job_rank(environment),
        "ranks": job_size(environment),
        "wall_origin_ns": memory.wall_origin_ns,
        "environment": device_variables(environment),
        "calls_only": bool(memory.session.calls_only),
        "timing": bool(memory.session.timing),
        "keep_outputs": bool(memory.session.keep_outputs),
        "sanitize": bool(memory.session.sanitize),
        "table": packing.unpack((agent.BUILT / agent.TABLE_FILE).read_bytes()),
    }
