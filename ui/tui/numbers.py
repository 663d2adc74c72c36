"""Draws values as a table of numbers or as hex, and summarises them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from rich.text import Text

from offtrace.tracer.analysis.contents import Summary, Values
from offtrace.tracer.analysis.details import Layout
from offtrace.ui.tui.charts import column
from offtrace.ui.tui.details import field_rows
from offtrace.ui.tui.links import BLANK, Row, styled, wrapped
from offtrace.ui.tui.pair import Pair, Side

_HISTOGRAM_ROWS = 4
_FLOAT_CELL = 14


def number_text(value: Any, digits: int = 7) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float | np.floating) else str(value)


@dataclass
class Table:
    """Memory with rows keeps them, and scrolls sideways. Other memory fills each line."""

    pair: Pair
    layout: Layout
    is_hex: bool
    width: int  # of one side, in characters
    left: int = 0  # the first column in view

    @property
    def unit(self) -> int:
        """The cells in an element."""
        return self.pair.subject.values.dtype.itemsize if self.is_hex else 1

    @property
    def has_rows(self) -> bool:
        return bool(self.layout.width) and not self.is_hex

    @property
    def cells(self) -> int:
        return len(self.pair.subject.values.data) if self.is_hex else len(self.pair)

    @property
    def cell_width(self) -> int:
        dtype = self.pair.subject.values.dtype
        if self.is_hex or dtype.kind == "f":
            return 3 if self.is_hex else _FLOAT_CELL
        summaries = [side.summary for side in self.pair.sides]
        limits = (np.iinfo(dtype).min, np.iinfo(dtype).max)
        digits = max(len(str(each)) for each in (self.pair.extremes if all(summaries) else limits))
        label = len(str(self.layout.width)) + (len(self.layout.channels) > 1)
        return max(digits, label * self.has_rows) + 2

    @property
    def gutter(self) -> int:
        """The width of the labels on the left."""
        lines = self.cells // (self.layout.width * len(self.layout.channels) or 1)
        return len(str(lines if self.has_rows else self.cells)) + 2

    @property
    def fitting(self) -> int:
        return max((self.width - self.gutter - 2) // (self.cell_width + self.is_hex), 1)

    @property
    def per_line(self) -> int:
        if self.has_rows:
            return self.layout.width * len(self.layout.channels)
        fitting = self.fitting
        power = fitting if fitting < 4 else 1 << fitting.bit_length() - 1
        return power if self.is_hex else max(power, fitting // 5 * 5)

    @property
    def lines(self) -> int:
        return -(-self.cells // self.per_line)

    def follow(self, cell: int) -> None:
        at, fitting = cell % self.per_line, self.fitting
        left = self.left if self.left - 1 <= at <= self.left + fitting else at - fitting // 2
        self.left = max(0, min(max(min(left, at), at - fitting + 1), self.per_line - fitting))

    def _columns(self) -> range:
        return range(self.left, min(self.left + self.fitting, self.per_line))

    def heading(self) -> Text:
        channels = self.layout.channels
        labels = (
            f"{at // len(channels)}{channels[at % len(channels)] * (len(channels) > 1)}"
            for at in self._columns()
        )
        cells = "".join(label.rjust(self.cell_width) for label in labels)
        return styled((f"{'x':>{self.gutter - 1}} {cells}", "faint"))

    def line(self, side: Side, index: int, cursor: int, *, marked: bool) -> Text:
        values = Values(side.values.data, "uint8") if self.is_hex else side.values
        first, columns = index * self.per_line, self._columns()
        places = np.arange(first + columns.start, min(first + columns.stop, len(values)))
        found, marks = values.at(places), self.pair.marks if marked else None
        label = f"{first:0{self.gutter - 2}x}" if self.is_hex else index if self.has_rows else first
        line = styled((f"{label:>{self.gutter - 1}} ", "faint"))
        blanks = values.unwritten(found).tolist()
        for place, value, is_blank in zip(places.tolist(), found.tolist(), blanks, strict=True):
            text = "·" if is_blank else f"{value:02x}" if self.is_hex else number_text(value)
            role = "error" if value - value != 0 else "" if value and not is_blank else "faint"
            if marks is not None and marks[place // self.unit : place // self.unit + 1].any():
                role = "error" if self.pair.is_comparison or role == "error" else "changed"
            line.append(" " * (self.cell_width - len(text)))
            line.append(text, "element" if place // self.unit == cursor else role)
        if self.is_hex:
            letters = "".join(chr(each) if 32 <= each < 127 else "·" for each in found.tolist())
            line.append_text(
                styled("   " * (len(columns) - len(found)) + "  ", (letters, "string"))
            )
        return line


def summary_rows(s: Summary, dtype: np.dtype, width: int) -> Iterator[Row]:
    fields = [("count", f"{s.count:,}", "")]
    if s.histogram:
        figures = {"min": s.least, "max": s.most, "mean": s.mean}
        fields += [(label, number_text(value), "number") for label, value in figures.items()]
    fields.append(("zeros", f"{s.zeros:,}", ""))
    fields += [("unwritten", f"{s.unwritten:,}", "warning")] * bool(s.unwritten)
    if dtype.kind == "f":
        for label, count in (("NaN", s.nans), ("inf", s.infinities)):
            fields.append((label, f"{count:,}", "error" if count else ""))
    yield from field_rows(
        [(label, styled((text, role)), None) for label, text, role in fields], width
    )
    if s.first_nan is not None:
        yield from wrapped(styled("   "), styled(("! goes to a NaN", "comment")), width)
    if s.histogram:
        yield BLANK
        wide, most = max((width - 2) // len(s.histogram), 1), max(s.histogram)
        for row in range(_HISTOGRAM_ROWS):
            bars = (column(n / most, _HISTOGRAM_ROWS, row) * wide for n in s.histogram)
            yield Row(styled(" ", ("".join(bars), "in-cyan")))
        low, high = f"{s.least:.4g}", f"{s.most:.4g}"
        rest = max(wide * len(s.histogram) - len(low) - 1, 0)
        yield Row(styled((f" {low} {high:>{rest}}", "faint")))
