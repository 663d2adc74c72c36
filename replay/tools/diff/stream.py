"""A replay that waits until each capture has been taken, so that two can run in step."""

import contextlib
import pickle
import queue
import threading
from collections import deque
from collections.abc import Collection, Hashable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from offtrace.replay.backends.replaying import replay_trace
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.messages import RanOn
from offtrace.replay.engine.report import Report
from offtrace.replay.tools.diff.capture_probes import CaptureProbe, LaunchCapture, ReadBackCapture
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import scratch_folder
from offtrace.tracer.trace.reader import Trace

_TICK_SECONDS = 0.05
_BATCH_BYTES = 1 << 20


class _Closed(BaseException):
    """Unwinds the thread, which ends its worker."""


class Stream:
    def __init__(self, wanted: Collection[Hashable], scratch: Path) -> None:
        self.ending: Report | OfftraceError | None = None
        self.devices: dict[str, None] = {}
        self._wanted, self._scratch = set(wanted), scratch
        # Captures change threads in batches, since a switch costs more than a small one.
        self._batches: queue.Queue[list[Any]] = queue.Queue(1)
        self._heard: list[Any] = []
        self._heard_bytes = 0
        self._messages = deque[Any]()  # the rest of the batch in hand
        self._early: dict[Hashable, Path] = {}  # captures that came early wait in files
        self._spilled = 0
        self.closed = threading.Event()

    def take(self, key: Hashable) -> Any:
        """None if the replay ends without it."""
        self._wanted.discard(key)
        if path := self._early.pop(key, None):
            message = pickle.loads(path.read_bytes())
            path.unlink()
            return message
        while self.ending is None:
            if not self._messages:
                self._messages.extend(self._batches.get())
            message = self._messages.popleft()
            if isinstance(message, Report | OfftraceError):
                self.ending = message
            elif isinstance(message, Exception):
                raise message
            elif message.key == key:
                return message
            elif message.key in self._wanted:
                self._spilled += 1
                path = self._early[message.key] = self._scratch / str(self._spilled)
                path.write_bytes(pickle.dumps(message))
        return None

    def finish(self) -> Report | OfftraceError:
        self._wanted.clear()
        self.take(None)
        assert self.ending
        return self.ending

    def replay(self, path: Path, options: Options) -> None:
        with contextlib.suppress(_Closed):
            try:
                with Trace(path) as trace:
                    ending: Report | Exception = replay_trace(
                        trace, options, on_message=self._hear, on_progress=self._hand_over
                    )
            except Exception as error:
                ending = error
            self._heard.append(ending)
            self._hand_over()

    def _hear(self, message: object) -> None:
        if isinstance(message, RanOn):
            self.devices[message.device] = None
        elif isinstance(message, LaunchCapture | ReadBackCapture):
            self._heard.append(message)
            self._heard_bytes += _size_of(message)
            if self._heard_bytes >= _BATCH_BYTES:
                self._hand_over()

    def _hand_over(self, _call: int = 0) -> None:
        """The watchdog calls it too, so no capture waits for a launch that hangs."""
        while not self.closed.is_set():
            with contextlib.suppress(queue.Full):
                if self._heard:
                    self._batches.put(self._heard, timeout=_TICK_SECONDS)
                    self._heard, self._heard_bytes = [], 0
                return
        raise _Closed


def _size_of(capture: LaunchCapture | ReadBackCapture) -> int:
    if isinstance(capture, ReadBackCapture):
        return len(capture.found)
    return sum(len(each.after) for each in capture.operands if each.after is not None)


@contextlib.contextmanager
def streaming(path: Path, options: Options, wanted: Collection[Hashable]) -> Iterator[Stream]:
    """`wanted` are the keys of the messages that will be asked for."""
    with scratch_folder() as scratch:
        stream = Stream(wanted, scratch)
        thread = threading.Thread(
            target=stream.replay, args=(path, replace(options, probes=(CaptureProbe(),)))
        )
        thread.start()
        try:
            yield stream
        finally:
            stream.closed.set()
            thread.join()
