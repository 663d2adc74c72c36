"""Answers the agents' requests: for the shared memory, and for the APIs' services."""

import contextlib
import ctypes
import os
import socket
import struct
import threading
from collections.abc import Callable
from typing import Any

from offtrace.tracer.recorder import procfs
from offtrace.tracer.trace import packing


class Service:
    def __init__(
        self, listener: socket.socket, memory_descriptor: int, family: int | None = None
    ) -> None:
        """Serves our own user or, if `family` is a pid, only that process and its descendants."""
        self._memory, self._family = memory_descriptor, family
        self._user = procfs.user_of(family) if family else os.geteuid()
        self._listener = listener
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()

    def _serve(self) -> None:
        with contextlib.suppress(OSError):  # raised by `stop`
            while True:
                channel, _ = self._listener.accept()
                threading.Thread(target=self._answer, args=(channel,), daemon=True).start()

    def _answer(self, channel: socket.socket) -> None:
        # An agent that gets no answer says so in the trace.
        with channel, contextlib.suppress(OSError):
            credentials = channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            pid, user, group = struct.unpack("3i", credentials)
            # A hooked process that has dropped root still gets services, run with its own rights.
            if user != self._user and not procfs.descends_from(pid, self._family or os.getpid()):
                return
            with channel.makefile("rb") as request:
                name, question = _parsed(request.read())
            if name == "memory":
                is_family = not self._family or procfs.descends_from(pid, self._family)
                if user == self._user and is_family:
                    socket.send_fds(channel, [b"1"], [self._memory])
            elif name:
                answer = _run_service(name, question | {"pid": pid}, user, group)
                channel.sendall(len(answer).to_bytes(8, "little") + answer)


def _parsed(request: bytes) -> tuple[str, dict[str, Any]]:
    """See `send_request` in agent/core/session.c."""
    name, _, rest = request.partition(b"\0")
    question: dict[str, Any] = {}
    while rest and rest[0]:
        key, _, rest = rest.partition(b"\0")
        value, _, rest = rest.partition(b"\0")
        question[key.decode(errors="replace")] = value.decode(errors="surrogateescape")
    return name.decode(errors="replace"), question | ({"data": rest[1:]} if rest else {})


def _run_service(name: str, question: dict[str, Any], user: int, group: int) -> bytes:
    service = _service_named(name)
    # Under sudo, this thread reads for the program only what the program could read itself.
    ctypes.CDLL(None).setfsgid(group)
    ctypes.CDLL(None).setfsuid(user)
    return service(question)


def _service_named(name: str) -> Callable[[dict[str, Any]], bytes]:
    """The program waits meanwhile, so only its own API's tables are loaded."""
    if name == "omp variables":
        from offtrace.tracer.recorder.omp_variables import describe_variables

        return describe_variables
    if name.startswith("cuda "):
        from offtrace.tracer.recorder.cuda_services import SERVICES

        return SERVICES[name]
    from offtrace.tracer.api.opencl import OPENCL

    return lambda question: packing.pack(OPENCL.services[name](question))
