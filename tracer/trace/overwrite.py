"""Which existing files a trace that is derived from another may replace."""

from collections.abc import Callable
from pathlib import Path

from offtrace.tracer.api.notes import CAPSULE
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import AnyPath, check_output
from offtrace.tracer.trace.frames import NOT_A_TRACE
from offtrace.tracer.trace.reader import Trace


def check_capsule_output(path: AnyPath, source: Trace, *, force: bool) -> None:
    """A capsule replaces only another capsule of the same run."""
    check_derived_output(
        path, source, "a capsule", lambda old: bool(old.facts(CAPSULE)), force=force
    )


def check_accepted_output(path: AnyPath, source: Trace, *, force: bool) -> None:
    """`--accept` replaces only what it wrote earlier from the same launches of the same run."""

    def is_earlier_output(old: Trace) -> bool:
        return "tolerance" in old.meta and old.facts(CAPSULE) == source.facts(CAPSULE)

    kind = "an accepted copy of this trace"
    check_derived_output(path, source, kind, is_earlier_output, force=force)


def check_derived_output(
    path: AnyPath, source: Trace, kind: str, is_of_kind: Callable[[Trace], bool], *, force: bool
) -> None:
    """Raises OfftraceError if `path` exists and is not of this kind and of `source`'s run."""

    def objection(existing: Path) -> str | None:
        if reason := NOT_A_TRACE(existing):
            return reason
        try:
            with Trace(existing) as old:
                if _run_of(old) != _run_of(source):
                    return "is the trace of another run"
                return None if is_of_kind(old) else f"is a trace of this run, but not {kind}"
        except OfftraceError:
            return "is a trace that this offtrace cannot read"

    check_output(path, objection, [source.path], force=force)


def _run_of(trace: Trace) -> tuple[int | None, int | None]:
    return trace.meta.get("wall_origin_ns"), trace.meta.get("rank")
