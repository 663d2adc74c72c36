"""Has a worker replay one process of a trace."""

import os
from dataclasses import replace
from functools import partial

from offtrace.replay.engine.heartbeat import STARTING
from offtrace.replay.engine.job import Job, OpenReplayers, Options
from offtrace.replay.engine.messages import Send
from offtrace.replay.engine.supervision import Ending, MayBeSlow, Watchdog, supervise
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import scratch_folder
from offtrace.tracer.trace.reader import Trace

_START_SECONDS = 60
_START_SECONDS_PER_CALL = 1e-5  # a backend may survey the trace first
_START_GRACE_SECONDS = 10  # added to --timeout, for Python and the drivers to load
_IDLE_SECONDS = 60  # a probe may wait where the program did not
_UNFINISHED_SECONDS = 30  # for a call that did not return in the recording either
_BUSY_SECONDS, _BUSY_FACTOR = 120, 1000  # a CPU may be replaying the work of a GPU
_TOOL_SLOWDOWN = 5


def require_data(trace: Trace) -> None:
    if trace.meta.get("calls_only"):
        raise OfftraceError(
            f"{trace.path} was recorded with --calls-only, so it holds no data to replay; "
            "record again without that flag"
        )


def work(job: Job, send: Send, heartbeat: memoryview) -> None:
    from offtrace.replay.engine.session import replay_process  # the parent needs none of that

    replay_process(job, send, heartbeat)


def default_watchdog(
    trace: Trace, timeout: float | None, idle_seconds: float = _IDLE_SECONDS
) -> Watchdog:
    """Without a timeout, a call's limits grow with the time that it took in the recording."""
    start_seconds = timeout + _START_GRACE_SECONDS if timeout else _START_SECONDS
    start_seconds += _START_SECONDS_PER_CALL * len(trace)

    def watchdog(call: int, lasted: float, idle: float) -> str | None:
        if call == STARTING:
            return f"not ready within {lasted:.0f} s" if lasted > start_seconds else None
        if timeout:
            return f"no return within {timeout:g} s" if lasted > timeout else None
        if lasted < idle_seconds:
            return None
        recorded_ns, longer = trace.call(call).duration_ns, "; --timeout waits longer"
        recorded = 1e-9 * (recorded_ns or 0)
        if recorded_ns is None and lasted > _UNFINISHED_SECONDS:
            return f"no return within {lasted:.0f} s, as in the recording{longer}"
        if idle > idle_seconds + 10 * recorded:
            return f"no progress for {idle:.0f} s{longer}"
        if lasted > _BUSY_SECONDS + _BUSY_FACTOR * recorded:
            return MayBeSlow(f"still busy after {lasted:.0f} s{longer}")
        return None

    return watchdog


def watchdog_under_tool(trace: Trace, timeout: float | None, idle_seconds: float) -> Watchdog:
    """At a terminal, the user may be in a debugger, and can end it. The tool hides idleness."""
    usual, is_attended = default_watchdog(trace, timeout, idle_seconds), os.isatty(0)

    def watchdog(call: int, lasted: float, idle: float) -> str | None:
        if timeout and call != STARTING:
            return usual(call, lasted, 0)
        if is_attended or not usual(call, lasted / _TOOL_SLOWDOWN, 0):
            return None
        return f"no return within {lasted:.0f} s; --timeout waits longer"

    return watchdog


def run_probes(
    open_replayers: OpenReplayers,
    trace: Trace,
    process: int,
    options: Options,
    receive: Send,
    watchdog: Watchdog,
) -> Ending:
    """Replays only to run probes. It gives no verdict, and drops what kernels print."""
    require_data(trace)
    options = replace(options, tolerance=options.tolerance.over(trace))
    with scratch_folder() as scratch:
        job = Job(trace.path, process, options, scratch, open_replayers)
        return supervise(partial(work, job), receive, watchdog, quiet=True, under=options.under)
