"""A replay in the background, which stays alive between orders."""

import contextlib
import os
import queue
import threading
from dataclasses import replace
from pathlib import Path

from offtrace.replay.backends.replaying import run_probes
from offtrace.replay.engine.heartbeat import CURRENT_CALL
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.messages import Send
from offtrace.replay.engine.runner import default_watchdog
from offtrace.replay.engine.supervision import supervise
from offtrace.replay.tools.history.checkpoint_probe import CheckpointProbe, Mailbox, Order, Paused
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import scratch_folder
from offtrace.tracer.trace.reader import Trace


class _Closed(BaseException):
    """Unwinds the thread, which ends its worker."""


class Ended(str):
    """The last message: why the replay ended early, or nothing if it did not."""


def warm_up() -> None:
    """Starts the server that workers are forked from. It loads no driver and no trace."""
    supervise(_do_nothing, lambda message: None, lambda call, lasted, idle: None, quiet=True)


def _do_nothing(send: Send, heartbeat: memoryview) -> None:
    pass


class KeptReplay:
    """Its `messages` are the worker's, and at last `Ended` or an exception."""

    def __init__(self, path: Path, process: int, options: Options, order: Order) -> None:
        self.process, self.first_order = process, order.serial
        self.messages: queue.SimpleQueue[object] = queue.SimpleQueue()
        self.position = -1  # the call that it has got to
        self._is_closed = self._is_paused = False
        self._cleanup = contextlib.ExitStack()
        self._mailbox = Mailbox(self._cleanup.enter_context(scratch_folder()))
        self._bell = self._mailbox.open()
        self._cleanup.callback(os.close, self._bell)
        options = replace(options, probes=(*options.probes, CheckpointProbe(self._mailbox, order)))
        self._thread = threading.Thread(target=self._run, args=(path, options), daemon=True)
        self._thread.start()

    def give(self, order: Order) -> None:
        self._mailbox.leave(self._bell, order)

    def stop(self) -> None:
        """The worker ends a moment later."""
        self._is_closed = True

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def close(self) -> None:
        self.stop()
        self._thread.join()
        self._cleanup.close()

    def _run(self, path: Path, options: Options) -> None:
        def watchdog(call: int, lasted: float, idle: float) -> str | None:
            if self._is_closed:
                raise _Closed
            self.position = call
            return None if self._is_paused else limits(call, lasted, idle)

        def receive(message: object) -> None:
            if isinstance(message, Paused):
                self._is_paused = message.is_paused
            else:
                self.messages.put(message)

        try:
            with Trace(path) as trace:
                limits = default_watchdog(trace, options.timeout)
                ending = run_probes(trace, self.process, options, receive, watchdog)
            where = f"in call {ending.heartbeat[CURRENT_CALL]}"
            self.messages.put(
                Ended(f"the replay {ending.breakdown} {where}" * bool(ending.breakdown))
            )
        except _Closed:
            pass
        except OSError as error:
            self.messages.put(OfftraceError(f"the replay failed: {error}"))
        except Exception as error:
            self.messages.put(error)
