"""Tells floats from other bytes, where nothing declares a type."""

import numpy as np

from offtrace.replay.engine.compare import elements
from offtrace.replay.engine.region import Bytes, Mask
from offtrace.replay.engine.settings import POISON

_SAMPLE = 1 << 12
_USUAL = 1e-12, 1e12
# Without their sign: infinity, and the NaN that processors make from numbers.
_FRESH = {"float32": (0x7F800000, 0x7FC00000), "float64": (0x7FF0 << 48, 0x7FF8 << 48)}


def freshly_invalid(data: Bytes, dtype: str) -> Mask:
    """By element. Other NaNs are left out, since small negative integers look like them."""
    bits = elements(data, dtype.replace("float", "uint"))
    return np.isin(bits << 1 >> 1, np.array(_FRESH[dtype], bits.dtype))


def guessed_dtype(data: Bytes) -> str | None:
    """float32 or float64, if nearly all values are of a usual size when read as such."""
    words = elements(data, "uint64")
    words = words[(words != 0) & (words != int.from_bytes(bytes([POISON] * 8)))]
    sample = words[:: len(words) // _SAMPLE + 1].copy().view(np.uint8)
    # The upper half of a double also reads as a usual float, so the lower half decides.
    lower = sample.view(np.uint32)[::2].copy().view(np.uint8)
    could_be_single = _is_usual(sample, "float32")
    if _is_usual(sample, "float64") and not (could_be_single and _is_usual(lower, "float32")):
        return "float64"
    return "float32" if could_be_single else None


def _is_usual(data: Bytes, dtype: str) -> bool:
    with np.errstate(invalid="ignore"):
        sizes = np.abs(elements(data, dtype))
        usual = (sizes > _USUAL[0]) & (sizes < _USUAL[1]) | freshly_invalid(data, dtype)
        return bool(np.count_nonzero(usual) > 0.9 * np.count_nonzero(sizes))
