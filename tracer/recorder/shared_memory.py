"""The recorder's end of the memory that `agent/layout.py` describes."""

import ctypes
import functools
import mmap
import os
import re
import time
import zlib
from pathlib import Path

from offtrace.tracer import agent, linux
from offtrace.tracer.agent import layout
from offtrace.tracer.errors import RecordError
from offtrace.tracer.recorder import procfs
from offtrace.tracer.recorder.options import Options

HOME = "offtrace-home"
_NEVER = 1 << 63
_SYS_FUTEX, _FUTEX_WAIT, _FUTEX_WAKE = 202, 0, 1
_FUTEX_OWNER_DIED = 0x40000000
_PROCESS_SHARED = _ROBUST = 1
_CLOCK_SOURCES = Path("/sys/devices/system/clocksource/clocksource0/available_clocksource")

_libc = ctypes.CDLL(None)


@functools.cache
def home_name() -> str:
    """Tells apart the builds of the agent, which must match the recorder's table and layout."""
    try:
        return f"{HOME}-{zlib.crc32((agent.BUILT / agent.AGENT_LIBRARY).read_bytes()):08x}"
    except FileNotFoundError:
        raise RecordError("offtrace's agent is not built; run `make` or install it again") from None


class SharedMemory:
    """It has no path, so it is gone when the last process that maps it is."""

    def __init__(
        self, options: Options, *, mid_run: bool, is_home: bool = True, limited_like: int = 0
    ) -> None:
        """`limited_like` is the process whose `ulimit -v` counts, if not this one."""
        # Only touched pages take memory, but all of them count against that limit.
        limits = procfs.read(limited_like or os.getpid(), "limits")
        ring_count = 32 if re.search(r"Max address space +\d", limits) else 1024
        name = home_name() if is_home else "offtrace-guest"
        try:
            self.descriptor = linux.memfd_create(name)
            os.fchmod(self.descriptor, 0o600)
            os.ftruncate(self.descriptor, layout.SESSION_BYTES + ring_count * layout.RING_BYTES)
            self._mapping = mmap.mmap(self.descriptor, 0)
        except OSError as error:
            raise RecordError(
                f"cannot set up shared memory: {error.strerror}; raise `ulimit -f` and `ulimit -v`"
            ) from None
        self.session = layout.Session.from_buffer(self._mapping)
        self.session.ring_count = ring_count
        self.session.calls_only = options.get("calls_only", False)
        self.session.timing = options.get("timing", False)
        self.session.keep_outputs = options.get("keep_outputs", False)
        self._has_window = bool(options.get("launches") or options.get("kernel"))
        self._was_armed = False
        self.session.mid_run = mid_run or self._has_window
        first, end = options.get("launches") or (0, None)
        self.session.first_launch = min(first, _NEVER)
        self.session.end_launch = _NEVER if end is None else min(end, _NEVER)
        glob = os.fsencode(options.get("kernel") or "")[: len(self.session.kernel_glob) - 1]
        self.session.kernel_glob[: len(glob)] = glob
        self.session.use_cycle_counter = _cycle_counter_is_sound()
        self.session.origin_ns = time.monotonic_ns()
        self.wall_origin_ns = time.time_ns()
        self._life = ctypes.byref(self.session, layout.Session.recorder_life.offset)
        self._doorbell = ctypes.byref(self.session, layout.Session.doorbell.offset)

    def ring(self, index: int) -> memoryview:
        start = layout.SESSION_BYTES + index * layout.RING_BYTES
        return memoryview(self._mapping)[start : start + layout.RING_BYTES]

    def listen(self) -> None:
        """Until `stop_listening`, which this thread must call, wrappers wait for room."""
        kind = ctypes.create_string_buffer(8)
        _libc.pthread_mutexattr_init(kind)
        _libc.pthread_mutexattr_setpshared(kind, _PROCESS_SHARED)
        _libc.pthread_mutexattr_setrobust(kind, _ROBUST)
        _libc.pthread_mutex_init(self._life, kind)
        _libc.pthread_mutex_lock(self._life)
        self.session.listening = 1

    def start_recording(self) -> None:
        """At once, or when the window opens."""
        self.session.armed = self._was_armed = bool(self.session.mid_run)
        self.session.active = not self._has_window

    @property
    def window_has_closed(self) -> bool:
        return self._was_armed and not self.session.armed

    def stop_recording(self) -> None:
        """Calls that have begun are still written to their end."""
        self.session.armed = self.session.active = 0

    def stop_listening(self) -> None:
        """Also frees the streams: a program that runs on keeps the mapping."""
        self.stop_recording()
        self.session.listening = self.session.timing = 0
        _libc.pthread_mutex_unlock(self._life)  # harmless a second time
        for index in range(self.session.rings_used):
            start = layout.SESSION_BYTES + index * layout.RING_BYTES + layout.HEADS_AT
            self._mapping.madvise(mmap.MADV_REMOVE, start, layout.RING_BYTES - layout.HEADS_AT)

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


def is_held(life: "ctypes.Array[ctypes.c_uint32]") -> bool:
    return bool(life[0]) and not life[0] & _FUTEX_OWNER_DIED


def _cycle_counter_is_sound() -> bool:
    """The kernel withdraws the counter if it drifts, or differs between cores."""
    return _CLOCK_SOURCES.exists() and "tsc" in _CLOCK_SOURCES.read_text().split()
