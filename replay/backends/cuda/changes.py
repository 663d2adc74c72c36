"""Finds on the GPU what a launch changed. A pool is too large to read back for each launch."""

import ctypes
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from offtrace.replay.backends.cuda.driver import STATUS, Driver, DriverError
from offtrace.replay.backends.cuda.memory import Memory
from offtrace.replay.backends.cuda.operands import Operand
from offtrace.replay.engine import ffi
from offtrace.replay.engine.launch import PIECE_BYTES
from offtrace.replay.engine.region import Bytes, Region
from offtrace.tracer.api.cuda.launches import CONFIG

_THREADS, _WORD = 256, 8
# Each thread compares one word, and marks its piece if that differs.
_PTX = f"""
.version 7.0
.target sm_52
.address_size 64
.visible .entry mark(.param .u64 now, .param .u64 old, .param .u64 bytes, .param .u64 marks)
{{
    .reg .pred %stop;
    .reg .b32 %block, %thread;
    .reg .b64 %at, %a, %b;
    mov.u32 %block, %ctaid.x;
    mov.u32 %thread, %tid.x;
    mul.wide.u32 %at, %block, {_THREADS * _WORD};
    mad.wide.u32 %at, %thread, {_WORD}, %at;
    ld.param.u64 %a, [bytes];
    setp.ge.u64 %stop, %at, %a;
    @%stop ret;
    ld.param.u64 %a, [now];
    ld.param.u64 %b, [old];
    add.u64 %a, %a, %at;
    add.u64 %b, %b, %at;
    ld.u64 %a, [%a];
    ld.u64 %b, [%b];
    setp.eq.u64 %stop, %a, %b;
    @%stop ret;
    ld.param.u64 %a, [marks];
    div.u64 %at, %at, {PIECE_BYTES};
    add.u64 %a, %a, %at;
    mov.u32 %block, 1;
    st.u8 [%a], %block;
    ret;
}}
""".encode()


class _Comparer:
    """Its kernel, and room on the GPU for the old contents."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._room, self._size = driver, 0, 0
        try:
            module = driver.ask("cuModuleLoadData", _PTX)
            self.kernel = driver.ask("cuModuleGetFunction", module, b"mark")
        except DriverError:  # as with CUDA_DISABLE_PTX_JIT
            self.kernel = 0

    def room(self, size: int) -> int:
        """0 if the GPU is too full."""
        if size > self._size:
            if self._room:
                self._driver.cuMemFree_v2(self._room)
            self._room = self._size = 0
            try:
                self._room, self._size = self._driver.ask("cuMemAlloc_v2", size), size
            except DriverError as error:
                if error.status != STATUS["CUDA_ERROR_OUT_OF_MEMORY"]:
                    raise
        return self._room

    def changed_pieces(self, now: int, old: int, size: int) -> list[int]:
        """The marks go just after the old contents."""
        marks = np.zeros(-(-size // PIECE_BYTES), np.uint8)
        self._driver.cuMemsetD8_v2(old + size, 0, len(marks))
        values = np.array([now, old, size, old + size], np.uint64)
        pointers = (ctypes.c_void_p * 4)(*(values.ctypes.data + _WORD * n for n in range(4)))
        blocks = -(-size // (_THREADS * _WORD))
        config = ffi.c_type(CONFIG)(blocks, 1, 1, _THREADS, 1, 1, 0, None, None, 0)
        self._driver.cuLaunchKernelEx(ctypes.byref(config), self.kernel, pointers, None)
        self._driver.cuMemcpy(marks.ctypes.data, old + size, len(marks))
        return list(np.flatnonzero(marks).tolist())


_comparer = cache(_Comparer)


def _room_for(size: int) -> int:
    return size + (size // PIECE_BYTES // 256 + 1) * 256


class Watch:
    """Make it before the launch. Small operands are simply read."""

    def __init__(self, driver: Driver, memory: Memory, operands: Sequence[Operand]) -> None:
        self._memory, self._operands, self._comparer = memory, operands, _comparer(driver)
        large = [
            each
            for each in operands
            if each.size > PIECE_BYTES and not (each.key | each.size) % _WORD
            if self._comparer.kernel and not memory.globals.find(each.key)
        ]
        room = self._comparer.room(sum(_room_for(each.size) for each in large))
        self._copies: dict[int, int] = {}
        for each in large if room else ():
            driver.cuMemcpy(room, each.key, each.size)
            self._copies[each.key], room = room, room + _room_for(each.size)
        self._read = {each.key: each.read() for each in operands if each.key not in self._copies}

    def changes(self) -> Iterator[tuple[Operand, Bytes, Bytes]]:
        for each in self._operands:
            if not (copy := self._copies.get(each.key)):
                yield each, self._read[each.key], each.read()
                continue
            for number in self._comparer.changed_pieces(each.key, copy, each.size):
                start = number * PIECE_BYTES
                size = min(PIECE_BYTES, each.size - start)
                old, new = (self._memory.read(Region(at + start, size)) for at in (copy, each.key))
                yield each, old, new

    def inputs(self) -> dict[int, Bytes]:
        sizes = {each.key: each.size for each in self._operands}
        copied = {k: self._memory.read(Region(at, sizes[k])) for k, at in self._copies.items()}
        return self._read | copied
