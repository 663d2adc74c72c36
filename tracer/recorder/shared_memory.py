"""The recorder's end of the memory that `agent/layout.py` describes."""

import ctypes
import errno
import functools
import mmap
import os
import time
import zlib
from pathlib import Path

from offtrace.tracer import agent, linux
from offtrace.tracer.agent import layout
from offtrace.tracer.agent.arch import cpu
from offtrace.tracer.errors import RecordError
from offtrace.tracer.recorder.last import Last, causes_of, last_of
from offtrace.tracer.recorder.options import Options
from offtrace.tracer.trace import packing

HOME = "offtrace-home"
_BYTES_WITHOUT_A_LAUNCH = 1 << 30
_NEVER = 1 << 63
_RINGS_IN_A_MAPPING = 8  # each mapping takes address space, and a descriptor
_FUTEX_WAIT, _FUTEX_WAKE = 0, 1
_MAP_FIXED = 0x10
_FUTEX_OWNER_DIED = 0x40000000
_PROCESS_SHARED = _ROBUST = 1
_CLOCK_SOURCES = Path("/sys/devices/system/clocksource/clocksource0/available_clocksource")

_libc = ctypes.CDLL(None)
_map = ctypes.CFUNCTYPE(*[ctypes.c_long] * 7)(("mmap", _libc))


@functools.cache
def home_name() -> str:
    """Identifies the agent's build, which must match the recorder's table and layout."""
    try:
        return f"{HOME}-{zlib.crc32((agent.BUILT / agent.AGENT_LIBRARY).read_bytes()):08x}"
    except FileNotFoundError:
        raise RecordError("offtrace's agent is not built; run `make` or install it again") from None


class SharedMemory:
    """It has no path, so it is gone when the last process that maps it is."""

    def __init__(self, options: Options, *, mid_run: bool, is_home: bool = True) -> None:
        self.last, causes = last_of(options), causes_of(options)
        name = home_name() if is_home else "offtrace-guest"
        try:
            self.descriptor = linux.memfd_create(name)
            os.fchmod(self.descriptor, 0o600)
            os.ftruncate(self.descriptor, _ring_offset(layout.RING_COUNT))
            header = mmap.mmap(self.descriptor, layout.SESSION_BYTES)
        except OSError as error:
            raise RecordError(
                f"cannot set up shared memory: {error.strerror}; raise `ulimit -f`"
            ) from None
        self.session = layout.Session.from_buffer(header)
        self._mappings: dict[int, mmap.mmap] = {}
        self._heads: dict[int, mmap.mmap] = {}
        self.session.calls_only = options.get("calls_only", False)
        self.session.timing = options.get("timing", False)
        self.session.keep_outputs = options.get("keep_outputs", False)
        self.session.sanitize = options.get("sanitize", False)
        self.session.keep_stacks = options.get("stacks", True)
        if not options.get("cuda", True):
            self._leave_out("cuda")
        self._has_window = bool(options.get("launches") or options.get("kernel"))
        self._was_armed = False
        self.session.mid_run = mid_run or self._has_window or bool(self.last)
        self.session.stop_on = causes
        if self.last:
            self._roll(self.last)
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

    def _roll(self, last: Last) -> None:
        self.session.rolls = self.session.segment = 1
        self.session.launch_limit, self.session.time_limit_ns = last.launches, last.time_ns
        self.session.idle_byte_limit = _BYTES_WITHOUT_A_LAUNCH
        self.session.byte_limit = int(layout.SEGMENT_SHARE * last.size)

    def _leave_out(self, api: str) -> None:
        table = packing.unpack((agent.BUILT / agent.TABLE_FILE).read_bytes())
        apis = [function["api"] for function in table["functions"]]
        self.session.first_left_out = apis.index(api)
        self.session.functions_left_out = apis.count(api)

    def ring(self, index: int) -> memoryview:
        group, place = divmod(index, _RINGS_IN_A_MAPPING)
        if group not in self._mappings:
            size, offset = _RINGS_IN_A_MAPPING * layout.RING_BYTES, _ring_offset(index - place)
            self._mappings[group] = mmap.mmap(self.descriptor, size, offset=offset)
        return memoryview(self._mappings[group])[place * layout.RING_BYTES :][: layout.RING_BYTES]

    def heads(self, index: int) -> mmap.mmap:
        """A ring's heads twice in a row, so that any stretch of them is one array."""
        if index not in self._heads:
            size, offset = (
                layout.PAYLOAD_AT - layout.HEADS_AT,
                _ring_offset(index) + layout.HEADS_AT,
            )
            room = self._heads[index] = mmap.mmap(-1, 2 * size, mmap.MAP_PRIVATE)
            start = ctypes.addressof(ctypes.c_char.from_buffer(room))
            for at in (start, start + size):
                flags = mmap.MAP_SHARED | _MAP_FIXED
                if _map(at, size, mmap.PROT_READ, flags, self.descriptor, offset) != at:
                    raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))
        return self._heads[index]

    def thread_has_ended(self, index: int) -> bool:
        """Whether the thread has exited, or its process has exited or called exec."""
        return bool(self.session.ring_lives[index * layout.LIFE_WORDS] & _FUTEX_OWNER_DIED)

    def free_ring(self, index: int) -> None:
        """Hands the ring to the next thread. Its state changes last."""
        self.ring(index)[: layout.CONTROL_BYTES] = bytes(layout.CONTROL_BYTES)
        self.session.ring_lives[index * layout.LIFE_WORDS] = 0
        self.session.ring_states[index] = layout.RING_FREE

    def listen(self) -> None:
        """Makes wrappers wait for room, until this same thread calls `stop_listening`."""
        kind = ctypes.create_string_buffer(8)
        _libc.pthread_mutexattr_init(kind)
        _libc.pthread_mutexattr_setpshared(kind, _PROCESS_SHARED)
        _libc.pthread_mutexattr_setrobust(kind, _ROBUST)
        _libc.pthread_mutex_init(self._life, kind)
        _libc.pthread_mutex_lock(self._life)
        self.session.listening = 1

    def start_recording(self) -> None:
        """Recording starts now, or when the window opens."""
        self.session.armed = self._was_armed = bool(self.session.mid_run)
        self.session.active = not self._has_window

    @property
    def window_has_closed(self) -> bool:
        return (self._was_armed and not self.session.armed) or bool(self.session.stopped_on)

    def close_window(self) -> None:
        """Any thread may call this. The recorder's then finishes the file."""
        self._was_armed = True
        self.stop_recording()
        self.ring_doorbell()

    def stop_recording(self) -> None:
        """Calls that have begun are still written to their end."""
        self.session.armed = self.session.active = 0

    def stop_listening(self) -> None:
        """Also frees the streams: a program that runs on keeps the mapping."""
        self.stop_recording()
        self.session.listening = self.session.timing = 0
        _libc.pthread_mutex_unlock(self._life)  # harmless a second time
        for mapping in self._mappings.values():
            for start in range(layout.HEADS_AT, len(mapping), layout.RING_BYTES):
                mapping.madvise(mmap.MADV_REMOVE, start, layout.RING_BYTES - layout.HEADS_AT)

    def close(self) -> None:
        os.close(self.descriptor)

    def wait_for_doorbell(self, seconds: float) -> None:
        timeout = (ctypes.c_long * 2)(int(seconds), int(seconds % 1 * 1e9))
        _libc.syscall(cpu.SYS_FUTEX, self._doorbell, _FUTEX_WAIT, 0, timeout)
        self.session.doorbell = 0

    def ring_doorbell(self) -> None:
        self.session.doorbell = 1
        _libc.syscall(cpu.SYS_FUTEX, self._doorbell, _FUTEX_WAKE, 1)


def _ring_offset(index: int) -> int:
    return layout.SESSION_BYTES + index * layout.RING_BYTES


def is_held(life: "ctypes.Array[ctypes.c_uint32]") -> bool:
    return bool(life[0]) and not life[0] & _FUTEX_OWNER_DIED


def _cycle_counter_is_sound() -> bool:
    """The kernel stops using the counter if it drifts, or differs between cores."""
    return _CLOCK_SOURCES.exists() and cpu.CYCLE_COUNTER in _CLOCK_SOURCES.read_text().split()
