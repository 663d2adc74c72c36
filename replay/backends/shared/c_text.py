"""Writes C in which text from a trace stays text."""

import re
from collections.abc import Iterable

import numpy as np

_WIDTH = 100
_SCALARS = {"float32": ("float", "f"), "float64": ("double", "")}


def string(text: str) -> str:
    """Octal escapes have a fixed length, and an escaped question mark makes no trigraph."""
    plain = re.compile(r"[ !#->@-\[\]-~]").fullmatch
    raw = text.encode(errors="surrogateescape")
    return '"{}"'.format("".join(chr(b) if plain(chr(b)) else f"\\{b:03o}" for b in raw))


def comment(text: str) -> str:
    """Nothing is left that could end it, or join lines."""
    return "/* {} */".format(re.sub(r"[^ -~]|[?\\]|\*(?=/)|(?<=/)\*", "_", text))


def number(value: int) -> str:
    value = int(value)
    return hex(value) if value >= 1 << 32 else str(value)


def plus(pointer: str, offset: int) -> str:
    return f"{pointer} {'+' if offset > 0 else '-'} {abs(int(offset))}" if offset else pointer


def array(type_: str, items: Iterable[str]) -> str:
    return f"({type_}[]){{{', '.join(items) or 0}}}"


def pointer_to(data: bytes, dtype: str = "") -> str:
    """As numbers of their type, if that is known and they can be written exactly."""
    if not dtype or len(data) % np.dtype(dtype).itemsize:
        dtype = "int32" if len(data) % 4 == 0 else "uint8"
    values = np.frombuffer(data, dtype)
    if dtype in _SCALARS and np.isfinite(values).all():
        type_, suffix = _SCALARS[dtype]
        return array(type_, (f"{value!s}{suffix}" for value in values))
    if "float" in dtype or values.itemsize == 8:
        bits = 8 * values.itemsize
        return array(f"uint{bits}_t", map(hex, np.frombuffer(data, f"uint{bits}").tolist()))
    return array(f"{dtype}_t", map(str, values.tolist()))


def wrapped(statement: str, indent: str = "    ") -> str:
    """Breaks at its newlines, and where needed after commas that are in no string or comment."""
    lines = [indent]
    for piece in re.findall(r'\n?(?:"[^"]*"|/\*.*?\*/|[^,\n])+,?', statement):
        if piece[0] == "\n" or (lines[-1].strip() and len(lines[-1] + piece) > _WIDTH):
            lines.append(indent + " " * (4 if piece[0] == "\n" else 8) + piece.lstrip())
        else:
            lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines)
