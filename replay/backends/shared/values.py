"""Reads the value of an `--arg`."""

import re

import numpy as np

from offtrace.replay.backends.shared.changes import UnfitError
from offtrace.replay.engine.settings import DTYPES


def value_bytes(which: str, text: str, recorded: bytes, dtype: str | None) -> bytes:
    """An argument's new bytes. Where its type is not known, the value's spelling gives it."""
    named, _, numbers = text.rpartition(":")
    parts = [part.strip() for part in numbers.split(",")]
    is_whole = all(re.fullmatch(r"[-+]?(\d+|0[xX][\da-fA-F]+)", part) for part in parts)
    dtype = named or dtype or _spelt_dtype(which, text, recorded, len(parts), is_whole=is_whole)
    try:
        if dtype not in DTYPES or (not is_whole and "int" in dtype):
            raise ValueError
        with np.errstate(over="raise"):
            data = np.array([_number(part, is_whole=is_whole) for part in parts], dtype).tobytes()
    except (ValueError, OverflowError, FloatingPointError):
        raise UnfitError(
            f"argument {which} is {len(recorded)} bytes of {dtype}, which cannot hold {numbers!r}; "
            "write a value such as 3, 0.5, 1,2,3,4 or float32:3"
        ) from None
    data += bytes(len(data) // 3) * (len(parts) == 3)  # a vector of three has room for four
    if len(data) != len(recorded):
        raise UnfitError(
            f"argument {which} has {len(recorded)} bytes, and {text} as {dtype} has {len(data)}; "
            "give each element, with commas between them"
        )
    return data


def _number(text: str, *, is_whole: bool) -> int | float:
    if is_whole:
        return int(text, 16 if "x" in text.lower() else 10)
    return float(re.sub(r"(?<=[\d.])[fF]$", "", text))


def _spelt_dtype(which: str, text: str, recorded: bytes, count: int, *, is_whole: bool) -> str:
    bits = 8 * len(recorded) // count
    if is_whole and count == 1 and bits in (32, 64):
        old = np.frombuffer(recorded, f"float{bits}")[0]
        if 1e-15 < abs(old) < 1e15:
            raise UnfitError(
                f"the type of argument {which} is not known, and its value reads as the float "
                f"{old}; write float{bits}:{text} or int{bits}:{text}"
            )
    return f"{'float' if not is_whole else 'int' if '-' in text else 'uint'}{bits}"
