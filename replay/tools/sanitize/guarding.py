"""Guard zones, whatever the API."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from offtrace.replay.backends.cuda import guards as cuda
from offtrace.replay.backends.omp import guards as omp
from offtrace.replay.backends.opencl import guards as opencl
from offtrace.replay.backends.registry import API_OF
from offtrace.replay.engine.guards import Guarded
from offtrace.replay.engine.launch import Launch

Guarding = AbstractContextManager[Sequence[Guarded]]

_GUARDED: dict[str, Callable[[Any], Guarding]] = {
    "opencl": opencl.guarded,
    "omp": omp.guarded,
    "cuda": cuda.guarded,
}


def guarded(launch: Launch) -> Guarding:
    """The launch's operands, with the guard zones that `Settings.guard_bytes` asks for.

    A probe enters it in `before`, after `launch.wait()`, and leaves it in `after`. The launch and
    its variants run in between.
    """
    return _GUARDED[API_OF[launch.call.function]](launch)


def why_not_rerun(launch: Any) -> str:
    """Empty if the launch can be run again, from restored operands, with no other effect."""
    api = API_OF[launch.call.function]
    if api == "cuda":
        return cuda.why_not_rerun(launch)
    return opencl.why_not_rerun(launch) if api == "opencl" else ""
