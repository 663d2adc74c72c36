"""Bars made of characters."""

import math

_UPWARD = " ▁▂▃▄▅▆▇█"


def bar(share: float, width: int) -> str:
    whole, half = divmod(math.ceil(share * max(width, 0) * 2), 2)
    return "━" * whole + "╸" * half


def column(share: float, height: int = 1, row: int = 0) -> str:
    """One character of an upright bar. Rows count from the top, and anything above zero shows."""
    return _UPWARD[max(0, min(8, math.ceil(share * height * 8) - 8 * (height - 1 - row)))]
