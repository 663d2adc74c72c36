"""The Kernels tab: kernels, their launches and arguments, and their source."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from offtrace.tracer.analysis.filters import term
from offtrace.tracer.analysis.selection import Selection, SlowestFirst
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

# How kernels can be sorted. The time to enqueue one says nothing of its cost, so it is no order.
_ORDERS: dict[str, Callable[[KernelStats], int]] = {
    "total time": lambda kernel: kernel.device_ns or 0,
    "mean time": lambda kernel: kernel.mean_ns or 0,
    "launches": lambda kernel: kernel.launches,
}


class _KernelList(Lines):
    kernels: Sequence[KernelStats] = ()
    order = "total time"

    @property
    def count(self) -> int:
        return len(self.kernels)

    def line(self, index: int) -> Text:
        kernel, width, weight = self.kernels[index], self.room.width, _ORDERS[self.order]
        time = kernel.mean_ns if self.order == "mean time" else kernel.device_ns
        figures = styled(
            (f"{kernel.launches:>7,}×", "faint"),  # noqa: RUF001
            f"{time_text(time):>9} " if any(each.clock for each in self.kernels) else " ",
        )
        bar_width = max(0, min(width - 22 - figures.cell_len, 16))
        name = fitted(
            styled((short_name(kernel.name), "kernel")), width - 2 - figures.cell_len - bar_width
        )
        share = weight(kernel) / (max(map(weight, self.kernels)) or 1)
        return styled(" ", name, figures, (bar(share, bar_width), "in-purple"))


class _LaunchList(CallList):
    is_slowest_first = False

    def describe(self) -> str:
        return f"{self.count:,}" + " · slowest first" * self.is_slowest_first

    def select(self, text: str) -> Selection:
        times = self.session.device_times()
        if not (times and self.is_slowest_first):
            return super().select(text)
        return SlowestFirst(self.session.trace, text, times)

    def _line_of(self, call_id: int, width: int) -> Text:
        call, index, trace = self._call(call_id), self.session.index, self.session.trace
        text = styled(
            f" #{call.launch:<{len(str(trace.index.launches))}} ",
            (f"call {call.id:<{len(str(len(trace)))}}", "faint"),
        )
        if not (index and (run := index.timeline.run_of(call_id))):
            return styled(text, (f"  {trace.site(call) or ''}", "faint"))
        most = next((k.max_ns for k in index.stats.kernels if k.name == call.kernel), 0)
        text.append(f"{time_text(run.duration_ns):>9} ")
        share = min(run.duration_ns / most, 1) if most else 0
        return styled(text, (bar(share, min(width - text.cell_len - 1, 24)), "in-purple"))


class Kernels(View):
    TITLE, FIRST_PANE = "Kernels", "kernel-list"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("o", "next_order", "Sort")]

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
        clocks = " and ".join(dict.fromkeys(k.clock for k in kernels if k.clock))
        order = self._kernels.order = self._kernels.order if clocks else "launches"
        kernels = sorted(kernels, key=_ORDERS[order], reverse=True)
        self._kernels.kernels, self._launches.display = kernels, True
        how = order.replace("time", f"{clocks} time") if clocks else "launches, as untimed"
        self._kernels.entitle("Kernels", f"by {how}")
        self._kernels.changed()
        names = [kernel.name for kernel in kernels]
        wanted, self.wanted = self.wanted or session.trace.call(session.call).kernel, None
        wanted = next((name for name in names if short_name(name) == wanted), wanted)
        if wanted in names:
            self._kernels.place(names.index(wanted))
        self._show_kernel()

    def action_next_order(self) -> None:
        kernels, launches = self._kernels, self._launches
        if not any(kernel.clock for kernel in kernels.kernels):
            self.session.tell("The trace has no device times to sort by; record with --timing.")
        elif kernels.is_current:
            orders = list(_ORDERS)
            kernels.order = orders[(orders.index(kernels.order) + 1) % len(orders)]
            self.update()
        else:
            launches.is_slowest_first ^= True
            near = -1 if launches.is_slowest_first else self.session.call
            launches.pick(launches.selection.filter.text, near)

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
