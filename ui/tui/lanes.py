"""The lines that a timeline is drawn with."""

import math
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from rich.text import Text

from offtrace.tracer.analysis.text import size_text
from offtrace.tracer.analysis.timeline import Cells, Lane, Timeline
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.symbols import short_name
from offtrace.ui.tui.charts import column
from offtrace.ui.tui.links import fitted, styled
from offtrace.ui.tui.palette import CALL_HUES, KERNEL_HUES

LABEL = 16
_TICK_COLUMNS = 14
_SOLID = 0.75  # of a column
_MEMORY_ROWS = 2


class Window(NamedTuple):
    start: float
    end: float
    columns: int

    def column_of(self, time: float) -> int:
        return min(
            int((time - self.start) * self.columns / (self.end - self.start)), self.columns - 1
        )


def axis_lines(window: Window, marked: int | None = None) -> tuple[Text, Text]:
    rough = (window.end - window.start) * _TICK_COLUMNS / window.columns
    power = 10 ** math.floor(math.log10(max(rough, 1)))
    step = next(power * each for each in (1, 2, 5, 10) if power * each >= rough)
    digits = max(0, 9 - math.floor(math.log10(step)))
    labels, rule = "", [("─", "rule")] * window.columns
    for tick in range(math.ceil(window.start / step) * step, math.ceil(window.end), step):
        x, label = window.column_of(tick), f"{tick / 1e9:.{digits}f} s"
        rule[x] = "┴", "rule"
        if x + len(label) <= window.columns:
            labels = labels.ljust(x) + label
    if marked is not None and window.start <= marked < window.end:
        rule[window.column_of(marked)] = "▼", "key"
    return styled(" " * LABEL, (labels, "faint")), styled(" " * LABEL, *rule)


def _name_and_hue(trace: Trace, number: int) -> tuple[str, str]:
    if number > 0:
        return short_name(trace.labels.get(number)), KERNEL_HUES[(number - 1) % len(KERNEL_HUES)]
    name = trace.table.functions[~number].name
    return name, CALL_HUES[sum(map(ord, name)) % len(CALL_HUES)]


def lane_line(trace: Trace, lane: Lane, cells: Cells, selected: int | None = None) -> Text:
    """Calls too short for a bar are drawn as the lane's utilisation."""
    line = fitted(styled((f" {lane.title}", "object" if lane.is_queue else "")), LABEL)
    columns = zip(
        cells.spans[["call", "name", "failed"]].tolist(), cells.busy.tolist(), strict=True
    )
    for (call, number, failed), run in groupby(columns, key=lambda each: each[0]):
        shares = [share for _, share in run]
        if call < 0:
            line.append(" " * len(shares))
            continue
        name, hue = _name_and_hue(trace, number)
        hue = "text" if call == selected else "red" if failed else hue
        if len(shares) > 1 and sum(shares) >= _SOLID * len(shares):
            label = styled(f"▏{name}" if len(shares) > 4 else "▏")
            line.append(fitted(label, len(shares)).plain, f"on-{hue}")
        else:
            line.append("".join(column(max(share, 0.01)) for share in shares), f"in-{hue}")
    return line


def legend_lines(trace: Trace, lanes: Iterable[Cells], columns: int) -> list[Text]:
    numbers = sorted({n for cells in lanes for n in cells.spans["name"].tolist() if n > 0})
    named = dict.fromkeys(_name_and_hue(trace, number) for number in numbers)
    lines = [styled(" " * LABEL)]
    for name, hue in named:
        key = styled(("■ ", f"in-{hue}"), (name, "faint"))
        if lines[-1].cell_len > LABEL and lines[-1].cell_len + key.cell_len > LABEL + columns:
            lines.append(styled(" " * LABEL))
        lines[-1].append_text(styled(fitted(key, min(key.cell_len, columns)), "  "))
    return lines


def memory_lines(timeline: Timeline, window: Window) -> list[Text]:
    held, peak = timeline.memory(*window)
    titles = styled(" memory"), styled((f" {size_text(peak)} peak", "faint"))
    return [
        styled(
            fitted(title, LABEL),
            ("".join(column(size / peak, _MEMORY_ROWS, row) for size in held), "rule"),
        )
        for row, title in enumerate(titles if peak else ())
    ]
