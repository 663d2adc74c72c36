"""The type and the bounds of a variable, from a Fortran descriptor or from debug information."""

import math
import struct
from collections.abc import Iterator
from typing import NamedTuple

from offtrace.tracer.api.notes import INPUT
from offtrace.tracer.trace.call import Call

# A CFI_cdesc_t of Flang's, after its first word. Each dimension has a lower bound, an extent and
# a stride.
_HEAD, _DIMENSION, _WORD = struct.Struct("<QiBBBx"), struct.Struct("<3q"), 8
_VERSIONS = (20180515, 20240719)
_LARGEST_DESCRIPTOR = 24 + 15 * _DIMENSION.size + 64
_STEMS = {
    **dict.fromkeys(range(1, 25), "int"),
    **dict.fromkeys((25, 27, 28), "float"),
    **dict.fromkeys((34, 35), "complex"),
    **dict.fromkeys((39, 45, 46, 47, 48), "uint"),
}
_FORTRAN_TYPES = {"int": "integer", "uint": "unsigned", "float": "real"}


class Array(NamedTuple):
    """A scalar has no bounds, and neither has an array whose bounds are not known."""

    address: int  # of its first element, on the host
    dtype: str | None  # a complex number counts as its parts
    element_bytes: int
    bounds: tuple[tuple[int, int], ...] = ()  # Fortran's: the lower bound and the extent of each

    @property
    def size(self) -> int:
        return self.element_bytes * math.prod(extent for _, extent in self.bounds)

    @property
    def text(self) -> str:
        """Such as "real(8) (16,-1:6)". Empty without bounds."""
        if not self.bounds:
            return ""
        sides = (f"{low}:" * (low != 1) + str(low + extent - 1) for low, extent in self.bounds)
        return f"{self._type_text} ({','.join(sides)})".strip()

    @property
    def _type_text(self) -> str:
        if not self.dtype:
            return ""
        stem = self.dtype.rstrip("0123456789")
        kind = int(self.dtype.removeprefix(stem)) // 8
        return f"{'complex' if kind < self.element_bytes else _FORTRAN_TYPES[stem]}({kind})"

    def subscripts(self, address: int) -> str | None:
        """Such as "(3,5)". None outside its bounds."""
        if not (self.bounds and 0 <= address - self.address < self.size):
            return None
        rest, indices = (address - self.address) // self.element_bytes, []
        for low, extent in self.bounds:
            rest, index = divmod(rest, extent)
            indices.append(low + index)
        return f"({','.join(map(str, indices))})"

    def shape_of(self, address: int, size: int) -> list[int] | None:
        """The extents of a part of it, if that is a range of its last subscript."""
        inner = [extent for _, extent in self.bounds[:-1]]
        step, offset = self.element_bytes * math.prod(inner), address - self.address
        is_slab = self.bounds and step and not (offset % step or size % step)
        return [*inner, size // step] if is_slab and 0 <= offset <= self.size - size else None


def described_in(call: Call) -> Iterator[Array]:
    """The contiguous arrays whose descriptors the call sends. The first word may go separately."""
    small = {
        note["address"]: note["data"]
        for note in sorted(call.notes(INPUT), key=lambda note: len(note["data"]))
        if len(note["data"]) <= _LARGEST_DESCRIPTOR and isinstance(note["data"], bytes)
    }
    for address, data in small.items():
        if len(data) > _HEAD.size:
            whole = small.get(address - _WORD, b"")[:_WORD] + data
            yield from filter(None, map(_parsed, (data, whole) if whole != data else (data,)))


def _parsed(descriptor: bytes) -> Array | None:
    if len(descriptor) < _WORD + _HEAD.size:
        return None
    element_bytes, version, rank, code, _ = _HEAD.unpack_from(descriptor, _WORD)
    dimensions = descriptor[_WORD + _HEAD.size :][: rank * _DIMENSION.size]
    if version not in _VERSIONS or len(dimensions) != rank * _DIMENSION.size or not element_bytes:
        return None
    bounds, step = [], element_bytes
    for low, extent, stride in _DIMENSION.iter_unpack(dimensions):
        if extent < 1 or (stride != step and extent > 1):
            return None
        bounds.append((low, extent))
        step *= extent
    stem = _STEMS.get(code)
    stem, bits = ("float", 4 * element_bytes) if stem == "complex" else (stem, 8 * element_bytes)
    dtype = f"{stem}{bits}" if stem and bits in (8, 16, 32, 64) else None
    return Array(int.from_bytes(descriptor[:_WORD], "little"), dtype, element_bytes, tuple(bounds))
