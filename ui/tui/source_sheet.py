"""A call's line of the program, and the kernel that it launches or whose results it moves."""

import contextlib

from offtrace.replay.tools.history.flow import stem_of
from offtrace.replay.tools.history.shapes import shape_of
from offtrace.tracer.analysis.details import Source
from offtrace.tracer.analysis.sources import host_source, store_lines
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.model.pausing import finished
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.symbols import short_name
from offtrace.ui.tui.dialogs import Sheet
from offtrace.ui.tui.feeds import launch_behind
from offtrace.ui.tui.items import named
from offtrace.ui.tui.session import Session
from offtrace.ui.tui.source import SourceLines


def launch_for(session: Session, call: Call) -> Call | None:
    if call.launch is not None:
        return call
    edge = launch_behind(session, call.id)
    return session.trace.call(edge.call) if edge else None


def source_sheet(session: Session, call: Call, memory: str = "") -> Sheet | None:
    """The lines that store to `memory` are marked."""
    index = session.index
    own = index.details(call).source(call) if index else None
    launch = call if own and own.path is None else launch_for(session, call)
    kernel = index.details(launch).source(launch) if index and launch else None
    host = host_source(session.trace, call)
    host = own if own and own.path and not (host and host.text) else host
    panes: list[tuple[str, Source, list[int]]] = []
    if launch and kernel and (kernel.text or kernel.log):
        if launch.launch is None:
            panes.append(("Source", kernel, []))
        else:
            title = f"Launch {launch.launch} {short_name(launch.kernel)}"
            panes.append((title, kernel, _marks(session, launch, kernel, memory)))
    is_shown = (
        panes
        and kernel
        and kernel.path
        and launch is call
        and own
        and host
        and ((own.path, own.line) == (host.path, host.line))
    )
    if host and not is_shown:
        panes.append((f"Call {call.id}", host, []))
    if not panes:
        return None
    views = [SourceLines(f"source-{number}") for number in range(len(panes))]

    def fill() -> None:
        for view, (title, source, marks) in zip(views, panes, strict=True):
            view.show(source, title, marks)

    return Sheet(views, fill)


def _marks(session: Session, launch: Call, source: Source, memory: str) -> list[int]:
    """A finding may know the very line."""
    problems = session.remarks.get(launch.id, ())
    if known := [problem.kernel_line for problem in problems if problem.kernel_line]:
        return known
    flow, name = session.flow_at(launch.id), ""
    with contextlib.suppress(OfftraceError):
        if flow and memory:
            name = finished(shape_of(flow, named((), flow, launch.id, memory), launch.id)).argument
    return store_lines(source, name or stem_of(memory))
