"""Finds NaNs and infinities in a pool of untyped arrays, such as PyTorch's tensors.

A pool is searched in pieces, each of which is taken to hold one type. Only the words that a launch
changed count, so the other arrays cost little and mislead nobody.
"""

import numpy as np
from numpy.typing import NDArray

from offtrace.replay.engine.compare import elements
from offtrace.replay.engine.launch import PIECE_BYTES
from offtrace.replay.engine.region import Bytes, Mask
from offtrace.replay.engine.settings import POISON
from offtrace.replay.tools.find_nan.scan import NonFinite, guessed_non_finite

_SAMPLE_BYTES = 1 << 13
_MAGNITUDE = 0x7FFF
_NVIDIA_NAN = 0x7FFF  # in both 16-bit types
_FLOAT16, _BFLOAT16 = (0x7C00, 0x7E00), (0x7F80, 0x7FC0)  # infinity and NaN
_PATTERNS = (_NVIDIA_NAN, *(sign | bits for sign in (0, 0x8000) for bits in _FLOAT16 + _BFLOAT16))
_LARGEST_BFLOAT16 = 0x7F7F  # attention masks hold it
_FEWEST_NEIGHBOURS = 16
_NEAR = 0x0800  # a factor of 4 as a float16, and of 65,536 as a bfloat16
_HUGE = 0x7000  # 8,192 as a float16; an eighth of arbitrary bits lie above it


def non_finite_in_pool(data: Bytes, likely: str | None, old: Bytes | None) -> NonFinite | None:
    """All those of the first one's type. With `old`, only where the contents changed."""
    found: list[NonFinite] = []
    for start in range(0, len(data), PIECE_BYTES):
        piece = data[start : start + PIECE_BYTES]
        before = None if old is None else old[start : start + PIECE_BYTES]
        if before is not None:
            changed = elements(piece, "uint64") != elements(before, "uint64")
            if not changed.any():
                continue
            piece = (elements(piece, "uint64") * changed).view(np.uint8)[: len(piece)]
        if each := _in_piece(piece, likely, before):
            width = 2 if each.dtype == "bfloat16" else each.values.itemsize
            found.append(each._replace(places=each.places + start // width))
    if not found:
        return None
    first = min(found, key=lambda each: each.basis == "unknown")
    alike = [each for each in found if each.dtype == first.dtype]
    places, values = zip(*((each.places, each.values) for each in alike), strict=True)
    return first._replace(places=np.concatenate(places), values=np.concatenate(values))


def looks_like_floats(data: Bytes) -> bool:
    """Whether its start does, in any width: the upper 16 bits of a word hold an exponent."""
    upper = elements(data[:512], "uint16")[1::2]
    sizes = upper[_is_telling(upper)] & _MAGNITUDE
    return bool(len(sizes) and ((sizes > 0x0400) & (sizes < _HUGE)).mean() > 0.9)


def _in_piece(piece: Bytes, likely: str | None, old: Bytes | None) -> NonFinite | None:
    halves = elements(piece, "uint16")
    found = _in_halves(halves, likely, old) if _holds_halves(halves, likely) else None
    if found and (likely or not any(_are_mantissas(piece, found.places, 2, w) for w in (4, 8))):
        return found
    found = guessed_non_finite(piece, None, old, ("float64", "float32"))
    if found and found.dtype == "float32" and _are_mantissas(piece, found.places, 4, 8):
        return None
    if found and found.basis == "unknown":
        # No integer but the largest is likely to have such bits, except in a picture.
        is_limit = found.values.view(f"i{found.values.itemsize}") & 0xFFFF == 0xFFFF
        if not is_limit.any() or looks_like_floats(piece[found.places[0] // 128 * 512 :]):
            return found._replace(basis="guessed")
    return found


def _are_mantissas(piece: Bytes, places: NDArray[np.intp], width: int, wider: int) -> bool:
    """Whether these elements are only the low bits of wider floats, as in 2 - 2**-15.

    In an array of their own type, they would be as large as their neighbours.
    """
    parts = wider // width
    if (places % parts == parts - 1).any():
        return False
    start = int(places[0]) // parts * wider
    near = piece[max(start - _SAMPLE_BYTES, 0) : start + _SAMPLE_BYTES]
    tops = elements(near, "uint16")[width // 2 - 1 :: width // 2]
    is_upper = np.arange(len(tops)) % parts == parts - 1
    own, upper = (tops[which & _is_telling(tops)] & _MAGNITUDE for which in (~is_upper, is_upper))
    if len(upper) < _FEWEST_NEIGHBOURS or upper.max() >= _HUGE:
        return False
    is_alike = (own + _NEAR >= upper.min()) & (own <= upper.max() + _NEAR)
    return bool(is_alike.sum() <= len(own) / 2)


def _is_pattern(halves: NDArray[np.uint16]) -> Mask:
    return np.isin(halves, _PATTERNS)


def _is_telling(halves: NDArray[np.uint16]) -> Mask:
    is_blank = (halves == 0) | (halves == POISON * 0x101) | (halves == 0xFFFF)
    return np.asarray(~(is_blank | _is_pattern(halves)))


def _holds_halves(halves: NDArray[np.uint16], likely: str | None) -> bool:
    """The low 16 bits of wider floats are zero or arbitrary; the high ones of integers, blank."""
    start = int((halves != 0).argmax()) // 4 * 4
    sample = halves[start : start + _SAMPLE_BYTES // 2]
    if len(np.flatnonzero(sample)) < len(sample) // 8:  # sparse, so look further
        words = elements(halves.view(np.uint8), "uint64")
        sample = words[words != 0][: _SAMPLE_BYTES // 8].view(np.uint16)
    low, high, lowest = (
        part[_is_telling(part)] & _MAGNITUDE for part in (sample[::2], sample[1::2], sample[::4])
    )
    if not (len(low) or len(high)):
        return bool(_is_pattern(sample[::2]).any())
    if not (len(lowest) and len(high)) or len(low) < (1 if likely else 32):
        return False
    return bool((low >= _HUGE).mean() < 0.05 and (high > 0xFF).mean() > 0.5)


def _in_halves(
    halves: NDArray[np.uint16], likely: str | None, old: Bytes | None
) -> NonFinite | None:
    huge = np.flatnonzero((halves & 0x7C00 == 0x7C00) & (halves & _MAGNITUDE != _LARGEST_BFLOAT16))
    places = huge[_is_pattern(halves[huge])]
    if len(places) < len(huge) / 10:  # arbitrary bits, so the sample was not typical
        return None
    if old is not None:
        places = places[halves[places] != elements(old, "uint16")[places]]
    if not len(places):
        return None
    bits = halves[places]
    is_float16 = np.isin(bits & _MAGNITUDE, _FLOAT16).any()
    if is_float16 or (likely == "float16" and (bits == _NVIDIA_NAN).all()):
        return NonFinite("float16", "guessed", places, bits.view(np.float16))
    return NonFinite("bfloat16", "guessed", places, (bits.astype(np.uint32) << 16).view(np.float32))
