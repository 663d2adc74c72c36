"""Applies all the rules to a trace."""

from collections.abc import Callable, Sequence

from offtrace.replay.engine.job import Options
from offtrace.replay.engine.picking import launch_ids
from offtrace.replay.engine.runner import require_data
from offtrace.replay.tools.arguments import TraceOrPath, opened
from offtrace.replay.tools.sanitize.completeness import check_completeness
from offtrace.replay.tools.sanitize.compute_sanitizer.check import check_under_compute_sanitizer
from offtrace.replay.tools.sanitize.cuda_transfers import check_cuda_transfers
from offtrace.replay.tools.sanitize.host_memory import check_host_memory
from offtrace.replay.tools.sanitize.launch_faults import check_launches
from offtrace.replay.tools.sanitize.oclgrind.check import check_inside_kernels
from offtrace.replay.tools.sanitize.omp_host_races import check_omp_host_races
from offtrace.replay.tools.sanitize.omp_lines import add_omp_kernel_lines
from offtrace.replay.tools.sanitize.omp_mappings import check_omp_mappings
from offtrace.replay.tools.sanitize.queue_races import check_queue_races
from offtrace.replay.tools.sanitize.released import check_released_objects
from offtrace.replay.tools.sanitize.report import SanitizeReport
from offtrace.replay.tools.sanitize.session import Session
from offtrace.replay.tools.sanitize.transfer_bounds import check_transfers
from offtrace.tracer.trace.reader import Trace

# In this order, so that a check sees the findings of those before it.
CHECKS: Sequence[Callable[[Session], None]] = (
    check_completeness,
    check_transfers,
    check_cuda_transfers,
    check_launches,
    check_omp_mappings,
    check_inside_kernels,
    check_under_compute_sanitizer,
    check_omp_host_races,
    check_queue_races,
    add_omp_kernel_lines,
    check_host_memory,
    check_released_objects,
)  # fmt: skip


def sanitize(
    path: TraceOrPath,
    *,
    device: str | int | None = None,
    kernel: str | None = None,
    launches: tuple[int, int | None] | None = None,
    timeout: float | None = None,
    oclgrind: bool = True,
    compute_sanitizer: bool = True,
    on_progress: Callable[[float], None] = lambda share: None,
) -> SanitizeReport:
    """Replays a trace, and names the faults of the program that it was recorded from.

    The keywords are the command's flags. `on_progress` gets an estimate of the share that
    is done. This runs the code that the trace holds. Raises OfftraceError if it cannot begin.
    """
    options = Options(None if device is None else str(device), timeout=timeout)
    with opened(path) as trace:
        require_data(trace)
        chosen = _chosen_launches(trace, kernel, launches)
        is_narrowed = bool(kernel or launches)
        session = Session(
            trace,
            options,
            chosen,
            on_progress,
            is_narrowed=is_narrowed,
            uses_oclgrind=oclgrind,
            uses_compute_sanitizer=compute_sanitizer,
        )
        for check in CHECKS:
            check(session)
        return session.report()


def _chosen_launches(
    trace: Trace, kernel: str | None, launches: tuple[int, int | None] | None
) -> frozenset[int]:
    if kernel is not None or launches:
        return frozenset(launch_ids(trace, *launches or (0, None), kernel).tolist())
    return frozenset(i for calls in trace.columns() for i in calls.id[calls.launch >= 0].tolist())
