"""Lets `offtrace save` and the recorders of a job's other ranks reach a running recorder.

Each listens on an abstract socket whose name says what it records, so that the kernel's list of
sockets serves as the directory and nothing is left behind.
"""

import contextlib
import os
import re
import socket
import struct
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from offtrace.tracer.recorder.listening import listen
from offtrace.tracer.trace import packing

Message = dict[str, Any]
# Gives the answer, and the descriptors that go with it. Those are closed once they are sent.
Handler = Callable[[Message], tuple[Message, list[int]]]

_NAME = re.compile(rb" @(offtrace-recorder-(\d+)-(\d+)-(\d+)-[0-9a-f]+)$", re.MULTILINE)
_REQUEST_SECONDS = 5


class Address(NamedTuple):
    name: str
    recorder: int  # these three are pids
    program: int
    launcher: int  # 0 if the program is no rank of a job


def _peer(channel: socket.socket) -> tuple[int, int]:
    """Its pid and its user."""
    pid, user, _ = struct.unpack(
        "3i", channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    )
    return pid, user


def _read_all(channel: socket.socket) -> bytes:
    with channel.makefile("rb") as file:
        return file.read()


class Listener:
    """Serves our own user and root. `handle` runs in a thread of its own."""

    def __init__(self, program: int, launcher: int, handle: Handler) -> None:
        self._handle = handle
        self._socket, name = listen(f"recorder-{os.getpid()}-{program}-{launcher}-")
        self.address = Address(name, os.getpid(), program, launcher)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        if self._thread.is_alive():
            self._socket.shutdown(socket.SHUT_RDWR)
            self._thread.join()
        self._socket.close()

    def _serve(self) -> None:
        with contextlib.suppress(OSError):  # raised by `stop`
            while True:
                channel, _ = self._socket.accept()
                threading.Thread(target=self._answer, args=(channel,), daemon=True).start()

    def _answer(self, channel: socket.socket) -> None:
        with channel, contextlib.suppress(OSError, packing.MalformedError):
            channel.settimeout(_REQUEST_SECONDS)
            if _peer(channel)[1] not in (0, os.geteuid()):
                return
            answer, descriptors = self._handle(packing.unpack(_read_all(channel)))
            try:
                socket.send_fds(channel, [b"1"], descriptors)
            finally:
                for descriptor in descriptors:
                    os.close(descriptor)
            channel.sendall(packing.pack(answer))


def addresses() -> list[Address]:
    """Of the recorders on this host that can be reached."""
    found = dict.fromkeys(_NAME.findall(Path("/proc/net/unix").read_bytes()))
    return [Address(name.decode(), *map(int, pids)) for name, *pids in found]


def ask(address: Address, request: Message, seconds: float) -> tuple[Message, list[int]]:
    """Raises OSError if there is no answer."""
    with socket.socket(socket.AF_UNIX) as channel:
        channel.settimeout(seconds)
        channel.connect(f"\0{address.name}")
        pid, user = _peer(channel)
        if pid != address.recorder or os.geteuid() not in (0, user):
            raise PermissionError
        channel.sendall(packing.pack(request))
        channel.shutdown(socket.SHUT_WR)
        first, descriptors, *_ = socket.recv_fds(channel, 1, 1)
        if not first:
            raise ConnectionResetError
        return packing.unpack(_read_all(channel)), descriptors


def tell_other_ranks(own: Address, request: Message) -> None:
    """Does not wait for them: each moment lets their windows move on."""
    for address in addresses():
        if own.launcher and address.launcher == own.launcher and address != own:
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as channel:
                channel.settimeout(_REQUEST_SECONDS)
                channel.connect(f"\0{address.name}")
                channel.sendall(packing.pack(request))
