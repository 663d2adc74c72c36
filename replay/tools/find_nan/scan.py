"""Finds NaNs and infinities in memory, also where no float type is declared.

Kernels store floats through `uchar *`, `void *` and structs, and optimised OpenMP images have no
types. There only the bit patterns that processors produce count, since small negative integers are
NaNs too. The neighbouring values then decide whether the pattern is a float.
"""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offtrace.replay.engine.compare import elements
from offtrace.replay.engine.region import Bytes, Mask
from offtrace.replay.engine.settings import POISON

Floats = NDArray[np.floating[Any]]

# Infinity and the default NaN, without the sign bit.
_PATTERNS = {
    "float64": (0x7FF0 << 48, 0x7FF8 << 48),
    "float32": (0x7F800000, 0x7FC00000),
    "float16": (0x7C00, 0x7E00),
}
_USUAL_SIZES = {"float64": (1e-100, 1e100), "float32": (1e-12, 1e12), "float16": (6e-5, 8192)}
_STRUCT_LENGTHS = range(2, 17)  # in elements
_FEWEST_MEMBERS = {"float64": 8, "float32": 8, "float16": 64}  # to tell a member's type


class NonFinite(NamedTuple):
    """Elements of one piece of memory that are NaN or infinite."""

    dtype: str
    basis: Literal["declared", "guessed", "unknown"]  # "unknown": they may not be floats at all
    places: NDArray[np.intp]
    values: Floats

    def replaced_in(self, data: Bytes, number: float) -> Bytes:
        """A copy of the data, with this number in their place."""
        is_short = self.dtype == "bfloat16"  # the upper half of a float32
        value = np.array([number], "float32" if is_short else self.dtype).view(np.uint8)
        value, copy = value[2:] if is_short else value, data.copy()
        copy[: len(data) - len(data) % len(value)].reshape(-1, len(value))[self.places] = value
        return copy

    def nans(self) -> "NonFinite":
        return self.only(np.isnan(self.values))

    def only(self, chosen: Mask) -> "NonFinite":
        return self._replace(places=self.places[chosen], values=self.values[chosen])


def non_finite_in(data: Bytes, declared: str | None, old: Bytes | None = None) -> NonFinite | None:
    """With `old`, only the elements that did not hold the same value there."""
    if declared in _PATTERNS:
        values = elements(data, declared)
        places = _new_places(~np.isfinite(values), values, old)
        return NonFinite(declared, "declared", places, values[places]) if len(places) else None
    return guessed_non_finite(data, declared, old, _PATTERNS)


def guessed_non_finite(
    data: Bytes, declared: str | None, old: Bytes | None, dtypes: Iterable[str]
) -> NonFinite | None:
    readings = (_reading(data, dtype, declared, old) for dtype in dtypes)
    return min(filter(None, readings), key=lambda each: each.basis == "unknown", default=None)


def non_finite_scalar(data: Bytes, declared: str | None) -> NonFinite | None:
    """For an argument passed by value, which has no neighbours to go by."""
    if declared:
        return non_finite_in(data, declared) if declared in _PATTERNS else None
    for dtype in ("float64", "float32"):
        values = elements(data, dtype)
        if len(places := np.flatnonzero(_is_standard(values))):
            return NonFinite(dtype, "guessed", places, values[places])
    return None


def _reading(data: Bytes, dtype: str, declared: str | None, old: Bytes | None) -> NonFinite | None:
    values = elements(data, dtype)
    standard, all_ones = _is_standard(values), _is_all_ones(values)
    places = _new_places(standard | all_ones, values, old)
    if dtype == "float32" and len(places) and _holds_doubles(data):
        places = places[places % 2 == 1]
    if dtype == "float16":
        places = places[elements(data, "int32")[places // 2] != -1]
    if not len(places):
        return None
    found = NonFinite(dtype, "unknown", places, values[places])
    may_be_limit = all_ones[places] & (declared in ("int16", "int32", "int64"))
    if dtype == "float16":  # 16 bits match by chance too often to blame a launch for them
        possible = _among_halves(data, places) & ~may_be_limit
    elif (among_floats := _among_floats(values, places)).any():
        certain = among_floats & ~(all_ones[places] & _in_blank_member(values, places))
        if certain.any():
            return found.only(certain)._replace(basis="guessed")
        possible = among_floats
    else:
        possible = standard[places] | (~may_be_limit & _holds_no_integers(values))
    if not len(_sizes(values)):
        possible |= ~may_be_limit & ~(all_ones[places] & np.signbit(values[places]))
    return found.only(possible) if possible.any() else None


def _new_places(found: Mask, values: Floats, old: Bytes | None) -> NDArray[np.intp]:
    places = np.flatnonzero(found)
    if old is None:
        return places
    before = elements(old, values.dtype.name)[places]
    return np.asarray(places[_bits(values[places]) != _bits(before)])


def _bits(values: Floats) -> NDArray[np.unsignedinteger[Any]]:
    return values.view(f"u{values.itemsize}")


def _is_standard(values: Floats) -> Mask:
    unsigned, (infinity, nan) = _bits(values) << 1 >> 1, _PATTERNS[values.dtype.name]
    return np.asarray((unsigned == infinity) | (unsigned == nan))


def _is_all_ones(values: Floats) -> Mask:
    """NVIDIA's NaN, which is also the largest signed integer. PoCL's half keeps its sign too."""
    bits = _bits(values) << 1 >> 1 if values.dtype == np.float16 else _bits(values)
    return np.asarray(bits == np.iinfo(f"i{values.itemsize}").max)


def _sizes(values: Floats) -> Floats:
    """Magnitudes of the elements that say something about the type."""
    filling = int.from_bytes(bytes([POISON]) * values.itemsize)
    blank = (values == 0) | (_bits(values) == filling) | _is_standard(values) | _is_all_ones(values)
    return np.asarray(np.abs(values[~blank]))


def _is_usual(sizes: Floats) -> Mask:
    least, most = _USUAL_SIZES[sizes.dtype.name]
    return np.asarray((sizes > least) & (sizes < most))


def _look_like_floats(values: Floats, fewest: int = 1) -> bool:
    sizes = _sizes(values)
    return bool(len(sizes) >= fewest and _is_usual(sizes).mean() > 0.9 and np.isfinite(sizes).all())


def _among_floats(values: Floats, places: NDArray[np.intp]) -> Mask:
    """By place: whether the array, or the same member of an array of structs, holds floats."""
    among = np.full(len(places), _look_like_floats(values))
    for length in _STRUCT_LENGTHS:
        for member in np.unique(places[~among] % length):
            if _look_like_floats(values[member::length], _FEWEST_MEMBERS[values.dtype.name]):
                among |= places % length == member
    return among


def _holds_no_integers(values: Floats) -> bool:
    """Small integers read as subnormal numbers, or as NaNs if they are negative."""
    sizes = _sizes(values)
    return bool(len(sizes) and (sizes >= np.finfo(sizes.dtype).tiny).mean() > 0.9)


def _in_blank_member(values: Floats, places: NDArray[np.intp]) -> Mask:
    """By place: whether it may be a member of a struct that never holds an ordinary float."""
    blank = np.zeros(len(places), np.bool_)
    for length in _STRUCT_LENGTHS[: len(values) // _FEWEST_MEMBERS[values.dtype.name]]:
        for member in np.unique(places % length):
            blank |= (places % length == member) & (not len(_sizes(values[member::length])))
    return blank


def _among_halves(data: Bytes, places: NDArray[np.intp]) -> Mask:
    """The upper part of a wider float looks like a half, so the other parts must too."""
    halves, none = elements(data, "float16"), np.zeros(len(places), np.bool_)
    if _holds_doubles(data):
        return none
    if _look_like_floats(halves[::4]):
        parts = (halves[part::4] for part in range(1, 4))
        if all(_look_like_floats(part) or not len(_sizes(part)) for part in parts):
            return ~none
    if any(_look_like_floats(elements(data, dtype)) for dtype in ("float32", "float64")):
        return none
    return _among_floats(halves, places)


def _holds_doubles(data: Bytes) -> bool:
    """The low word of a double is arbitrary bits, which as floats often have wild sizes."""

    def wild_share(words: Floats) -> float:
        sizes = _sizes(words)
        may_be_integer = np.isnan(sizes) | (sizes < np.finfo(np.float32).tiny)
        return float((~_is_usual(sizes) & ~may_be_integer).mean()) if len(sizes) else 0

    words, doubles = elements(data, "float32"), _sizes(elements(data, "float64"))
    if len(doubles) and _is_usual(doubles).mean() > 0.5:
        return wild_share(words[::2]) > 0.25 + wild_share(words[1::2]) / 2
    return False
