"""Stops another process's threads, and resumes them transparently.

Use a `Stopped` from one thread only.
"""

import ctypes
import errno
import os
import signal
from collections.abc import Iterable
from typing import Any, NamedTuple

from offtrace.tracer.agent.arch import cpu

_CONTINUE, _STEP, _DETACH = 7, 9, 17
_GET_SET, _PUT_SET, _SEIZE, _INTERRUPT, _GET_MASK, _PUT_MASK = (
    0x4204, 0x4205, 0x4206, 0x4207, 0x420A, 0x420B,
)  # fmt: skip
_GENERAL, _EXTENDED = 1, cpu.EXTENDED_REGISTERS  # sets of registers
_ALL_CHILDREN = 0x40000000
_RESTART, _RESTART_UNLESS_HANDLED, _RESTART_WITH_TIME_LEFT = -512, -514, -516
_FUTEX_WAIT = 0
_STATE_BYTES = 1 << 14

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)


class Context(NamedTuple):
    general: cpu.Registers
    extended: bytes
    mask: int


def mask_of(signals: Iterable[int]) -> int:
    return sum(1 << number - 1 for number in signals)


class Stopped:
    """Raises ProcessLookupError if the thread ends."""

    def __init__(self, tid: int) -> None:
        self.tid = tid
        self._ask(_SEIZE)
        self._ask(_INTERRUPT)
        while number := self._wait():  # a signal came first
            self._ask(_CONTINUE, data=number)
            self._ask(_INTERRUPT)
        registers = self._registers()
        # Some calls, such as epoll_wait, fail when their thread is stopped.
        if registers.system_call >= 0 and registers.result == -errno.EINTR:
            registers.result = _RESTART_UNLESS_HANDLED
            self._transfer(_PUT_SET, _GENERAL, registers)
        self._held_signal = 0

    def _ask(self, request: int, address: Any = None, data: Any = None) -> None:
        if _libc.ptrace(request, self.tid, address, data) == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def _wait(self) -> int:
        """The signal that the thread was about to take, or 0 if it only stopped."""
        _, status = os.waitpid(self.tid, _ALL_CHILDREN)
        if not os.WIFSTOPPED(status):
            raise ProcessLookupError(errno.ESRCH, "the thread has ended")
        return 0 if status >> 16 else os.WSTOPSIG(status)

    def _transfer(self, request: int, kind: int, memory: Any) -> int:
        span = (ctypes.c_size_t * 2)(ctypes.addressof(memory), ctypes.sizeof(memory))
        self._ask(request, kind, span)
        return int(span[1])

    def _registers(self) -> cpu.Registers:
        registers = cpu.Registers()
        self._transfer(_GET_SET, _GENERAL, registers)
        return registers

    @property
    def pc(self) -> int:
        return int(self._registers().pc)

    @property
    def is_waiting(self) -> bool:
        """Whether it is in a system call other than those that an allocator makes with its lock."""
        number = self._registers().system_call
        return bool(number >= 0 and number not in cpu.MEMORY_CALLS)

    @property
    def awaits_event(self) -> bool:
        """Whether it is in a poll or a timed sleep, neither of which waits for a lock."""
        registers = self._registers()
        is_asleep = registers.result in (_RESTART_UNLESS_HANDLED, _RESTART_WITH_TIME_LEFT)
        return is_asleep and registers.system_call in cpu.SLEEPING_CALLS

    @property
    def awaits_work(self) -> bool:
        """Whether it waits on a futex of Frida's. The C library's locks use private futexes."""
        registers = self._registers()
        call = registers.system_call, registers.second_argument, registers.result
        return call == (cpu.SYS_FUTEX, _FUTEX_WAIT, _RESTART)

    @property
    def mask(self) -> int:
        """The signals that it blocks."""
        mask = ctypes.c_uint64()
        self._ask(_GET_MASK, ctypes.sizeof(mask), ctypes.byref(mask))
        return mask.value

    @mask.setter
    def mask(self, blocked: int) -> None:
        mask = ctypes.c_uint64(blocked)
        self._ask(_PUT_MASK, ctypes.sizeof(mask), ctypes.byref(mask))

    def step(self) -> None:
        """Signals stay pending meanwhile. A step ends in SIGTRAP, and were that blocked, the
        kernel would unblock it and drop its handler."""
        mask, self.mask = self.mask, ~mask_of([signal.SIGTRAP])
        self._ask(_STEP)
        if (number := self._wait()) not in (0, signal.SIGTRAP):
            self._held_signal = number
        self.mask = mask

    def save(self) -> Context:
        extended = ctypes.create_string_buffer(_STATE_BYTES)
        size = self._transfer(_GET_SET, _EXTENDED, extended)
        return Context(self._registers(), extended.raw[:size], self.mask)

    def restore(self, context: Context) -> None:
        self._transfer(_PUT_SET, _GENERAL, context.general)
        extended = ctypes.create_string_buffer(context.extended, len(context.extended))
        self._transfer(_PUT_SET, _EXTENDED, extended)
        self.mask = context.mask

    def put_to_sleep(self, system_call_at: int, unblocked: Iterable[int]) -> None:
        """Makes the thread pause, with all other signals blocked, until `restore`."""
        self.mask = ~mask_of(unblocked)
        self.divert(system_call_at, cpu.SYS_PAUSE)

    def divert(self, address: int, system_call: int = 0) -> None:
        """Aborts the thread's system call, and makes it call the given address."""
        registers = self._registers()
        registers.jump(address, system_call)
        self._transfer(_PUT_SET, _GENERAL, registers)

    def release(self) -> None:
        self._ask(_DETACH, data=self._held_signal)
