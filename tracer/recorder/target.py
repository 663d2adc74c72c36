"""Watches a process that is not our child."""

import contextlib
import fcntl
import os
import struct

from offtrace.tracer import linux
from offtrace.tracer.recorder import procfs

_STATE, _THREADS, _START_TIME, _STACK, _WAIT_STATUS = 0, 17, 19, 25, 49  # in stat, after the name
_PIDFD_GET_INFO, _INFO_EXIT = 0xC040FF0B, 8
_INFO = struct.Struct("Q52xi")


class Target:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._first = self._last = self._stat()
        self._handle: int | None = None
        with contextlib.suppress(OSError):
            self._handle = linux.pidfd_open(pid)

    def close(self) -> None:
        if self._handle is not None:
            os.close(self._handle)

    def _stat(self) -> list[str]:
        return procfs.read(self.pid, "stat").rpartition(")")[2].split()

    def has_ended(self) -> bool:
        try:
            stat = self._stat()
        except OSError:
            return True
        if stat[_START_TIME] != self._first[_START_TIME]:  # the pid has been reused
            return True
        self._last = stat
        return stat[_STATE] in "ZX" and int(stat[_THREADS]) <= 1

    @property
    def was_replaced(self) -> bool:
        """Whether it had called exec at the last `has_ended`."""
        return self._last[_STACK] not in ("0", self._first[_STACK])

    def exit_code(self) -> int | None:
        """In `subprocess`'s form. Before Linux 6.15, it is lost once the parent has reaped it."""
        if self._last[_STATE] == "Z":
            return os.waitstatus_to_exitcode(int(self._last[_WAIT_STATUS]))
        with contextlib.suppress(OSError):
            if self._handle is not None:
                question = _INFO.pack(_INFO_EXIT, 0)
                given, status = _INFO.unpack(fcntl.ioctl(self._handle, _PIDFD_GET_INFO, question))
                return os.waitstatus_to_exitcode(status) if given & _INFO_EXIT else None
        return None
