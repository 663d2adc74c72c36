"""Answers the agents' requests: for the shared memory, and for the APIs' services."""

import contextlib
import os
import socket
import struct
import threading

from offtrace.tracer.trace import frames


def listen() -> tuple[socket.socket, str]:
    """An abstract socket, which leaves no file behind, and its name."""
    name = f"offtrace-{os.urandom(12).hex()}"
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0{name}")
    listener.listen(socket.SOMAXCONN)
    return listener, name


class Service:
    def __init__(self, memory_descriptor: int) -> None:
        self._memory = memory_descriptor
        self._listener, self.name = listen()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()

    def _serve(self) -> None:
        with contextlib.suppress(OSError):  # raised by `stop`
            while True:
                channel, _ = self._listener.accept()
                threading.Thread(target=self._answer, args=(channel,), daemon=True).start()

    def _answer(self, channel: socket.socket) -> None:
        # An agent that gets no answer says so in the trace.
        with channel, contextlib.suppress(OSError):
            credentials = channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            if struct.unpack("3i", credentials)[1] != os.geteuid():
                return
            with channel.makefile("rb") as request:
                name, *words, _ = request.read().decode(errors="surrogateescape").split("\0")
            if name == "memory":
                socket.send_fds(channel, [b"1"], [self._memory])
            else:
                note = _run_service(name, dict(zip(words[::2], words[1::2], strict=False)))
                channel.sendall(len(note).to_bytes(8, "little") + note)


def _run_service(name: str, question: dict[str, str]) -> bytes:
    from offtrace.tracer.api.registry import APIS

    services = {name: service for api in APIS for name, service in api.services.items()}
    return frames.pack(services[name](question))
