"""Draws pictures with half blocks, two pixels to a character."""

import numpy as np
from rich.color import Color
from rich.style import Style
from rich.text import Text

from offtrace.tracer.trace.columns import Column

# Lightness rises evenly, so it also works in greyscale.
_RAMP = np.array([(20, 12, 70), (55, 80, 150), (35, 150, 150), (120, 205, 95), (250, 240, 120)])
_NAN = (255, 0, 200)


def picture_lines(pixels: Column, channels: str, *, grey: bool) -> list[Text]:
    """`channels` names those of `pixels`, such as "BGRA"."""
    known = np.nan_to_num(pixels)
    if len(channels) > 1:
        planes = [known[..., channels.find(name)] * (name in channels) * 255 for name in "RGB"]
    elif grey:
        planes = [known[..., 0] * 255] * 3
    else:
        planes = [np.interp(known[..., 0], np.linspace(0, 1, len(_RAMP)), ramp) for ramp in _RAMP.T]
    colours = np.stack(planes, axis=-1).round()
    colours[np.isnan(pixels).any(axis=-1)] = _NAN
    rows = [[Color.from_rgb(*pixel) for pixel in row] for row in colours.tolist()]
    lines = []
    for top in range(0, len(rows), 2):
        below = rows[top + 1] if top + 1 < len(rows) else [None] * len(rows[top])
        line = Text(" ", end="")
        for upper, lower in zip(rows[top], below, strict=True):
            line.append("▀", Style.from_color(upper, lower))
        lines.append(line)
    return lines
