"""Opens the sockets at which a recorder and its injector are reached."""

import fcntl
import os
import socket


def listen(prefix: str = "") -> tuple[socket.socket, str]:
    """An abstract socket, which leaves no file behind, and its name."""
    name = f"offtrace-{prefix}{os.urandom(12).hex()}"
    with socket.socket(socket.AF_UNIX) as first:  # it may stand where a closed stream was
        listener = socket.socket(fileno=fcntl.fcntl(first, fcntl.F_DUPFD_CLOEXEC, 3))
    listener.bind(f"\0{name}")
    listener.listen(socket.SOMAXCONN)
    return listener, name
