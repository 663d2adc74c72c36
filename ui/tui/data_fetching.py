"""Picks the item that the Data tab shows, and waits for a replay if the trace lacks it."""

import asyncio
import itertools
import sys
from typing import Any

import numpy as np

from offtrace.replay.tools.history.flow import Part
from offtrace.tracer.analysis.contents import carries_data
from offtrace.tracer.analysis.selection import find_call
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.records import HAS_NOTES
from offtrace.ui.tui.comparing import compared_versions
from offtrace.ui.tui.data_display import DataDisplay
from offtrace.ui.tui.items import Item, Versions, describe, items_at, named, narrowed
from offtrace.ui.tui.links import Focus
from offtrace.ui.tui.session import Session, start

_POLL_SECONDS, _TICKS_TO_PROGRESS = 0.02, 15
_ASK = "Enter fetches it by a replay, which runs the trace's code."


def _may_have_data(batch: Batch) -> Column:
    return np.asarray((batch.columns.flags & HAS_NOTES != 0) | (batch.columns.launch >= 0))


def _has_data(call: Call) -> bool:
    return call.launch is not None or carries_data(call)


class DataFetching(DataDisplay):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.wanted: Focus | None = None
        self._unmet: Focus | None = None  # until a replay has brought it
        self._selected = -1  # not `call`, where the selected call has no data
        self._state: object = None

    def here(self, call: int) -> Focus:
        """The same memory and element, at another call."""
        item, size = self.item, self._itemsize
        if not item or not item.part:
            return Focus(call)
        offset = item.offset_in_part(self.contents.element * size) if self.contents.pair else None
        return Focus(
            call, item.part, self._unmet.offset if self._unmet and offset is None else offset
        )

    def _again(self) -> Focus:
        """What is shown now."""
        if self.item and self.item.piece:
            return self._panel.focus_on(self.item)._replace(
                offset=self.contents.element * self._itemsize
            )
        return self.here(self._call)

    def bookmark(self) -> Any:
        return self._again()

    def return_to(self, bookmark: Any) -> None:
        self.wanted = bookmark

    def update(self) -> None:
        session = self.session
        session.want_flow()
        flows = [each.flow and each.flow.calls for each in (session, session.other) if each]
        state = session.index, session.may_run, session.edit, len(session.partners), flows
        focus, self.wanted = self.wanted, None
        if not focus and session.call != self._selected:
            focus = Focus(session.call)
        elif not focus and state != self._state:
            focus = self._unmet or self._again()
        self._state, self._selected = state, session.call
        if not len(session.trace):
            self._selected = -1
            self._say("No call has been recorded.")
        elif focus:
            self._unmet = focus
            self.workers.cancel_group(self, "replay")
            session.perform(self, self._look(focus))

    def _look(self, focus: Focus) -> Steps[None]:
        session, trace = self.session, self.session.trace
        call = trace.call(focus.call)
        items = yield from items_at(session, call)
        if not (items or focus.memory or call.launch is not None):
            near = yield from find_call(trace, call.id + 1, 1, _may_have_data, _has_data)
            if near is None:
                near = yield from find_call(trace, call.id - 1, -1, _may_have_data, _has_data)
            call = call if near is None else trace.call(near)
            items = yield from items_at(session, call)
        self._call = call.id
        if isinstance(focus.memory, Part):
            part, offset = narrowed(focus.memory, focus.offset)
            focus = focus._replace(memory=part, offset=offset)
        self._unmet = focus
        item = self._choose(focus, items)
        self._items, self.item = items, item
        for each in items:
            yield from describe(session, call, each)
        self._versions = (
            (yield from compared_versions(session, call, items, item)) if item else Versions()
        )
        if self._versions.own:
            yield from self._read(focus)
        else:
            self._say(self._why_empty(call))
        if self._versions.is_pending:
            start(self, self._wait, "replay")
        elif not self._versions.needs_replay and (item or session.flow_at(call.id)):
            self._unmet = None

    def _choose(self, focus: Focus, items: list[Item]) -> Item | None:
        """Adds the wanted memory to the items, if the call does not use it."""
        flow, part = self.session.flow_at(self._call), focus.memory
        if isinstance(part, str):
            try:
                part = named(items, flow, self._call, part) if flow else None
            except OfftraceError:
                part = None
        if part:
            same = [item for item in items if item.part == part]
            if found := next((item for item in same if item.is_whole or focus.seek), None):
                return found
            items.insert(0, Item(part.name, part, is_added=True))
            return items[0]
        if focus.piece is not None and (pieces := [item for item in items if item.piece]):
            return pieces[min(focus.piece, len(pieces) - 1)]
        if focus.item is not None and items:
            return items[min(focus.item, len(items) - 1)]
        return max(items, key=lambda i: (not i.piece, bool(i.is_written), i.size), default=None)

    async def _wait(self) -> None:
        """Looks again once a replay has brought more."""
        session, call = self.session, self.session.trace.call(self._call)
        assert self.item
        session.report("fetch", "replaying…")
        try:
            for tick in itertools.count(1):
                await asyncio.sleep(_POLL_SECONDS)
                found = await session.run(compared_versions(session, call, self._items, self.item))
                if not found.is_pending or len(found.own) > len(self._versions.own):
                    break
                if not found.own and not tick % _TICKS_TO_PROGRESS:
                    self._put_message(self._why_empty(call))
                    self.contents.changed()
        finally:
            session.report("fetch", "")
        if focus := self._unmet:
            session.perform(
                self, self._look(self._again() if self._versions.own and not focus.seek else focus)
            )

    def _why_empty(self, call: Call) -> str:
        session, versions = self.session, self._versions
        if session.trace.meta.get("calls_only"):
            return "The trace holds no data: it was recorded with --calls-only."
        if versions.is_pending and session.inspector:
            share = min(session.inspector.position / max(call.id, 1), 0.99)
            return f"Replaying up to call {call.id}… {share:.0%}"
        if versions.needs_replay:
            what = "This launch's memory" if call.launch is not None else "This memory"
            return f"{what} is not recorded in the trace.\n{_ASK}"
        if not session.flow_at(call.id):
            return "Reading the trace…"
        if call.launch is not None and not self.item:
            return "This launch did not run, or was given no memory."
        return versions.remark or "The trace holds no data."

    def action_seek(self, step: int) -> None:
        def seek() -> Steps[None]:
            session = self.session
            used = [item for item in self._items if not item.is_added]
            at = used.index(self.item) + step if self.item in used else (len(used) - 1) * (step < 0)
            if 0 <= at < len(used):
                yield from self._look(self._panel.focus_on(used[at]))
                return
            found = yield from find_call(
                session.trace, self._call + step, step, _may_have_data, _has_data
            )
            if found is None:
                session.tell(f"No {'later' if step > 0 else 'earlier'} call has data.")
                return
            session.call = self._selected = found
            yield from self._look(Focus(found, item=0 if step > 0 else sys.maxsize))

        self.workers.cancel_group(self, "replay")
        self.session.perform(self, seek())
