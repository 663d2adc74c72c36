"""The keys that find a call: filter, search, go to, and next or previous."""

import re
from collections.abc import Callable

import numpy as np

from offtrace.tracer.analysis.filters import Filter
from offtrace.tracer.analysis.selection import find_call, find_launch
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.columns import Column
from offtrace.ui.tui.calls import Calls
from offtrace.ui.tui.data import Data
from offtrace.ui.tui.dialogs import Prompt
from offtrace.ui.tui.frame import Frame
from offtrace.ui.tui.items import named
from offtrace.ui.tui.kernels import Kernels
from offtrace.ui.tui.lines import Lines
from offtrace.ui.tui.links import Focus, Link
from offtrace.ui.tui.overview import Overview
from offtrace.ui.tui.runs import Runs
from offtrace.ui.tui.timeline import Timeline

_NUMBER = r"(?:call|(launch|l|#))?\s*([0-9]{1,18})"


class Seeking(Frame):
    def action_filter(self) -> None:
        hint = "read   kernel:blur*   buffer#3   thread:4021   >1ms   error   launch   -WORD"
        calls = self._view_of(Calls)
        self.push_screen(
            Prompt("Filter", hint, lambda text: self.follow(Link("filter", text)), calls.filter)
        )

    def _seek(self, steps: Steps[int | None], then: Callable[[int], None], missing: str) -> None:
        def seek() -> Steps[None]:
            found = yield from steps
            self._header.report("seek", "")
            self._tell(missing) if found is None else then(found)

        self.session.perform(
            self, seek(), lambda: self._header.report("seek", "searching… Esc stops")
        )

    def action_search(self) -> None:
        def search(text: str) -> None:
            assert isinstance(pane, Lines)
            pane.sought = text or pane.sought
            self._search(pane, pane.cursor, 1)

        if isinstance(pane := self.focused, Lines):
            self.push_screen(
                Prompt("Search", "any text; n and N go to the next and the previous", search)
            )

    def action_search_again(self, step: int) -> None:
        if isinstance(pane := self.focused, Lines):
            self._search(pane, pane.cursor + step, step)

    def _search(self, pane: Lines, start: int, step: int) -> None:
        def around() -> Steps[int | None]:
            found = yield from pane.find(start, step)
            other_end = 0 if step > 0 else pane.count - 1
            return (yield from pane.find(other_end, step)) if found is None else found

        if pane.sought:
            self._seek(around(), pane.go, f"Not found: {pane.sought}")

    def _select(self, call: int) -> None:
        """Stays in this tab if it can show the call."""
        is_launch = self.session.trace.call(call).launch is not None
        if isinstance(self.view, Data):
            known = next((p.focus for p in self.session.remarks.get(call, ()) if p.focus), None)
            self.view.wanted = known or Focus(call)
        if isinstance(self.view, Calls | Timeline | Data) or (
            is_launch and isinstance(self.view, Kernels | Runs)
        ):
            self.session.call = call
            self.view.update()
        else:
            self.follow(Link("call", call))

    def _select_in_place(self, call: int) -> None:
        """In the Data tab, the same memory stays in view."""
        if isinstance(self.view, Data):
            self.view.wanted, self.session.call = self.view.here(call), call
            self.view.update()
        else:
            self._select(call)

    def _next(
        self, step: int, where: Callable[[Batch], Column], what: str, *, in_place: bool = False
    ) -> None:
        session, select = self.session, self._select_in_place if in_place else self._select
        start = self.view.call + step * (not isinstance(self.view, Overview))
        missing = f"There is no {'later' if step > 0 else 'earlier'} {what}."
        self._seek(find_call(session.trace, start, step, where), select, missing)

    def action_step(self, step: int) -> None:
        self._next(step, lambda batch: batch.columns.depth == 0, "call")

    def action_next_launch(self, step: int) -> None:
        self._next(step, Filter(self.session.trace, "launch").marks, "launch", in_place=True)

    def action_next_output(self, step: int) -> None:
        self._next(step, Filter(self.session.trace, "launch").marks, "launch")

    def action_next_error(self, step: int) -> None:
        failed, remarked = Filter(self.session.trace, "error").marks, list(self.session.remarks)
        self._next(step, lambda b: failed(b) | np.isin(b.columns.id, remarked), "error or finding")

    def action_go_to(self) -> None:
        hint = "812   launch 7   buffer#3" + "   (5, 3)   [512]" * isinstance(self.view, Data)
        self.push_screen(Prompt("Go to", hint, self._go_to))

    def _go_to(self, text: str) -> None:
        data = self.view if isinstance(self.view, Data) else None
        if data and re.fullmatch(r"\s*([(\[].*|\d+, *\d{1,2}|\d+, +\d+)\s*", text):
            data.go_to_element(text)
            return
        trace, text = self.session.trace, text.strip().replace(",", "")
        if text == "q":
            self.exit()
        elif data and self.session.flow and not re.fullmatch(_NUMBER, text.lower()):
            part = named((), self.session.flow, data.call, text)
            self.follow(Link("memory", Focus(data.call, part)))
        elif re.fullmatch(r"[a-z]+#\d+", text):
            self.follow(Link("object", text))
        elif not (found := re.fullmatch(_NUMBER, text.lower())):
            raise OfftraceError("write a call's number, or launch 7, or buffer#3")
        elif found[1]:
            if int(found[2]) >= trace.index.launches:
                there = counted(trace.index.launches, "launch", "launches")
                raise OfftraceError(f"the trace has {there}, counted from 0")
            self._seek(find_launch(trace, int(found[2])), self._jump, "There is no such launch.")
        elif int(found[2]) >= len(trace):
            raise OfftraceError(f"the trace has {counted(len(trace), 'call')}, counted from 0")
        else:
            self._jump(int(found[2]))

    def _jump(self, call: int) -> None:
        depth = len(self._history)
        self._remember()
        self._select(call)
        del self._history[depth + 1 :]
