"""`replay`, with changes or without, for the command and for scripts."""

import os
from collections.abc import Callable, Mapping, Sequence

from offtrace.replay.backends.replaying import replay_trace
from offtrace.replay.backends.shared.changes import Changes, Edit
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.messages import Send
from offtrace.replay.engine.report import Report
from offtrace.replay.engine.settings import Tolerance
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.reader import Trace


def replay(
    path: str | os.PathLike[str],
    *,
    device: str | int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    dtype: str | None = None,
    timeout: float | None = None,
    kernel: str | None = None,
    source: str | os.PathLike[str] | None = None,
    build_options: str = "",
    args: Mapping[int | str, object] | None = None,
    global_size: Sequence[int] | None = None,
    local_size: Sequence[int] | None = None,
    teams: int | None = None,
    threads: int | None = None,
    repeat: int = 0,
) -> Report:
    """Re-issues a trace's calls in a child process and checks all that comes back.

    The keywords are the command's flags. Without `rtol` and `atol`, the trace's own tolerance
    applies, if it carries one. This runs the code that the trace holds. Raises OfftraceError if
    it cannot begin, or if a change does not fit.
    """
    chosen = None if device is None else str(device)
    options = Options(chosen, Tolerance.given(rtol, atol, dtype), timeout)
    changes = Changes.given(source, build_options, args, global_size, local_size, teams, threads)
    with Trace(path) as trace:
        return replay_edited(trace, options, Edit(changes, kernel, max(repeat, 0)))


def replay_edited(
    trace: Trace,
    options: Options,
    edit: Edit,
    *,
    on_message: Send = lambda message: None,
    on_progress: Callable[[int], None] = lambda call: None,
) -> Report:
    if not (edit.changes or edit.repeat):
        if edit.kernel is not None:
            raise OfftraceError("--kernel picks what to change or time; add --source or --repeat")
        return replay_trace(trace, options, on_message=on_message, on_progress=on_progress)
    from offtrace.replay.tools.edit.session import (
        replay_changed,  # a plain replay needs no NumPy here
    )

    return replay_changed(trace, options, edit, on_message, on_progress)
