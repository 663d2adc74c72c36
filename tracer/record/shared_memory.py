"""The recorder's end of the memory that `agent/layout.py` describes."""

import ctypes
import mmap
import os
import resource
import time
from pathlib import Path

from offtrace.tracer.agent import layout

_SYS_FUTEX, _FUTEX_WAIT, _FUTEX_WAKE = 202, 0, 1
_FUTEX_OWNER_DIED = 0x40000000
_PROCESS_SHARED = _ROBUST = 1
_CLOCK_SOURCES = Path("/sys/devices/system/clocksource/clocksource0/available_clocksource")

_libc = ctypes.CDLL(None)


class SharedMemory:
    """It has no name, so it is gone when the last process that maps it is."""

    def __init__(self, *, calls_only: bool) -> None:
        # Only touched pages take memory, but all of them count against `ulimit -v`.
        unlimited = resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY
        ring_count = 1024 if unlimited else 32
        self.descriptor = os.memfd_create("offtrace")
        os.fchmod(self.descriptor, 0o600)
        os.ftruncate(self.descriptor, layout.SESSION_BYTES + ring_count * layout.RING_BYTES)
        self._mapping = mmap.mmap(self.descriptor, 0)
        self.session = layout.Session.from_buffer(self._mapping)
        self.session.ring_count = ring_count
        self.session.calls_only = calls_only
        self.session.use_cycle_counter = _cycle_counter_is_sound()
        self.session.origin_ns = time.monotonic_ns()
        self.wall_origin_ns = time.time_ns()
        self._life = ctypes.byref(self.session, layout.Session.recorder_life.offset)
        self._doorbell = ctypes.byref(self.session, layout.Session.doorbell.offset)

    def ring(self, index: int) -> memoryview:
        start = layout.SESSION_BYTES + index * layout.RING_BYTES
        return memoryview(self._mapping)[start : start + layout.RING_BYTES]

    def activate(self) -> None:
        """Until `deactivate`, which this thread must call, wrappers record and wait for room."""
        kind = ctypes.create_string_buffer(8)
        _libc.pthread_mutexattr_init(kind)
        _libc.pthread_mutexattr_setpshared(kind, _PROCESS_SHARED)
        _libc.pthread_mutexattr_setrobust(kind, _ROBUST)
        _libc.pthread_mutex_init(self._life, kind)
        _libc.pthread_mutex_lock(self._life)
        self.session.listening = self.session.active = 1

    def deactivate(self) -> None:
        self.session.listening = self.session.active = 0
        _libc.pthread_mutex_unlock(self._life)  # harmless a second time

    def close(self) -> None:
        os.close(self.descriptor)

    def wait_for_doorbell(self, seconds: float) -> None:
        timeout = (ctypes.c_long * 2)(int(seconds), int(seconds % 1 * 1e9))
        _libc.syscall(_SYS_FUTEX, self._doorbell, _FUTEX_WAIT, 0, timeout)
        self.session.doorbell = 0

    def ring_doorbell(self) -> None:
        self.session.doorbell = 1
        _libc.syscall(_SYS_FUTEX, self._doorbell, _FUTEX_WAKE, 1)


def has_ended(control: layout.Control) -> bool:
    """Whether the ring's thread is gone: by its own end, its process's, or an exec."""
    return bool(control.life[0] & _FUTEX_OWNER_DIED)


def _cycle_counter_is_sound() -> bool:
    """The kernel withdraws the counter if it drifts, or differs between cores."""
    return _CLOCK_SOURCES.exists() and "tsc" in _CLOCK_SOURCES.read_text().split()
