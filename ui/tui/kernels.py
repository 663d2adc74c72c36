"""The Kernels tab: kernels, their launches and arguments, and their source."""

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container

from offtrace.tracer.analysis.filters import term
from offtrace.tracer.analysis.stats import KernelStats
from offtrace.tracer.trace.symbols import short_name
from offtrace.ui.tables import time_text
from offtrace.ui.tui.call_list import CallList
from offtrace.ui.tui.charts import bar
from offtrace.ui.tui.details import Details
from offtrace.ui.tui.lines import Lines
from offtrace.ui.tui.links import fitted, styled
from offtrace.ui.tui.session import Session
from offtrace.ui.tui.source import SourceLines
from offtrace.ui.tui.view import View


def _time(kernel: KernelStats) -> int:
    return kernel.host_ns if kernel.device_ns is None else kernel.device_ns


class _KernelList(Lines):
    kernels: Sequence[KernelStats] = ()

    @property
    def count(self) -> int:
        return len(self.kernels)

    def line(self, index: int) -> Text:
        kernel, width = self.kernels[index], self.room.width
        bar_width = max(0, min(width - 40, 16))
        share = _time(kernel) / (max(map(_time, self.kernels)) or 1)
        return styled(
            " ",
            fitted(styled((short_name(kernel.name), "kernel")), width - 20 - bar_width),
            (f"{kernel.launches:>7,}×", "faint"),  # noqa: RUF001
            f"{time_text(_time(kernel)):>9} ",
            (bar(share, bar_width), "in-purple"),
        )


class _LaunchList(CallList):
    def describe(self) -> str:
        return f"{self.count:,}"

    def _line_of(self, call_id: int, width: int) -> Text:
        call, index = self._call(call_id), self.session.index
        run = index.timeline.run_of(call_id) if index else None
        most = (
            next((k.max_ns for k in index.stats.kernels if k.name == call.kernel), 0)
            if index
            else 0
        )
        time = run.duration_ns if run else call.duration_ns
        digits = len(str(self.session.trace.index.launches))
        text = styled(
            f" #{call.launch:<{digits}} ",
            (f"call {call.id:<{len(str(len(self.session.trace)))}}", "faint"),
            f"{time_text(time):>9} ",
        )
        share = run.duration_ns / most if run and most else 0
        return styled(text, (bar(min(share, 1), min(width - text.cell_len - 1, 24)), "in-purple"))


class Kernels(View):
    TITLE, FIRST_PANE = "Kernels", "kernel-list"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._kernels = _KernelList("kernel-list", "Kernels")
        self._launches = _LaunchList(session, "launch-list", "Launches")
        self._details = Details(session, "launch-details", brief=True)
        self._source = SourceLines("kernel-source")
        self._launches.display = False
        self._kernels.moved, self._launches.moved = self._show_kernel, self._show_launch
        self.wanted: str | None = None

    def compose(self) -> ComposeResult:
        with Container(id="launch-side"):
            with Container(id="launch-lists"):
                yield self._kernels
                yield self._launches
            yield self._details
        yield self._source

    def update(self) -> None:
        session = self.session
        self._kernels.placeholder = "No kernel was launched." if session.index else "Adding up…"
        if not session.index or not (kernels := session.index.stats.kernels):
            self._kernels.changed()
            return
        self._kernels.kernels, self._launches.display = kernels, True
        timed = " and ".join(dict.fromkeys(k.clock for k in kernels if k.clock)) or "host"
        self._kernels.entitle("Kernels", f"{timed} time")
        self._kernels.changed()
        names = [kernel.name for kernel in kernels]
        wanted, self.wanted = self.wanted or session.trace.call(session.call).kernel, None
        wanted = next((name for name in names if short_name(name) == wanted), wanted)
        if wanted in names:
            self._kernels.place(names.index(wanted))
        self._show_kernel()

    def _show_kernel(self) -> None:
        if not self._kernels.count:
            return
        name = self._kernels.kernels[self._kernels.cursor].name
        is_named = name in self.session.trace.labels.values()  # or else any launch may be its own
        text = f"launch {term('kernel', name)}" if is_named else "launch"
        if text != self._launches.selection.filter.text:
            self._launches.pick(text, self.session.call)
        else:
            self._launches.catch_up()
            self._launches.show_call(self.session.call)
            self._show_launch()

    def _show_launch(self) -> None:
        session, call_id = self.session, self._launches.call
        if call_id is not None and session.index:
            session.call, call = call_id, session.trace.call(call_id)
            self._details.show_call(call_id)
            self._source.show(session.index.details(call).source(call))
