"""Rows for the commands that feed a call, and for those that it feeds."""

from collections import Counter
from collections.abc import Iterator

from offtrace.replay.tools.history.dataflow import Dataflow, Edge, dataflow_of
from offtrace.replay.tools.history.flow import Part, stem_of
from offtrace.replay.tools.history.wording import command_text
from offtrace.ui.tui.links import BLANK, Focus, Link, Row, fitted, styled
from offtrace.ui.tui.session import Session

_MOST_DOUBTS = 2


def dataflow_at(session: Session, call: int) -> Dataflow | None:
    """It is surer where a replay has been."""

    def changed(launch: int, part: Part) -> bool | None:
        seen = session.inspector.checkpoints.operands(launch) if session.inspector else None
        if seen is None:
            return None
        return any(each.part.overlaps(part) and each.before is not each.after for each in seen)

    flow = session.flow_at(call)
    return dataflow_of(flow, call, changed) if flow else None


def launch_behind(session: Session, call: int) -> Edge | None:
    """The last launch that wrote what a transfer reads, through any copies."""
    for _ in range(8):
        flow = dataflow_at(session, call)
        if not (edge := next(iter(flow.fed_by if flow else ()), None)) or edge.kind == "launch":
            return edge
        call = edge.call
    return None


def flow_rows(flow: Dataflow | None, width: int, *, airy: bool, to_memory: bool) -> Iterator[Row]:
    for title, edges in (("Fed by", flow.fed_by), ("Feeds", flow.feeds)) if flow else ():
        if edges:
            remark = "  ? = perhaps" * any(not edge.certain for edge in edges)
            yield from [BLANK] * airy
            yield Row(styled((f" {title}", "bold"), (remark, "comment")))
            yield from _edge_rows(edges, width, to_memory)


def _edge_rows(edges: list[Edge], width: int, to_memory: bool) -> Iterator[Row]:
    doubts: Counter[str] = Counter()  # by object
    room = min(max(len(stem_of(edge.object)) for edge in edges), width // 3)
    for edge in edges:
        doubts[edge.object] += not edge.certain
        if not edge.certain and doubts[edge.object] > _MOST_DOUBTS:
            continue
        text, call = (
            command_text(edge),
            f" call {edge.call}" * (edge.kind != "launch" or width > 50),
        )
        text = text.replace("launch ", "#", 1) if width < 40 else text
        line = styled(
            ("   " if edge.certain else " ? ", "faint"),
            fitted(styled((stem_of(edge.object), "object")), room),
            (f" {text}", "kernel" if edge.kind == "launch" else "function"),
            (call * (room + len(text + call) + 4 <= width), "faint"),
        )
        link = (
            Link("memory", Focus(edge.call, edge.object)) if to_memory else Link("call", edge.call)
        )
        yield Row(fitted(line, width), link)
