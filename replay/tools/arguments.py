"""The arguments that the tools of the Python API share."""

import contextlib
from collections.abc import Callable

from offtrace.replay.engine.job import Options
from offtrace.replay.engine.settings import Tolerance
from offtrace.tracer.files import AnyPath
from offtrace.tracer.trace.reader import Trace

TraceOrPath = Trace | AnyPath
Progress = Callable[[int], None]  # is given the id of the call that is being replayed


def no_progress(call: int) -> None:
    pass


def opened(trace: TraceOrPath) -> contextlib.AbstractContextManager[Trace]:
    """A trace that the caller opened stays open."""
    return contextlib.nullcontext(trace) if isinstance(trace, Trace) else Trace(trace)


def options_from(
    device: str | int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    dtype: str | None = None,
    timeout: float | None = None,
) -> Options:
    chosen = None if device is None else str(device)
    return Options(chosen, Tolerance.given(rtol, atol, dtype), timeout)
