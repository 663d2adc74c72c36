"""Draws pictures with half blocks, two dots to a character."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from rich.color import Color
from rich.segment import Segment
from rich.style import Style

from offtrace.tracer.analysis.contents import Values, shares
from offtrace.tracer.analysis.details import Layout
from offtrace.tracer.trace.columns import Column
from offtrace.ui.tui.pair import Pair, Side

# Lightness rises evenly, so it also works in greyscale.
_RAMP = np.array([(20, 12, 70), (55, 80, 150), (35, 150, 150), (120, 205, 95), (250, 240, 120)])
_NAN, _MARK, _UNWRITTEN = (255, 0, 200), (255, 60, 60), ((58, 58, 64), (78, 78, 86))
_DIMMED = 0.4  # of the brightness of what did not change
_FEW = 0.01  # so few marks are painted, and not only left bright
_MOST_SAMPLES = 1 << 21
_LARGEST_SCALE = 16
_BRIGHTEST = 4  # float colours up to this are taken to run from 0 to 1, and to have overshot
_LONE_DISTANCE, _LONE_SHARE = 0.15, 0.7


@dataclass
class Viewport:
    """Which part of a picture is shown. A dot is half a character."""

    width: int = 1  # of the picture, in pixels
    height: int = 1
    columns: int = 1  # of the room, in dots
    rows: int = 1
    zoom: float | None = None  # dots to a pixel; None fits the whole picture
    left: int = 0
    top: int = 0

    @property
    def fitting(self) -> float:
        scale = min(self.columns / self.width, self.rows / self.height, _LARGEST_SCALE)
        return math.floor(scale) if scale > 1 else scale

    @property
    def scale(self) -> float:
        return max(self.zoom or 0, self.fitting)

    @property
    def step(self) -> int:
        """The pixels in a dot."""
        return math.ceil(1 / self.scale)

    def spans(self) -> tuple[int, int]:
        """How many pixels are in view, across and down."""
        across, down = (max(int(dots / self.scale + 1e-6), 1) for dots in (self.columns, self.rows))
        return min(across, self.width), min(down, self.height)

    def zoom_by(self, steps: int, x: int, y: int) -> None:
        """The pixel stays where it is on the screen."""
        old, power = self.scale, math.log2(self.scale)
        power = math.floor(power + 1e-6) + steps if steps > 0 else math.ceil(power - 1e-6) + steps
        self.zoom = min(2.0**power, _LARGEST_SCALE) if 2.0**power > self.fitting else None
        self.left = round(x - (x - self.left) * old / self.scale)
        self.top = round(y - (y - self.top) * old / self.scale)

    def follow(self, x: int, y: int) -> None:
        across, down = self.spans()
        self.left = _start(self.left, x, across, self.width)
        self.top = _start(self.top, y, down, self.height)

    def dots_of(self, x: int, y: int) -> tuple[range, range]:
        def dots(offset: int) -> range:
            first = int(offset * self.scale)
            return range(first, max(int((offset + 1) * self.scale), first + 1))

        return dots(x - self.left), dots(y - self.top)

    def pixel_at(self, column: int, row: int) -> tuple[int, int]:
        x, y = self.left + math.ceil(column / self.scale), self.top + math.ceil(row / self.scale)
        if self.scale > 1:
            x, y = self.left + int(column / self.scale), self.top + int(row / self.scale)
        return min(x, self.width - 1), min(y, self.height - 1)


def _start(start: int, at: int, span: int, side: int) -> int:
    """Scrolls just enough to keep a margin around `at`. A jump centres it."""
    margin = span // 8
    if not start - span // 2 <= at < start + span + span // 2:
        start = at - span // 2
    return max(0, min(max(min(start, at - margin), at + margin + 1 - span), side - span))


def picture_of(pair: Pair, side: Side, layout: Layout, view: Viewport, *, marked: bool) -> Column:
    """The colours of the dots in view, as 0xRRGGBB."""
    across, down = view.spans()
    stride = math.ceil(math.sqrt(across * down * len(layout.channels) / _MOST_SAMPLES))
    rows = slice(view.top, view.top + down, stride)
    columns = slice(view.left, view.left + across, stride)
    edges = [
        (np.arange(max(round(span * view.scale), 1)) / view.scale / stride - 1e-6).clip(0)
        for span in (down, across)
    ]
    values = _crop(side.values, layout, view.height, rows, columns)
    starts = [
        (np.ceil(each) if view.scale < 1 else each + 2e-6).astype(int).clip(max=length - 1)
        for each, length in zip(edges, values.shape, strict=False)
    ]
    levels = _reduced(_levels(values, layout, *pair.extremes), starts)
    colours = _colours(levels, layout.channels, grey=values.dtype == np.uint8)
    if (blank := side.values.unwritten(values)).any():
        squares = np.indices(colours.shape[:2]).sum(axis=0) % 2
        colours = np.where(~_any(~blank, starts)[..., None], np.array(_UNWRITTEN)[squares], colours)
    if marked and pair.marks is not None and 0 < pair.differences < len(pair):
        marks = _any(_crop(Values(pair.marks, "bool"), layout, view.height, rows, columns), starts)
        if marks.mean() < _FEW and view.scale < 2:
            colours[marks] = _MARK
        colours[~marks] *= _DIMMED
    if values.dtype.kind == "f":
        colours[_any(np.isnan(values), starts)] = _NAN
    red, green, blue = np.moveaxis(colours.round().astype(np.int64), -1, 0)
    return np.asarray(red << 16 | green << 8 | blue)


def _crop(values: Values, layout: Layout, height: int, rows: slice, columns: slice) -> Column:
    channels = len(layout.channels)
    count = height * layout.width * channels
    if values.array is not None and count <= len(values):
        return values.array[:count].reshape(height, layout.width, channels)[rows, columns]
    ys, xs = np.arange(height)[rows], np.arange(layout.width)[columns]
    indices = (ys[:, None] * layout.width + xs)[..., None] * channels + np.arange(channels)
    return values.at(indices.clip(max=len(values) - 1))


def _levels(values: Column, layout: Layout, least: float, most: float) -> Column:
    """From 0 to 1."""
    if values.dtype == np.uint8:
        return values * np.float32(1 / 255)
    if values.dtype.kind == "f" and len(layout.channels) > 2 and 0 <= least <= most <= _BRIGHTEST:
        least, most = 0, 1
    with np.errstate(all="ignore"):
        levels = np.nan_to_num(shares(values.astype(float), least, most).clip(0, 1))
    return np.asarray(levels, np.float32)


def _blocks(function: np.ufunc, array: Column, starts: list[Column]) -> Column:
    return np.asarray(function.reduceat(function.reduceat(array, starts[0]), starts[1], axis=1))


def _any(marks: Column, starts: list[Column]) -> Column:
    return np.asarray(_blocks(np.logical_or, marks, starts).any(axis=-1))


def _reduced(levels: Column, starts: list[Column]) -> Column:
    """The mean of each dot's pixels, or a lone outlier among them: that may be the fault."""
    sides = (np.diff(at, append=n).clip(1) for at, n in zip(starts, levels.shape, strict=False))
    counts = np.outer(*sides)[..., None]
    mean = _blocks(np.add, levels, starts) / counts
    if counts.max() < 4:
        return np.asarray(mean)
    around = sliding_window_view(np.pad(mean, ((1, 1), (1, 1), (0, 0)), "edge"), (3, 3), (0, 1))
    spread = _blocks(np.add, levels * levels, starts) - counts * mean * mean
    for extreme, sign in ((np.maximum, 1), (np.minimum, -1)):
        outlier = _blocks(extreme, levels, starts)
        stands_out = sign * (outlier - extreme.reduce(around, axis=(-2, -1))) > _LONE_DISTANCE
        is_lone = (outlier - mean) ** 2 > _LONE_SHARE * spread * (1 - 1 / counts)
        mean = np.where(stands_out & is_lone & (counts >= 4), outlier, mean)
    return np.asarray(mean)


def _colours(levels: Column, channels: str, *, grey: bool) -> Column:
    """`channels` names those of `levels`, such as "BGRA"."""
    if len(channels) > 1:
        planes = [levels[..., channels.find(name)] * (name in channels) * 255 for name in "RGB"]
    elif grey:
        planes = [levels[..., 0] * 255] * 3
    else:
        planes = [
            np.interp(levels[..., 0], np.linspace(0, 1, len(_RAMP)), ramp) for ramp in _RAMP.T
        ]
    return np.stack(planes, axis=-1).astype(float)


@lru_cache(1 << 14)
def _colour(packed: int) -> Color:
    return Color.from_rgb(packed >> 16, packed >> 8 & 255, packed & 255)


@lru_cache(1 << 15)
def _cell(upper: int, lower: int) -> Segment:
    return Segment("▀", Style.from_color(_colour(upper), _colour(lower)))


def line_of(dots: Column, y: int, background: int) -> list[Segment]:
    """Empty below the picture."""
    rows: list[list[int]] = dots[2 * y : 2 * y + 2].tolist()
    return list(map(_cell, rows[0], rows[1] if rows[1:] else repeat(background))) if rows else []


def bracket(character: str, packed: int) -> Segment:
    """A part of the cursor, which stands out from the colour behind it."""
    light = 0.3 * (packed >> 16) + 0.59 * (packed >> 8 & 255) + 0.11 * (packed & 255)
    ink = _colour(0 if light > 140 else 0xFFFFFF)
    return Segment(character, Style(color=ink, bgcolor=_colour(packed), bold=True))
