"""Notices a program that does nothing but wait for its device."""

import contextlib
import os
import signal
import time
from collections.abc import Callable

from offtrace.tracer.api import effects
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.recorder import procfs
from offtrace.tracer.recorder.output import Output

# A call with one of these may wait for a kernel. A long build is no hang.
_WAITS = (
    effects.Finish, effects.Wait, effects.Copy, effects.Map, effects.Directive, effects.Launch,
    effects.Free, effects.Release,
)  # fmt: skip
# A correct program may queue minutes of work and then wait for all of it.
_FEW_COMMANDS, _SECONDS_A_COMMAND = 8, 1


class HangWatch:
    def __init__(self, output: Output, seconds: float | None, kill: Callable[[], None]) -> None:
        self._output, self._seconds, self._kill = output, seconds, kill
        self._size, self._since, self._due = -1, 0.0, 0.0
        self.warnings: list[str] = []

    def check(self) -> None:
        """Call it often. It kills the waiting process once the trace has stood still so long."""
        if not self._seconds:
            return
        size, now = os.fstat(self._output.descriptor).st_size, time.monotonic()
        is_due = size == self._size and now > self._due
        if is_due and self._output.real_path.is_file():
            with contextlib.suppress(OfftraceError, OSError):
                self._end_waiters(now - self._since, self._seconds)
        if size != self._size:
            self._since = now
        if is_due or size != self._size:
            self._size, self._due = size, now + self._seconds

    def _end_waiters(self, waited: float, seconds: float) -> None:
        from offtrace.tracer.model.declared import effects_of
        from offtrace.tracer.model.order import incomplete_calls
        from offtrace.tracer.trace.reader import Trace

        with Trace(self._output.real_path) as trace:
            unfinished = map(trace.call, trace.index.unfinished if trace.index.launches else ())
            waiting = {}
            for call in unfinished:
                if any(isinstance(each, _WAITS) for each in effects_of(call.function)):
                    queued = len(incomplete_calls(trace, call.process))
                    if waited > seconds + _SECONDS_A_COMMAND * max(queued - _FEW_COMMANDS, 0):
                        waiting[call.pid] = call.function
        for pid, function in waiting.items():
            if procfs.descends_from(pid, os.getpid()):
                os.kill(pid, signal.SIGKILL)
            else:  # it has another number here, as in a container
                self._kill()
            self.warnings.append(
                f"the program was stopped after {waited:.0f} s in {function}; if it is only "
                "slow, allow more with --timeout"
            )
