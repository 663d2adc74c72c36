"""Catches the instruction of a host plugin's kernel that crashes, or that uses certain bytes.

The pages that hold those bytes are protected. An access to other bytes of such a page is let
through, by single-stepping its instruction. The layouts are those of Linux on x86-64.
"""

import contextlib
import ctypes
import mmap
import re
import signal
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from offtrace.replay.engine.region import Mask, Region

_PAGE, _WIDEST_ACCESS, _MOST_STEPS, _MOST_FRAMES = mmap.PAGESIZE, 64, 100_000, 96
_OPEN, _CLOSED = mmap.PROT_READ | mmap.PROT_WRITE, 0
_CRASHES = signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT
_SA_SIGINFO, _SI_KERNEL = 4, 0x80
_CODE, _FAULT_ADDRESS = 1, 2  # positions of words: in siginfo_t, and then in ucontext_t
_INSTRUCTION, _FLAGS, _ERROR = 21, 22, 24
_TRAP_FLAG, _WAS_WRITE = 0x100, 2
# Prefixes, and an opcode that reads the memory which it writes, such as `add` or `cmpxchg`.
_READS_TOO = re.compile(
    rb"[\xf0\x66]*[\x40-\x4f]?(?:\x0f[\xb0\xb1\xc0\xc1]"
    rb"|[\x00\x01\x08\x09\x20\x21\x28\x29\x30\x31\x80-\x83\x86\x87\xc0\xc1\xd0-\xd3\xf6\xf7\xfe\xff])"
)

_Words = ctypes.POINTER(ctypes.c_uint64)
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, _Words, _Words)
_libc = ctypes.CDLL(None)
_libc.mprotect.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int

# Gets the instruction's offset in the device image, and for a bad access the address at fault.
Report = Callable[[int, int | None], None]


class _Action(ctypes.Structure):
    _fields_ = (
        ("handler", _Handler),
        ("mask", ctypes.c_uint64 * 16),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


class _Module(ctypes.Structure):
    _fields_ = (
        ("path", ctypes.c_char_p),
        ("base", ctypes.c_size_t),
        ("symbol", ctypes.c_size_t * 2),
    )


class Watched(NamedTuple):
    """Their pages must hold nothing but device memory."""

    address: int
    mask: Mask
    filling: int  # a byte that no longer holds it has been written
    is_write: bool  # the kind of access to catch


@contextlib.contextmanager
def catching(watched: Watched | None, report: Report) -> Iterator[None]:
    """With nothing watched, it catches a crash."""
    catcher = _Catcher(watched, report)
    action = _Action(_Handler(catcher.handle), flags=_SA_SIGINFO)
    with contextlib.ExitStack() as stack:
        for number in (*_CRASHES, signal.SIGTRAP):
            _libc.sigaction(number, ctypes.byref(action), ctypes.byref(old := _Action()))
            stack.callback(_libc.sigaction, number, ctypes.byref(old), None)
        stack.callback(catcher.stop)
        catcher.start()
        yield


class _Catcher:
    def __init__(self, watched: Watched | None, report: Report) -> None:
        self._watched, self._report = watched, report
        places = watched.address + np.flatnonzero(watched.mask) if watched else np.zeros(0, int)
        self._pages: set[int] = set(np.unique(places // _PAGE * _PAGE).tolist())
        self._opened: list[int] = []  # pages, for the instruction that is being stepped
        self._stored: tuple[int, int | None] | None = None  # where it writes, and its own place
        self._steps_left = _MOST_STEPS
        self._reporting = threading.Lock()  # all of a kernel's threads may crash at once

    def start(self) -> None:
        for page in self._pages:
            _libc.mprotect(page, _PAGE, _CLOSED)

    def stop(self) -> None:
        self._steps_left = 0
        for page in self._pages:
            _libc.mprotect(page, _PAGE, _OPEN)

    def handle(
        self,
        number: int,
        info: "ctypes.Array[ctypes.c_uint64]",
        context: "ctypes.Array[ctypes.c_uint64]",
    ) -> None:
        address = info[_FAULT_ADDRESS]
        if number == signal.SIGTRAP and context[_FLAGS] & _TRAP_FLAG:
            context[_FLAGS] &= ~_TRAP_FLAG
            self._end_step()
        elif number == signal.SIGSEGV and address // _PAGE * _PAGE in self._pages:
            context[_FLAGS] |= _TRAP_FLAG
            self._begin_step(address, context[_INSTRUCTION], bool(context[_ERROR] & _WAS_WRITE))
        else:
            if not self._watched:
                is_access = number == signal.SIGSEGV and info[_CODE] & 0xFFFFFFFF != _SI_KERNEL
                self._found(_place_in_image(context[_INSTRUCTION]), address if is_access else None)
            _libc.signal(number, None)  # it comes again, and ends the worker

    def _begin_step(self, address: int, instruction: int, is_write: bool) -> None:
        assert self._watched
        self._opened.append(page := address // _PAGE * _PAGE)
        _libc.mprotect(page, _PAGE, _OPEN)
        is_read = not is_write or _READS_TOO.match(ctypes.string_at(instruction, 5))
        if not self._steps_left or not (is_write if self._watched.is_write else is_read):
            return
        if self._bytes_at(address, 1, are_intact=True):
            self._found(_place_in_image(instruction))
        elif is_write and self._bytes_at(address, _WIDEST_ACCESS, are_intact=True):
            self._stored = address, _place_in_image(instruction)  # a vector may reach them

    def _end_step(self) -> None:
        stored, self._stored = self._stored, None
        if stored and self._bytes_at(stored[0], _WIDEST_ACCESS, are_intact=False):
            self._found(stored[1])
        if self._steps_left <= 1:
            self.stop()
            return
        self._steps_left -= 1
        while self._opened:
            _libc.mprotect(self._opened.pop(), _PAGE, _CLOSED)

    def _bytes_at(self, address: int, size: int, *, are_intact: bool) -> bool:
        """Whether any watched ones are there, within the page that is open."""
        assert self._watched
        start, mask, filling, _ = self._watched
        low = max(address, start)
        high = min(address + size, start + len(mask), address // _PAGE * _PAGE + _PAGE)
        if low >= high or not (here := mask[low - start : high - start]).any():
            return False
        return bool(((Region(low, high - low).read() == filling) == are_intact)[here].any())

    def _found(self, place: int | None, address: int | None = None) -> None:
        with self._reporting:
            if self._steps_left and place is not None:
                self._report(place, address)
            self.stop()


def _place_in_image(instruction: int) -> int | None:
    """Of the instruction, or of the call that led to it, as in memcpy."""
    frames = (ctypes.c_size_t * _MOST_FRAMES)()
    returns = frames[: _libc.backtrace(frames, _MOST_FRAMES)]
    for address in (instruction, *(each - 1 for each in returns)):
        _libc.dladdr(ctypes.c_size_t(address), ctypes.byref(module := _Module()))
        if b"/tmpfile_" in (module.path or b""):  # the plugin's copy of an image
            return int(address - module.base)
    return None
