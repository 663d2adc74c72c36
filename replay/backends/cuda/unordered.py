"""Tells from a kernel's instructions whether it may add floats in an order that is not fixed."""

import contextlib
import re
from collections.abc import Iterable, Sequence

import numpy as np

from offtrace.tracer.api.cuda.images import DamagedImageError, Elf, Part, parts_of
from offtrace.tracer.trace.symbols import bare_name, demangled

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


class UnorderedKernels:
    """Of one image. In PTX, one such kernel counts for all."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self._instructions: dict[str, list[memoryview]] = {}  # for each kind of GPU
        self._in_ptx: bool | None = None
        with contextlib.suppress(DamagedImageError):
            for part in parts:
                self._add(part)

    def _add(self, part: Part) -> None:
        if part.is_ptx:
            self._in_ptx = self._in_ptx or bool(_PTX_ATOMIC.search(part.data()))
        elif not 0 < part.architecture < _FIRST_ARCHITECTURE:
            for name, _, data, *_ in Elf(part.data()).sections:
                if name.startswith(".text."):
                    self._instructions.setdefault(name.removeprefix(".text."), []).append(data)

    def symbol_of(self, kernel: str) -> str:
        bare = bare_name(kernel)
        alike = (each for each in self._instructions if bare in each)
        return next((each for each in alike if demangled(each) == kernel), kernel)

    def is_unordered(self, symbol: str) -> bool | None:
        versions = self._instructions.get(symbol)
        return any(map(has_unordered_atomic, versions)) if versions else self._in_ptx


def is_unordered(code: Sequence[str | bytes], kernel: str) -> bool | None:
    for image in code:
        if isinstance(image, bytes):
            kernels = UnorderedKernels(parts_of(image))
            return kernels.is_unordered(kernels.symbol_of(kernel))
    return None
