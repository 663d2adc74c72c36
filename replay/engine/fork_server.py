"""Forks workers from a process that has imported NumPy and the engine, but never loads a driver.

Imports take several times as long as a short replay, and most tools replay many times.
"""

import atexit
import contextlib
import gc
import os
import resource
import signal
import socket
import subprocess
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, Pipe

_POLL_SECONDS = 0.02
_EXIT_SECONDS = 2
_MOST_DESCRIPTORS = 8
_READ_AT_EXEC = ("LD_", "GLIBC_", "MALLOC_", "PYTHON", "LC_", "LANG")
_LIMITS = [getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")]

Start = Callable[[Sequence[int]], "subprocess.Popen[bytes]"]  # runs a server on that descriptor


class ForkServer:
    """The parent's end. It has one worker at a time, and stands in for that worker's `Popen`."""

    def __init__(self, start: Start) -> None:
        self.inherited = _inherited()
        self.modules: list[str] = []  # to import before the next fork
        self.returncode: int | None = None
        self._control, theirs = Pipe()
        with theirs:
            self._process = start([theirs.fileno()])
        self._worker: int | None = None
        self._has_forked = False

    def fork(self, descriptors: Sequence[int]) -> None:
        """Asks for a worker, without waiting. The last descriptor becomes its standard error."""
        self._worker = self.returncode = None
        self._has_forked = True
        folder = os.open(".", os.O_PATH)
        try:
            with _socket(self._control) as control, contextlib.suppress(OSError):  # `wait` sees why
                socket.send_fds(control, [b"."], [*descriptors, folder])
                self._control.send((dict(os.environ), self.modules))
        finally:
            os.close(folder)

    @property
    def pid(self) -> int:
        """The server's, until there is a worker."""
        self._listen(0)
        return self._worker or self._process.pid

    def wait(self, timeout: float) -> None:
        self._listen(timeout)

    def kill(self) -> None:
        if self._worker is None and not self._control.poll():
            self._process.kill()
        with contextlib.suppress(OSError):
            self._control.send(None)

    def _listen(self, timeout: float) -> None:
        try:
            while self.returncode is None and self._control.poll(timeout):
                self._worker, self.returncode = self._control.recv()
        except (EOFError, OSError):
            self._worker, self.returncode = None, self._process.wait()

    def is_usable(self) -> bool:
        is_free = self.returncode is not None or not self._has_forked
        return is_free and self.inherited == _inherited() and self._process.poll() is None

    def close(self) -> None:
        self._control.close()
        if not self._has_forked:  # it may still be importing
            self._process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)


_idle: list[ForkServer] = []


def take_server(start: Start) -> ForkServer:
    with contextlib.suppress(IndexError):
        while not (server := _idle.pop()).is_usable():
            server.close()
        return server
    return ForkServer(start)


def keep_server(server: ForkServer) -> None:
    _idle.append(server)


@atexit.register
def close_servers() -> None:
    """The next worker then gets a new layout of its address space."""
    with contextlib.suppress(IndexError):
        while True:
            _idle.pop().close()


os.register_at_fork(after_in_child=_idle.clear)


def _inherited() -> object:
    """What a new process would take from this one, and a forked worker cannot be sent."""
    variables = {key: value for key, value in os.environ.items() if key.startswith(_READ_AT_EXEC)}
    limits = [*map(resource.getrlimit, _LIMITS)]
    return variables, limits, os.sched_getaffinity(0), os.geteuid(), os.getpgrp()


def _socket(connection: Connection) -> socket.socket:
    return socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM)


def serve(descriptor: int, prepare: Callable[[list[str]], None]) -> list[int]:
    """Returns only in each new worker, with its descriptors.

    `prepare` is called at the start, and before each fork with the last worker's modules.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    control = Connection(descriptor)
    prepare([])
    with open(os.devnull, "wb") as nowhere:  # whoever reads the parent's output must see its end
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    with contextlib.suppress(EOFError, OSError):
        while True:
            with _socket(control) as channel:
                received = socket.recv_fds(channel, 1, _MOST_DESCRIPTORS)[1]
            environment, modules = control.recv()
            prepare(modules)
            gc.freeze()  # else a worker's collections would copy every page
            if not (pid := os.fork()):
                control.close()
                return _take_over(received, environment)
            for each in received:
                os.close(each)
            _watch(pid, control)
    os._exit(0)


def _take_over(received: list[int], environment: dict[str, str]) -> list[int]:
    *descriptors, errors, folder = received
    os.dup2(errors, 2)
    os.fchdir(folder)
    os.close(errors)
    os.close(folder)
    os.environ.clear()
    os.environ.update(environment)
    return descriptors


def _watch(pid: int, control: Connection) -> None:
    """The worker is reaped only after the parent's `kill`, so that its id stays valid till then."""
    ended = os.WEXITED | os.WNOWAIT
    try:
        control.send((pid, None))
        while not (control.poll(_POLL_SECONDS) or os.waitid(os.P_PID, pid, ended | os.WNOHANG)):
            pass
    finally:
        os.kill(pid, signal.SIGKILL)
    how = os.waitid(os.P_PID, pid, ended)
    assert how
    try:
        control.send((pid, how.si_status if how.si_code == os.CLD_EXITED else -how.si_status))
        control.recv()
    finally:
        os.waitpid(pid, 0)
