"""Tunes a process that runs only offtrace and moves a lot of data."""

import ctypes
import gc
import os

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    """Call it before NumPy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads would spin as it loads
    # Otherwise freed chunks go back to the kernel, and page faults cost more than the copying.
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 8 << 20)
    libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def tune_for_reading() -> None:
    tune_process()
    gc.set_threshold(100_000)  # decoding makes many short-lived objects, and no cycles
