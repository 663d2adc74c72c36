"""Gives the worker the stacks and the floating-point mode that kernels on a CPU had."""

import ctypes
import resource
from collections.abc import Callable
from functools import cache
from typing import Any

from offtrace.tracer.api import notes
from offtrace.tracer.trace.reader import Trace

_OWN_FRAMES = 1 << 18  # bytes of stack that the worker needs below a kernel


def recorded_stacks(trace: Trace) -> tuple[int, int]:
    """The largest stacks that the program's threads had, and that a runtime's threads had."""
    facts = trace.facts(notes.PROCESS)
    own = max((fact["stack"] for fact in facts), default=0)
    return own, max((fact["thread_stack"] for fact in facts), default=0)


def restore_stacks(trace: Trace) -> None:
    """Call it before a driver starts its threads. No stack becomes smaller."""
    own, of_threads = recorded_stacks(trace)
    allow_stack(own)
    pthread, size = ctypes.CDLL("libpthread.so.0"), ctypes.c_size_t()
    attributes = ctypes.create_string_buffer(128)
    pthread.pthread_getattr_default_np(attributes)
    pthread.pthread_attr_getstacksize(attributes, ctypes.byref(size))
    pthread.pthread_attr_setstacksize(attributes, ctypes.c_size_t(max(size.value, of_threads)))
    pthread.pthread_setattr_default_np(attributes)


def allow_stack(size: int) -> bool:
    """Lets the main thread's stack grow that far. False if the hard limit is lower."""
    soft, hard = (limit % (1 << 64) for limit in resource.getrlimit(resource.RLIMIT_STACK))
    limits = max(soft, min(size + _OWN_FRAMES, hard)), hard
    finite = [resource.RLIM_INFINITY if limit >> 63 else limit for limit in limits]
    resource.setrlimit(resource.RLIMIT_STACK, (finite[0], finite[1]))
    return size <= hard


def in_float_mode(mode: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """The mode holds only during the call, since it would change the worker's own arithmetic."""
    libm, own = _libm(), ctypes.byref(ctypes.c_uint64())
    libm.fegetmode(own)
    libm.fesetmode(ctypes.byref(ctypes.c_uint64(mode)))
    try:
        return function(*arguments)
    finally:
        libm.fesetmode(own)


@cache
def _libm() -> ctypes.CDLL:
    return ctypes.CDLL("libm.so.6")
