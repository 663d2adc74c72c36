"""Tells from a device image whether its kernels may add floats in an order that is not fixed."""

import re
from collections.abc import Sequence

from offtrace.replay.backends.omp.elf import code_of

_X86_64_ELF = re.compile(rb"\x7fELF.{14}\x3e\0", re.DOTALL)
_REDUCTION = re.compile(rb"__kmpc_reduce|_omp_reduction_")
# `omp atomic` on a float compiles to `lock cmpxchg`, or to a call of the runtime.
_X86_64_ATOMIC = re.compile(rb"\xf0[\x40-\x4f]?\x0f\xb1|__kmpc_(?:atomic|critical)|__atomic_")
# A `lock` prefix, before an instruction that can have one. F0 FF FF is the end of a small offset.
_X86_64_LOCKED = re.compile(
    rb"\xf0\x66?[\x40-\x4f]?(?:\x0f[\xb0\xb1\xc0\xc1]|[\x01\x09\x21\x29\x31\x80-\x83]|[\xfe\xff][^\xff])"
)


def may_have_atomics(image: bytes) -> bool:
    if not _X86_64_ELF.match(image):
        return True
    return bool(_X86_64_ATOMIC.search(image) or _X86_64_LOCKED.search(code_of(image)))


def is_unordered(code: Sequence[str | bytes], kernel: str) -> bool | None:
    """One such kernel counts for its whole image. None if a GPU's code may hold atomics."""
    images = [each for each in code if isinstance(each, bytes)]
    on_host = [image for image in images if _X86_64_ELF.match(image)]
    if any(map(_REDUCTION.search, images)) or any(map(_X86_64_ATOMIC.search, on_host)):
        return True
    return False if on_host == images else None
