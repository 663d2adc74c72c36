"""Draws bytes as numbers, a picture or hex, and summarises them."""

from collections.abc import Iterator

import numpy as np
from rich.text import Text

from offtrace.tracer.analysis.contents import (
    Summary,
    Values,
)
from offtrace.tracer.analysis.details import Layout
from offtrace.ui.tui.charts import column
from offtrace.ui.tui.details import field_rows
from offtrace.ui.tui.lines import Lines
from offtrace.ui.tui.links import BLANK, Row, styled, wrapped
from offtrace.ui.tui.pictures import picture_lines

MODES = ("numbers", "picture", "hex")
_HISTOGRAM_ROWS = 5


def _number_text(value: float) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value)


class Contents(Lines):
    def __init__(self) -> None:
        super().__init__("contents", "Data")
        self.values = self._bytes = Values(b"", "uint8")
        self.shape, self.mode = Layout(), MODES[0]
        self.summary: Summary | None = None
        self._picture: list[Text] = []

    def changed(self) -> None:
        self._bytes, self._picture = Values(self.values.data, "uint8"), []
        if self.mode == "picture" and self.summary:
            _, width, channels, _ = self.shape
            room = max(self.room.width - 2, 0), 2 * self.room.height
            pixels = self.values.picture(width, len(channels), *room, self.summary)
            self._picture = picture_lines(pixels, channels, grey=self.values.dtype == np.uint8)
        super().changed()

    @property
    def _shown(self) -> Values:
        return self._bytes if self.mode == "hex" else self.values

    @property
    def _cell(self) -> int:
        if self.mode == "hex":
            return 4
        return (
            14 if self.values.dtype.kind == "f" else len(str(np.iinfo(self.values.dtype).max)) + 2
        )

    @property
    def per_line(self) -> int:
        fitting = (self.room.width - len(str(len(self._shown))) - 4) // self._cell
        return max(fitting, 1) if fitting < 4 else 1 << fitting.bit_length() - 1

    @property
    def count(self) -> int:
        return (
            len(self._picture) if self.mode == "picture" else -(-len(self._shown) // self.per_line)
        )

    def shows_cursor(self) -> bool:
        return self.mode != "picture"

    def line(self, index: int) -> Text:
        if self.mode == "picture":
            return self._picture[index]
        shown, first = self._shown, index * self.per_line
        values = shown.at(np.arange(first, min(first + self.per_line, len(shown)))).tolist()
        digits = len(str(len(shown)))
        if self.mode == "hex":
            pairs = ((f" {value:02x}", "" if value else "faint") for value in values)
            text = "".join(chr(value) if 32 <= value < 127 else "·" for value in values)
            gap = "   " * (self.per_line - len(values))
            return styled((f" {first:0{digits}x} ", "faint"), *pairs, f"{gap}  ", (text, "string"))
        cells = (
            (_number_text(v).rjust(self._cell), "error" if v - v != 0 else "" if v else "faint")
            for v in values
        )
        return styled((f" {first:>{digits}} ", "faint"), *cells)


def summary_rows(s: Summary, dtype: np.dtype, width: int) -> Iterator[Row]:
    fields = [("type", dtype.name, ""), ("count", f"{s.count:,}", "")]
    if s.histogram:
        figures = {"min": s.least, "max": s.most, "mean": s.mean}
        fields += [(label, _number_text(value), "number") for label, value in figures.items()]
    fields.append(("zeros", f"{s.zeros:,}", ""))
    if dtype.kind == "f":
        for label, count in (("NaN", s.nans), ("inf", s.infinities)):
            fields.append((label, f"{count:,}", "error" if count else ""))
    yield from field_rows(
        [(label, styled((text, role)), None) for label, text, role in fields], width
    )
    if s.first_nan is not None:
        hint = f"! goes to the first NaN, at {s.first_nan:,}"
        yield from wrapped(styled("   "), styled((hint, "comment")), width)
    if s.histogram:
        yield BLANK
        wide, most = max((width - 2) // len(s.histogram), 1), max(s.histogram)
        for row in range(_HISTOGRAM_ROWS):
            bars = (column(n / most, _HISTOGRAM_ROWS, row) * wide for n in s.histogram)
            yield Row(styled(" ", ("".join(bars), "in-cyan")))
        low, high = f"{s.least:.4g}", f"{s.most:.4g}"
        rest = max(wide * len(s.histogram) - len(low) - 1, 0)
        yield Row(styled((f" {low} {high:>{rest}}", "faint")))
