"""Tells from a device image whether its kernels may add floats in an order that is not fixed."""

import re
from collections.abc import Sequence

_X86_64_ELF = re.compile(rb"\x7fELF.{14}\x3e\0", re.DOTALL)
_REDUCTION = re.compile(rb"__kmpc_reduce|_omp_reduction_")
# `omp atomic` on a float compiles to `lock cmpxchg`, or to a call of the runtime.
_X86_64_ATOMIC = re.compile(rb"\xf0[\x40-\x4f]?\x0f\xb1|__kmpc_(?:atomic|critical)|__atomic_")


def is_unordered(code: Sequence[str | bytes], kernel: str) -> bool | None:
    """One such kernel counts for its whole image. None if a GPU's code may hold atomics."""
    images = [each for each in code if isinstance(each, bytes)]
    on_host = [image for image in images if _X86_64_ELF.match(image)]
    if any(map(_REDUCTION.search, images)) or any(map(_X86_64_ATOMIC.search, on_host)):
        return True
    return False if on_host == images else None
