"""Has a worker replay one process of a trace."""

from dataclasses import replace
from functools import partial

from offtrace.replay.engine.heartbeat import STARTING
from offtrace.replay.engine.job import Job, OpenReplayers, Options
from offtrace.replay.engine.messages import Send
from offtrace.replay.engine.supervision import Ending, Watchdog, supervise
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import scratch_folder
from offtrace.tracer.trace.reader import Trace

_IDLE_SECONDS = 60  # a driver may be starting, or a probe waiting where the program did not
_UNFINISHED_SECONDS = 30  # for a call that did not return in the recording either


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
    """Without a timeout, a call may be idle that long, and ten times what it took as recorded."""

    def watchdog(call: int, lasted: float, idle: float) -> str | None:
        if call == STARTING:
            return f"no progress for {idle:.0f} s" if idle > _IDLE_SECONDS else None
        if timeout:
            return f"no return within {timeout:g} s" if lasted > timeout else None
        if lasted < idle_seconds:
            return None
        recorded_ns = trace.call(call).duration_ns
        if recorded_ns is None and lasted > _UNFINISHED_SECONDS:
            return f"no return within {lasted:.0f} s, as in the recording; --timeout waits longer"
        if idle > idle_seconds + 10e-9 * (recorded_ns or 0):
            return f"no progress for {idle:.0f} s; --timeout waits longer"
        return None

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
        return supervise(partial(work, job), receive, watchdog, quiet=True)
