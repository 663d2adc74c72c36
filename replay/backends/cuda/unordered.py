"""Tells from a kernel's instructions whether it may add floats in an order that is not fixed."""

import contextlib
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from offtrace.tracer.api.cuda.images import DamagedImageError, Elf, parts_of
from offtrace.tracer.trace.symbols import demangled

_PTX_ATOMIC = re.compile(rb"\b(?:atom|red)\.[\w.:]*(?:exch|cas|f16|f32|f64)|\bcp\.reduce")
# Since Volta an instruction has 128 bits, of which the lowest 12 are its opcode.
_INSTRUCTION_BYTES, _FIRST_ARCHITECTURE = 16, 70
_FLOAT_ATOMICS = (0x9A2, 0x9A3, 0x9A6, 0x3B6, 0x3BB)  # with the bulk reductions
_COMPARE_AND_SWAPS = (0x38B, 0x38D, 0x3A9, 0x58D)
_TYPED_ATOMICS = (0x38A, 0x38C, 0x3A8, 0x98A, 0x9A8)
_TYPED_REDUCTION = 0x98E
_FLOAT_TYPES, _EXCHANGE = (3, 4, 6), 8


def has_unordered_atomic(instructions: bytes | memoryview) -> bool:
    words = np.frombuffer(instructions, "<u8", len(instructions) // _INSTRUCTION_BYTES * 2)
    opcode, type_, operation = words[::2] & 0xFFF, words[1::2] >> 9 & 7, words[1::2] >> 23 & 15
    is_atomic, is_float = np.isin(opcode, _TYPED_ATOMICS), np.isin(type_, _FLOAT_TYPES)
    found = np.isin(opcode, _FLOAT_ATOMICS + _COMPARE_AND_SWAPS)
    found |= is_atomic & (is_float | (operation == _EXCHANGE))
    return bool((found | (opcode == _TYPED_REDUCTION) & is_float).any())


@lru_cache(maxsize=4)
def _kernels_in(image: bytes) -> dict[str, list[memoryview]]:
    """Each kernel's instructions, for each kind of GPU."""
    kernels: dict[str, list[memoryview]] = {}
    for part in parts_of(image):
        if not part.is_ptx and not 0 < part.architecture < _FIRST_ARCHITECTURE:
            for section in Elf(part.data()).sections:
                if section.name.startswith(".text."):
                    name = demangled(section.name.removeprefix(".text."))
                    kernels.setdefault(name, []).append(section.data)
    return kernels


def is_unordered(code: Sequence[str | bytes], kernel: str) -> bool | None:
    """In PTX, one such kernel counts for its whole image."""
    for image in code:
        with contextlib.suppress(DamagedImageError):
            if isinstance(image, str):
                continue
            if versions := _kernels_in(image).get(kernel):
                return any(map(has_unordered_atomic, versions))
            if texts := [part.data() for part in parts_of(image) if part.is_ptx]:
                return any(map(_PTX_ATOMIC.search, texts))
    return None
