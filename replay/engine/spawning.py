"""Starts and ends a worker: a fork of a fork server, or a new Python under the user's tool."""

import contextlib
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TypeAlias

from offtrace.replay.engine.fork_server import ForkServer, keep_server, take_server

Worker: TypeAlias = "ForkServer | subprocess.Popen[bytes]"

_KILL_SECONDS = 10
_STANDARD_ERROR = 2


def start_server_early() -> None:
    """It loads the engine while this process does. The first worker reports a failure to start."""
    with contextlib.suppress(OSError):
        keep_server(ForkServer(partial(_start, errors=_STANDARD_ERROR)))


def _start(
    passed: Sequence[int], errors: int, under: Sequence[str] = (), is_attended: bool = False
) -> "subprocess.Popen[bytes]":
    with contextlib.nullcontext() if is_attended else _interrupts_blocked():
        return subprocess.Popen(
            [
                *under,
                sys.executable,
                "-P",
                "-m",
                "offtrace.replay.engine.worker",
                *map(str, passed),
            ],
            stdin=None if is_attended else subprocess.DEVNULL,
            stdout=errors,
            stderr=errors,
            pass_fds=passed,
        )


@contextlib.contextmanager
def running_worker(
    descriptors: Sequence[int], errors: int, under: Sequence[str], is_attended: bool
) -> Iterator[Worker]:
    """`errors` becomes its standard error."""
    start = partial(_start, errors=errors, under=under, is_attended=is_attended)
    worker = start(descriptors) if under else take_server(start)
    try:
        if isinstance(worker, ForkServer):
            worker.fork([*descriptors, errors])
        with _interrupts_ignored() if is_attended else contextlib.nullcontext():
            yield worker
    finally:
        worker.kill()
        has_ended(worker, _KILL_SECONDS)  # one that is stuck in a driver may never end
        if isinstance(worker, ForkServer):
            keep_server(worker)


def has_ended(worker: Worker, seconds: float) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        worker.wait(seconds)
    return worker.returncode is not None


@contextlib.contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """A worker inherits this. Ctrl-C would give a traceback while its Python starts."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextlib.contextmanager
def _interrupts_ignored() -> Iterator[None]:
    """Ctrl-C is the debugger's."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
