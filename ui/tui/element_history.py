"""The pane that lists what changed one element."""

import asyncio
import threading
from collections.abc import Iterator
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType

from offtrace.replay.tools.history.element import Change, History, Tracking, Value
from offtrace.replay.tools.history.watch_plan import Spot
from offtrace.replay.tools.history.wording import command_text, place_text, site_text, value_text
from offtrace.tracer.analysis.details import Layout
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.errors import OfftraceError
from offtrace.ui.tui.lines import Page
from offtrace.ui.tui.links import Focus, Link, Row, fitted, styled, wrapped
from offtrace.ui.tui.numbers import number_text
from offtrace.ui.tui.session import Session, start

_MOST_CHANGES = 400  # around the selected call


class ElementHistory(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "show", "Show"),
        Binding("escape", "close", "Close"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__("element-history", "History")
        self.session, self.display = session, False
        self.call = 0  # that the tab shows

    @property
    def chosen(self) -> Focus | None:
        link = self.link(self.cursor) if self.is_current and self.count else None
        return link.target if link and isinstance(link.target, Focus) else None

    def mark(self, call: int) -> None:
        if call != self.call:
            self.call = call
            self.changed()

    def trace_back(self, spot: Spot, layout: Layout) -> None:
        assert self.session.flow
        tracking = Tracking(self.session.flow, [spot], layout)
        self.display = True
        self.entitle("History")
        self._say("Replaying…", "faint")
        self.screen.set_focus(self)
        start(self, partial(self._replay, tracking), "history")

    def _say(self, text: str, role: str) -> None:
        self.styles.height = 2 + self.styles.gutter.height
        self.show(lambda width: wrapped(styled(" "), styled((text, role)), width))

    async def _replay(self, tracking: Tracking) -> None:
        session, is_cancelled, reached = self.session, threading.Event(), [0]

        def advance(call: int) -> None:
            reached[0] = max(call, 0)
            if is_cancelled.is_set():
                raise OfftraceError("it was cancelled")

        work = asyncio.ensure_future(asyncio.to_thread(tracking.run, session.options, advance))
        try:
            while not (await asyncio.wait([work], timeout=0.2))[0]:
                self._say(f"Replaying… {reached[0] / len(session.trace):.0%}", "faint")
            found = work.result()
        except OfftraceError as error:
            self._say(f"No history: {error}", "error")
            return
        finally:
            is_cancelled.set()
            work.cancel()
        about = f"{found.object}{place_text(found)}"
        about += " in A" if session.other else " without the edit" * bool(session.edit)
        self.entitle(f"History of {about}", counted(len(found.changes), "change"))
        self.show(lambda width: list(self._rows(found, tracking.spots, width)))
        self.styles.height = max(self.count, 1) + self.styles.gutter.height
        links = [(at, row.link.target) for at, row in enumerate(self.rows) if row.link]
        earlier = [
            at for at, focus in links if isinstance(focus, Focus) and focus.call <= self.call
        ]
        self.cursor = max(earlier, default=self.cursor)
        self.call_after_refresh(lambda: self.place(self.cursor))

    def _rows(self, found: History, spots: list[Spot], width: int) -> Iterator[Row]:
        for role, texts in (("error", found.gaps), ("warning", found.notes)):
            for text in texts:
                yield from wrapped(styled((" ! ", role)), styled((text, role)), width)
        if not found.changes:
            yield Row(styled((" No command changed it.", "faint")))
        middle = sum(change.call <= self.call for change in found.changes)
        first = max(middle - _MOST_CHANGES // 2, 0)
        changes = found.changes[first : first + _MOST_CHANGES]
        digits = len(str(len(self.session.trace)))
        command_width = min(max((len(command_text(c)) for c in changes), default=0), width // 3)
        site_width = max((len(site_text(c)) for c in changes), default=0) * (width >= 100)

        def where(change: Change) -> str:
            is_elsewhere = (change.pixel or change.element) != (found.pixel or found.element)
            return change.object + place_text(change) * is_elsewhere

        where_width = max(map(len, map(where, changes)), default=0)
        if first:
            yield Row(styled((f" {first:,} earlier changes are left out.", "comment")))
        for change, spot in zip(changes, spots[first:], strict=False):
            role = "kernel" if change.kind == "launch" else "function"
            line = styled(
                (" ▶ " if change.call == self.call else "   ", "key"),
                (f"{change.call:>{digits}}  ", "faint"),
                fitted(styled((command_text(change), role)), command_width),
                (f"  {site_text(change):{site_width}}" * bool(site_width), "faint"),
                (f"  {where(change):{where_width}}  ", "object"),
            )
            link = Link("memory", Focus(change.call, spot.whole, spot.offset))
            yield Row(styled(line, *_values(change, width - line.cell_len)), link)
        if rest := len(found.changes) - first - len(changes):
            yield Row(styled((f" {rest:,} later changes are left out.", "comment")))

    async def action_show(self) -> None:
        if self.chosen:
            await self.app.run_action("choose")

    def action_close(self) -> None:
        self.workers.cancel_group(self, "history")
        self.display = False
        self.screen.set_focus(self.screen.query_one("#contents"))


def _values(change: Change, room: int) -> list[tuple[str, str]]:
    """As much of the old and the new value as fits."""

    def short(value: Value | None) -> str:
        if isinstance(value, list):
            return f"({', '.join(number_text(each, 3) for each in value)})"
        return value_text(value)

    forms = (
        (value_text(change.before), value_text(change.value)),
        (short(change.before), short(change.value)),
    )
    fitting = (form for form in forms if len(" → ".join(form)) <= room)
    old, new = next(fitting, ("", short(change.value)))
    role = "error" if "n" in new else "number"  # as in nan and inf
    return [(f"{old} → " * bool(old), "faint"), (new, role)]
