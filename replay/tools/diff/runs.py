"""`diff`: names the first launch whose outputs differ between two runs."""

from dataclasses import replace

from offtrace.replay.tools.arguments import (
    Progress,
    TraceOrPath,
    no_progress,
    opened,
    options_from,
)
from offtrace.replay.tools.diff.one_run import against_device
from offtrace.replay.tools.diff.outcome import Diff
from offtrace.replay.tools.diff.two_runs import between


def diff(
    a: TraceOrPath,
    b: TraceOrPath | None = None,
    *,
    device: str | int | None = None,
    device_b: str | int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    dtype: str | None = None,
    timeout: float | None = None,
    on_progress: Progress = no_progress,
) -> Diff:
    """Compares two recordings, a recording with its replay, or its replays on two devices.

    This runs the code in the traces.
    """
    options = options_from(device, rtol, atol, dtype, timeout)
    with opened(a) as first, opened(first if b is None else b) as second:
        if b is None and device_b is None:
            return against_device(first, options, on_progress)
        other = options if device_b is None else replace(options, device=str(device_b))
        return between((first, second), (options, other), on_progress)
