"""`extract`: cuts launches out of a trace, and checks that they replay alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from offtrace.replay.backends.replaying import replay_trace
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.picking import launches_in
from offtrace.replay.engine.report import Report
from offtrace.replay.tools.arguments import (
    Progress,
    TraceOrPath,
    no_progress,
    opened,
    options_from,
)
from offtrace.replay.tools.extract.blanking import write_blanked
from offtrace.replay.tools.extract.draft import write_draft
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import AnyPath, scratch_folder
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.overwrite import check_capsule_output
from offtrace.tracer.trace.reader import Trace


@dataclass
class Capsule:
    path: Path
    launches: list[int]  # as the source numbers them
    kernel: str | None  # of the first
    origin: str  # of the expected outputs; empty if there are none
    has_all_outputs: bool  # otherwise its last launch crashed, hung or failed
    warnings: list[str]
    check: Report | None = None  # of its replay alone


def extract(
    path: TraceOrPath,
    output: AnyPath,
    *,
    launch: int | tuple[int, int | None] | None = None,
    kernel: str | None = None,
    device: str | int | None = None,
    timeout: float | None = None,
    force: bool = False,
    on_progress: Progress = no_progress,
) -> Capsule:
    """Writes a capsule of one launch, or of a half-open range. This runs the trace's code.

    With `kernel`, the numbers count only that kernel's launches, and the default is its first.
    """
    if launch is None and kernel is None:
        raise OfftraceError("say which launch with --launch N, --kernel NAME or both")
    first, end = launch if isinstance(launch, tuple) else (launch or 0, (launch or 0) + 1)
    if first < 0 or (end is not None and end < first):
        raise OfftraceError(f"{launch} is no range of launches; they are numbered upwards from 0")
    options = options_from(device, timeout=timeout)
    with opened(path) as trace:
        launches = launches_in(trace, first, end, kernel)
        check_capsule_output(output, trace, force=force)
        capsule = write_capsule(trace, launches, output, options, on_progress)
    if capsule.has_all_outputs and capsule.path.is_file():
        with Trace(output) as alone:
            capsule.check = replay_trace(alone, options)
    return capsule


def write_capsule(
    trace: Trace,
    launches: Sequence[Call],
    output: AnyPath,
    options: Options,
    on_progress: Progress = no_progress,
) -> Capsule:
    with scratch_folder() as scratch:
        draft = write_draft(trace, launches, scratch / "draft.offtrace", options, on_progress)
        write_blanked(draft, output, options)
    has_all_outputs = len(draft.finished) == len(launches)
    kernel = launches[0].kernel
    return Capsule(
        Path(output), draft.numbers, kernel, draft.origin, has_all_outputs, draft.warnings
    )
