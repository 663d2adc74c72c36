"""The Data tab and its keys: any memory at the selected call, from the trace or a replay."""

import re
from typing import ClassVar

import numpy as np
from textual.binding import Binding, BindingType

from offtrace.replay.tools.history.shapes import parsed_place
from offtrace.replay.tools.history.watch_plan import Spot
from offtrace.tracer.analysis.contents import DTYPES
from offtrace.tracer.analysis.details import Layout
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.model.pausing import Steps
from offtrace.ui.tui.contents import MODES
from offtrace.ui.tui.data_fetching import DataFetching
from offtrace.ui.tui.dialogs import Prompt
from offtrace.ui.tui.links import Focus


class Data(DataFetching):
    TITLE, FIRST_PANE = "Data", "contents"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("full_stop", "seek(1)", "Buffer", key_display=", ."),
        Binding("comma", "seek(-1)", show=False),
        Binding("v", "next_view", "Before/after"),
        Binding("at", "ask_element", "Element"),
        Binding("c", "next_difference(1)", "Change"),
        Binding("C", "next_difference(-1)", show=False),
        Binding("m", "next_mode", "Mode"),
        Binding("t", "next_type(1)", "Type"),
        Binding("T", "next_type(-1)", show=False),
        Binding("w", "ask_width", "Width"),
        Binding("M", "toggle_marks", show=False),
        Binding("exclamation_mark", "first_nan", show=False),
    ]

    @property
    def subject(self) -> int:
        return self.history.chosen.call if self.history.chosen else self._call

    @property
    def memory_name(self) -> str:
        chosen = self.history.chosen
        return chosen.name if chosen else self.item.name if self.item else ""

    def _set(self, layout: Layout, mode: str) -> None:
        offset = self.contents.element * self._itemsize
        for key in self._keys():
            self._layouts[key], self._modes[key] = layout, mode

        def read() -> Steps[None]:
            yield from self._read(Focus(self._call))
            self.contents.put(offset // self._itemsize)

        self.session.perform(self, read())

    def action_next_mode(self) -> None:
        if self.contents.pair:
            mode = self.contents.mode = MODES[(MODES.index(self.contents.mode) + 1) % len(MODES)]
            self._modes |= dict.fromkeys(self._keys(), mode)
            self._redraw()

    def action_next_type(self, step: int) -> None:
        contents = self.contents
        if contents.pair:
            dtype, width, channels, _ = contents.shape
            new = DTYPES[(DTYPES.index(dtype) + step) % len(DTYPES)]
            is_same_size = np.dtype(new).itemsize == self._itemsize
            row = width * len(channels) * self._itemsize // np.dtype(new).itemsize
            layout = contents.shape._replace(dtype=new) if is_same_size else Layout(new, row)
            self._set(layout, contents.mode.replace("hex", "numbers"))

    def action_ask_width(self) -> None:
        def apply(text: str) -> None:
            found = re.fullmatch(r"\s*([1-9][0-9]{0,8})\s*([RGBAX]{2,4})?\s*", text.upper())
            if not found:
                raise OfftraceError(f"write the {hint}")
            layout = Layout(self.contents.shape.dtype, int(found[1]), found[2] or "R")
            if layout.width * len(layout.channels) > len(self.contents.pair or ()):
                raise OfftraceError(
                    f"it has only {counted(len(self.contents.pair or ()), 'element')}"
                )
            self._set(layout, "picture")

        hint = "pixels in a row, and any channels: 640, or 640 RGBA"
        if self.contents.pair:
            self.app.push_screen(Prompt("Width", hint, apply))

    def action_ask_element(self) -> None:
        if self.item:
            hint = "an index such as 512, or a pixel's x and y such as 5,3"
            self.app.push_screen(Prompt("Element", hint, self.go_to_element))

    def go_to_element(self, text: str) -> None:
        if not self.item:
            raise OfftraceError("no memory is shown here")
        self._place = parsed_place(text)
        self._go_to_place()

    def action_next_view(self) -> None:
        if len(self._views) > 1:
            self._view = (self._view + 1) % len(self._views)
            self._redraw()
        elif self._views:
            self.session.tell("There is only one version: this call leaves it as it was.")

    def action_toggle_marks(self) -> None:
        self.contents.marked = not self.contents.marked
        self._redraw()

    def action_next_difference(self, step: int) -> None:
        if pair := self.contents.pair:
            channels = len(self.contents.shape.channels) if self.contents.mode == "picture" else 1
            start = self.contents.element // channels * channels + (channels if step > 0 else -1)
            found = pair.next_mark(start % len(pair), step)
            self._go(found, "Nothing changed here.")

    def action_first_nan(self) -> None:
        if pair := self.contents.pair:
            self._go(pair.first_nan(), "There is no NaN here.")

    def _go(self, element: int | None, missing: str) -> None:
        if element is None:
            self.session.tell(missing)
        else:
            self.contents.put(element)

    def show_history(self) -> None:
        """Of the element under the cursor; in a picture, of all its pixel's channels."""
        item, contents = self.item, self.contents
        if not (item and contents.pair):
            return
        grid, size = contents.grid, self._itemsize
        count = len(grid.channels) if contents.mode == "picture" else 1
        offset = item.offset_in_part(contents.element // count * count * size)
        if not item.part or offset is None:
            self.session.tell("Which device memory these bytes are is not known.", bad=True)
            return
        layout = grid if item.is_whole else Layout(grid.dtype)
        self.history.trace_back(Spot(item.part, offset, count * size), layout)
