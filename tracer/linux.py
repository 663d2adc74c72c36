"""System calls that `os` lacks in a Python built against an old C library, as conda-forge's is."""

import ctypes
import os

_SYS_PIDFD_OPEN = 434  # on every architecture; glibc has a wrapper only since 2.36
_MFD_CLOEXEC = 1

_libc = ctypes.CDLL(None, use_errno=True)


def memfd_create(name: str) -> int:
    return _checked(_libc.memfd_create(os.fsencode(name), _MFD_CLOEXEC))


def pidfd_open(pid: int) -> int:
    return _checked(_libc.syscall(_SYS_PIDFD_OPEN, pid, 0))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def exchange(one: os.PathLike[str], other: os.PathLike[str]) -> bool:
    """Swaps two names. False if one is absent, or the file system cannot."""
    at_cwd, swap = -100, 2
    names = os.fsencode(one), os.fsencode(other)
    return not _libc.renameat2(at_cwd, names[0], at_cwd, names[1], swap)
