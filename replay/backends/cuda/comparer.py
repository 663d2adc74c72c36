"""Compares device memory on the GPU, piece by piece."""

import ctypes
from functools import cache

import numpy as np

from offtrace.replay.backends.cuda.driver import STATUS, Driver, DriverError
from offtrace.replay.engine import ffi
from offtrace.replay.engine.launch import PIECE_BYTES
from offtrace.tracer.api.cuda.launches import CONFIG

_THREADS, WORD = 256, 8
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
    mul.wide.u32 %at, %block, {_THREADS * WORD};
    mad.wide.u32 %at, %thread, {WORD}, %at;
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


class Comparer:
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
            self._room = self.allocate(size)
            self._size = size if self._room else 0
        return self._room

    def allocate(self, size: int) -> int:
        """0 if the GPU is too full."""
        try:
            return self._driver.ask("cuMemAlloc_v2", size)
        except DriverError as error:
            if error.status != STATUS["CUDA_ERROR_OUT_OF_MEMORY"]:
                raise
        return 0

    def changed_pieces(self, now: int, old: int, size: int) -> list[int]:
        """The marks go just after the old contents."""
        marks = np.zeros(-(-size // PIECE_BYTES), np.uint8)
        self._driver.cuMemsetD8_v2(old + size, 0, len(marks))
        values = np.array([now, old, size, old + size], np.uint64)
        pointers = (ctypes.c_void_p * 4)(*(values.ctypes.data + WORD * n for n in range(4)))
        blocks = -(-size // (_THREADS * WORD))
        config = ffi.c_type(CONFIG)(blocks, 1, 1, _THREADS, 1, 1, 0, None, None, 0)
        self._driver.cuLaunchKernelEx(ctypes.byref(config), self.kernel, pointers, None)
        self._driver.cuMemcpy(marks.ctypes.data, old + size, len(marks))
        return list(np.flatnonzero(marks).tolist())


comparer_of = cache(Comparer)


def room_for(size: int) -> int:
    """For old contents of this size, and their marks."""
    return size + (size // PIECE_BYTES // 256 + 1) * 256
