"""Runs a task in a worker, so that a driver's crash or hang becomes a report."""

import contextlib
import mmap
import os
import pickle
import select
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import BinaryIO

from offtrace.replay.engine.channel import Receiver
from offtrace.replay.engine.fork_server import ForkServer, close_servers
from offtrace.replay.engine.heartbeat import BEATS, CURRENT_CALL, GATED, HEARTBEAT_WORDS, STARTING
from offtrace.replay.engine.messages import Finished, Send
from offtrace.replay.engine.spawning import Worker, has_ended, running_worker
from offtrace.tracer import linux
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import no_room_for_scratch

_TICK_SECONDS, _LOOK_SECONDS = 0.2, 0.01
_MANY_MESSAGES, _GATHERING_SECONDS = 100, 0.003
_RETRIES = 7
_STANDARD_ERROR = 2
# Sent by a user, a scheduler, a limit or a lack of memory, and never by a faulty kernel.
_OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGXCPU)

Task = Callable[[Send, memoryview], None]  # must pickle
# Given the current call and for how long it has lasted and been idle, says why to give up, if so.
Watchdog = Callable[[int, float, float], str | None]


class TryNewProcessError(OfftraceError):
    """Raised before a worker's first finding, if another layout of its memory may do better."""


class MayBeSlow(str):
    """A watchdog's reason for giving up on a worker that may only have needed more time."""


@dataclass(frozen=True)
class Ending:
    heartbeat: list[int]
    crash: str | None = None
    stall: str | None = None
    is_inconclusive: bool = False  # the breakdown says nothing about the trace or the driver

    @property
    def breakdown(self) -> str | None:
        if self.stall:
            return f"stalled ({self.stall})"
        return self.crash and f"crashed ({self.crash})"


def supervise(
    task: Task, receive: Send, watchdog: Watchdog, *, quiet: bool = False, under: Sequence[str] = ()
) -> Ending:
    """What the worker prints goes to standard error, since standard output may be JSON."""
    for _ in range(_RETRIES):
        with contextlib.suppress(TryNewProcessError):
            return _supervise(task, receive, watchdog, quiet, under)
        close_servers()
    return _supervise(task, receive, watchdog, quiet, under)


def _supervise(
    task: Task, receive: Send, watchdog: Watchdog, quiet: bool, under: Sequence[str]
) -> Ending:
    pickled = pickle.dumps(task)
    with (
        _standard_output(quiet) as output,
        _started(output, quiet, under) as (worker, channel, heartbeat),
    ):
        clock, is_listening, is_finished = _Clock(), True, False
        next_look, receiver = 0.0, Receiver(channel.fileno())
        poller = select.poll()  # `channel.poll` would make one for each message
        poller.register(channel, select.POLLIN)
        # A large task fills the socket, and a worker that hangs early never empties it.
        threading.Thread(target=_hand_over, args=(channel, pickled), daemon=True).start()
        while True:
            # Waking us for each of many small messages would cost more than the messages.
            if receiver.small_in_a_row > _MANY_MESSAGES and not poller.poll(0):
                time.sleep(_GATHERING_SECONDS)
            if is_listening and poller.poll(1000 * _TICK_SECONDS):
                try:
                    messages = receiver.read()
                except (EOFError, OSError):
                    is_listening = False
                    continue
                for message in messages:
                    if isinstance(message, OfftraceError):
                        raise message
                    if isinstance(message, OSError):
                        raise no_room_for_scratch(message)
                    if not isinstance(message, Finished):
                        receive(message)
                    elif isinstance(worker, ForkServer):
                        worker.modules = message.modules
                        return Ending(heartbeat.tolist())
                    else:  # the tool that it runs under may have more to say
                        is_listening, is_finished = False, True
            # A child of the driver's may keep the channel open after the worker has gone.
            elif has_ended(worker, 0 if is_listening else _TICK_SECONDS):
                break
            if (now := time.monotonic()) < next_look:  # a probe may send thousands of messages
                continue
            next_look = now + _LOOK_SECONDS
            _forward(output)
            call = heartbeat[CURRENT_CALL]
            lasted, idle = clock.tick(worker.pid, (call, heartbeat[BEATS]))
            if stall := watchdog(call, lasted, lasted if heartbeat[GATED] else idle):
                if is_finished:
                    break
                return Ending(heartbeat.tolist(), None, str(stall), isinstance(stall, MayBeSlow))
        if is_finished:
            return Ending(heartbeat.tolist())
        status = worker.returncode or 0
        crash = f"it ended early under {under[0]}" if under else _cause(status)
        return Ending(heartbeat.tolist(), crash, None, -status in _OUTSIDE_SIGNALS)


def _hand_over(channel: Connection, task: bytes) -> None:
    with contextlib.suppress(OSError):  # the loop above sees why the worker is gone
        channel.send_bytes(task)


@contextlib.contextmanager
def _standard_output(quiet: bool) -> Iterator[BinaryIO]:
    """A file for the worker, whose size tells it how much its kernels have printed."""
    with open(os.devnull, "r+b") if quiet else tempfile.TemporaryFile(buffering=0) as output:
        try:
            yield output
        finally:
            _forward(output)


def _forward(output: BinaryIO) -> None:
    if text := output.read():
        with contextlib.suppress(OSError), open(_STANDARD_ERROR, "wb", closefd=False) as error:
            error.write(text)


@contextlib.contextmanager
def _started(
    printed: BinaryIO, quiet: bool, under: Sequence[str]
) -> Iterator[tuple[Worker, Connection, memoryview]]:
    ours, theirs = Pipe()
    with open(linux.memfd_create("offtrace-heartbeat"), "r+b") as shared, ours, theirs:
        shared.truncate(8 * HEARTBEAT_WORDS)
        heartbeat = memoryview(mmap.mmap(shared.fileno(), 0)).cast("q")
        heartbeat[CURRENT_CALL] = STARTING
        descriptors = theirs.fileno(), shared.fileno(), printed.fileno()
        errors = printed.fileno() if quiet else _STANDARD_ERROR
        is_attended = bool(under) and not quiet  # it may be a debugger
        with running_worker(descriptors, errors, under, is_attended) as worker:
            theirs.close()
            yield worker, ours, heartbeat


def _cause(status: int) -> str:
    if status >= 0:
        return f"it exited with status {status}"
    return f"signal {-status}, {signal.strsignal(-status)}"


class _Clock:
    """Times the worker's present step. Time spent stopped, as by a debugger, does not count."""

    def __init__(self) -> None:
        self._step: object = None
        self._last = time.monotonic()
        self._lasted = self._idle = 0.0
        self._processor_ticks = 0

    def tick(self, pid: int, step: object) -> tuple[float, float]:
        now = time.monotonic()
        passed, self._last = min(now - self._last, 5 * _TICK_SECONDS), now
        if step != self._step:
            self._step, self._lasted, self._idle = step, 0, 0
            return 0, 0
        try:
            status = Path(f"/proc/{pid}/stat").read_bytes()
        except OSError:  # it has gone with its fork server
            return 0, 0
        state, *numbers = status.rpartition(b")")[2].split()
        ticks = sum(map(int, numbers[10:14]))
        if state not in b"tT":
            self._lasted += passed
            # A driver that polls uses a tick now and then; one that works uses many.
            self._idle = 0 if ticks > self._processor_ticks + 1 else self._idle + passed
        self._processor_ticks = ticks
        return self._lasted, self._idle
