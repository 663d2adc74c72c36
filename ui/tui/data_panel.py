"""Beside the Data tab's contents: the call's memory, what feeds the call, and a summary."""

from collections.abc import Iterator, Sequence

from offtrace.replay.tools.history.dataflow import Dataflow
from offtrace.tracer.analysis.text import size_text
from offtrace.tracer.trace.call import Call
from offtrace.ui.tui.contents import Contents
from offtrace.ui.tui.feeds import dataflow_at, flow_rows
from offtrace.ui.tui.items import Item
from offtrace.ui.tui.lines import Page
from offtrace.ui.tui.links import BLANK, Focus, Link, Row, fitted, styled, wrapped
from offtrace.ui.tui.numbers import summary_rows
from offtrace.ui.tui.session import Session


class DataPanel(Page):
    def __init__(self, session: Session) -> None:
        super().__init__("about-data", "Memory")
        self.session = session
        self._call, self._remark = 0, ""
        self._flow: Dataflow | None = None
        self._items: Sequence[Item] = ()

    def focus_on(self, item: Item) -> Focus:
        if item.part and not item.piece:
            return Focus(self._call, item.part)
        return Focus(self._call, piece=[each for each in self._items if each.piece].index(item))

    def show_call(
        self, call: Call, items: Sequence[Item], shown: Item | None, contents: Contents, remark: str
    ) -> None:
        self._flow = dataflow_at(self.session, call.id)
        self._remark = remark if contents.pair else ""
        anew, self._call, self._items = call.id != self._call, call.id, items
        self.show(lambda width: list(self._rows(call, shown, contents, width)), anew=anew)

    def _rows(
        self, call: Call, shown: Item | None, contents: Contents, width: int
    ) -> Iterator[Row]:
        session = self.session
        for item in self._items:
            size = f" {size_text(item.size)}" * (width >= 40)
            state = ("written" if width >= 40 else "w") * bool(item.is_written)
            line = styled(
                (" ▶ " if item is shown else "   ", "key"),
                fitted(
                    styled((item.title, "faint" * item.is_added), (size, "faint")),
                    width - 5 - len(state),
                ),
                (f" {state}", "changed"),
            )
            yield Row(line, Link("memory", self.focus_on(item)))
        caveats = session.inspector and session.inspector.caveats
        if gap := self._remark or (caveats and caveats.gap(call.id)):
            yield BLANK
            yield from wrapped(styled((" ! ", "error")), styled((gap, "warning")), width)
        yield from flow_rows(self._flow, width, airy=self.room.height > 24, to_memory=True)
        if contents.pair and (side := contents.shown[-1]).summary:
            yield from [BLANK] * (self.room.height > 24)
            yield Row(styled((f" Values, {side.label}", "bold")))
            yield from summary_rows(side.summary, side.values.dtype, width)
        if departure := caveats and caveats.departure:
            yield BLANK
            yield from wrapped(styled(" "), styled((departure, "comment")), width)
