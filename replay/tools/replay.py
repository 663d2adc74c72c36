"""`replay` with all its flags, for the command and for scripts."""

import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from offtrace.replay.backends.replaying import replay_trace
from offtrace.replay.backends.shared.changes import Changes, Edit
from offtrace.replay.engine import report
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.messages import Send
from offtrace.replay.tools.arguments import (
    Progress,
    TraceOrPath,
    no_progress,
    opened,
    options_from,
)
from offtrace.replay.tools.find_nan.findings import FirstNan
from offtrace.tracer.api.notes import FAULT
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import AnyPath
from offtrace.tracer.trace.reader import Trace

if TYPE_CHECKING:  # only the worker of a plain replay needs it
    from offtrace.replay.engine.run import Probe


@dataclass(frozen=True)
class Accepted:
    """The trace that --accept wrote."""

    path: Path
    replaced: int  # how many results
    check: report.Report  # of its replay here


@dataclass
class Report(report.Report):
    first_nan: FirstNan | None = None  # with --find-nan
    accepted: Accepted | None = None  # with --accept


def replay(
    path: TraceOrPath,
    *,
    device: str | int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    dtype: str | None = None,
    timeout: float | None = None,
    kernel: str | None = None,
    source: AnyPath | None = None,
    build_options: str = "",
    args: Mapping[int | str, object] | None = None,
    global_size: Sequence[int] | None = None,
    local_size: Sequence[int] | None = None,
    teams: int | None = None,
    threads: int | None = None,
    repeat: int = 0,
    sync: bool = False,
    under: str | None = None,
    find_nan: bool = False,
    allow_nan: Sequence[str] = (),
    accept: AnyPath | None = None,
    force: bool = False,
) -> Report:
    """Re-issues a trace's calls in a child process and checks all that comes back.

    The keywords are the command's flags. Without `rtol` and `atol`, the trace's own tolerance
    applies, if it carries one. This runs the code that the trace holds. Raises OfftraceError if
    it cannot begin, or if a change does not fit.
    """
    changes = Changes.given(source, build_options, args, global_size, local_size, teams, threads)
    request = Request(
        options_from(device, rtol, atol, dtype, timeout),
        Edit(changes, kernel, max(repeat, 0)),
        sync=sync,
        under=under,
        find_nan=find_nan,
        allow_nan=(allow_nan,) if isinstance(allow_nan, str) else allow_nan,
        accept=accept,
        force=force,
    )
    with opened(path) as trace:
        return request.run(trace)


@dataclass(frozen=True)
class Request:
    """The flags of a replay, checked against each other. It can run any number of traces."""

    options: Options
    edit: Edit
    sync: bool
    under: str | None
    find_nan: bool
    allow_nan: Sequence[str]
    accept: AnyPath | None
    force: bool

    def __post_init__(self) -> None:
        if self.edit.kernel is not None and not (self.edit.changes or self.edit.repeat):
            raise OfftraceError("--kernel picks what to change or time; add --source or --repeat")
        if self.allow_nan and not self.find_nan:
            raise OfftraceError("--allow-nan names kernels for --find-nan to pass over; add that")
        if self.accept and self.find_nan:
            raise OfftraceError("--find-nan stops before the results that --accept needs; drop one")
        if self.accept and self.edit.changes:
            raise OfftraceError(
                "--accept stores results and not the changes that made them; change the program, "
                "and record it again"
            )
        _tool_command(self.under)

    def run(
        self,
        trace: Trace,
        on_message: Send = lambda message: None,
        on_progress: Progress = no_progress,
    ) -> Report:
        """Each tool is imported only if it is asked for, so that a plain replay starts quickly."""
        if trace.facts(FAULT) and not self.accept:
            return self._recheck(trace, on_message, on_progress)
        return self._run(trace, on_message, on_progress)

    def _recheck(self, trace: Trace, on_message: Send, on_progress: Progress) -> Report:
        """A reduced trace is replayed in the way that shows its fault."""
        from offtrace.replay.tools.reduce.fault import Fault
        from offtrace.replay.tools.reduce.recheck import recheck

        fault = Fault.of(trace)
        assert fault
        timeout = self.options.timeout or (None if self.under else fault.seconds or None)
        request = replace(
            self,
            options=replace(self.options, timeout=timeout),
            sync=self.sync or (fault.is_breakdown and fault.kernel is not None),
            find_nan=self.find_nan or fault.kind == "nan",
        )
        replay = partial(request._run, trace, on_message, on_progress)
        return recheck(trace, fault, self.options, replay, is_edited=bool(self.edit.changes))

    def _run(self, trace: Trace, on_message: Send, on_progress: Progress) -> Report:
        options = replace(self.options, sync=self.sync, under=_tool_command(self.under))

        def replay_with(probe: "Probe | None", hear: Send = lambda message: None) -> report.Report:
            def receive(message: object) -> None:
                hear(message)
                on_message(message)

            probed = replace(options, probes=(probe,) if probe else ())
            if not (self.edit.changes or self.edit.repeat):
                return replay_trace(trace, probed, on_message=receive, on_progress=on_progress)
            from offtrace.replay.tools.edit.session import replay_changed

            return replay_changed(trace, probed, self.edit, receive, on_progress)

        if self.find_nan:
            from offtrace.replay.tools.find_nan.search import search

            found, first_nan = search(trace, self.allow_nan, replay_with)
            return Report(**vars(found), first_nan=first_nan)
        if self.accept:
            from offtrace.replay.tools.accept import accept

            path = Path(self.accept)
            found, replaced, check = accept(trace, path, options, replay_with, force=self.force)
            return Report(**vars(found), accepted=Accepted(path, replaced, check))
        return Report(**vars(replay_with(None)))


def _tool_command(under: str | None) -> tuple[str, ...]:
    try:
        words = tuple(shlex.split(under or ""))
    except ValueError as error:
        raise OfftraceError(f"--under cannot be split into words: {error}") from None
    if words and not shutil.which(words[0]):
        raise OfftraceError(f"--under names {words[0]}, which was not found; install it")
    return words
