"""Reaches a process that has the hooks already, through the header of its home session."""

import contextlib
import ctypes
import os
import socket
from pathlib import Path

from offtrace.tracer.agent import layout
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.recorder import procfs
from offtrace.tracer.recorder.descendants import GATE_VARIABLE
from offtrace.tracer.recorder.shared_memory import HOME, home_name, is_held


class Mailbox:
    def __init__(self, path: Path, offset: int) -> None:
        self._descriptor, self._offset = os.open(path, os.O_RDWR), offset
        self.is_recorders = offset == 0

    def close(self) -> None:
        os.close(self._descriptor)

    def _header(self) -> layout.Session:
        size = ctypes.sizeof(layout.Session)
        return layout.Session.from_buffer_copy(os.pread(self._descriptor, size, self._offset))

    @property
    def is_busy(self) -> bool:
        """Whether any recorder is still recording the process."""
        header = self._header()
        if is_held(header.recorder_life) and (header.active or header.armed):
            return True
        with socket.socket(socket.AF_UNIX) as channel:
            guest = bytes(header.invitation).rstrip(b"\0")
            return bool(guest) and channel.connect_ex(b"\0" + guest) == 0

    def invite(self, service: str) -> None:
        fields = layout.Session
        count = ctypes.c_uint64(self._header().invitations + 1)
        os.pwrite(self._descriptor, service.encode(), self._offset + fields.invitation.offset)
        os.pwrite(self._descriptor, bytes(count), self._offset + fields.invitations.offset)


def _is_home(link: str, pid: int) -> bool:
    if link.startswith(f"/memfd:{HOME}") and link.split()[0] != f"/memfd:{home_name()}":
        raise OfftraceError(
            f"process {pid} has the hooks of another version of offtrace; attach with that one"
        )
    return link.startswith(f"/memfd:{HOME}")


def job_mailbox(pid: int) -> Mailbox | None:
    """The mailbox of a job under `record`. Reaching it needs no ptrace permission."""
    recorder = procfs.environment(pid).get(GATE_VARIABLE, str(pid)).partition(":")[0]
    with contextlib.suppress(OSError):
        for entry in Path(f"/proc/{recorder}/fd").iterdir():
            with contextlib.suppress(OSError):
                if _is_home(os.readlink(entry), pid):
                    return Mailbox(entry, 0)
    return None


def own_mailbox(pid: int) -> Mailbox | None:
    """The mailbox in the process itself, whose first recorder may have exited."""
    for mapping in procfs.mappings(pid):
        if _is_home(mapping.path, pid) and not mapping.offset:
            return Mailbox(Path(f"/proc/{pid}/mem"), mapping.addresses.start)
    return None
