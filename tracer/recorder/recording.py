"""One recording, from shared memory to finished file, for both `record` and `attach`."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from offtrace.tracer.agent import layout
from offtrace.tracer.api.notes import STOP
from offtrace.tracer.errors import RecordError
from offtrace.tracer.files import is_stream
from offtrace.tracer.recorder import procfs
from offtrace.tracer.recorder.options import Options
from offtrace.tracer.recorder.output import Output
from offtrace.tracer.recorder.requests import Requests
from offtrace.tracer.recorder.shared_memory import SharedMemory
from offtrace.tracer.recorder.stacks import StackNamer
from offtrace.tracer.trace import frames
from offtrace.tracer.trace.run_numbers import RunNumbers
from offtrace.tracer.trace.warnings import warnings_of

if TYPE_CHECKING:
    from offtrace.tracer.recorder.drain import Drain
    from offtrace.tracer.trace.writer import Writer

_LAST_LAUNCH_SECONDS = 0.3
_LAST_SNAPSHOT_SECONDS = 60
_LAST_RETURN_SECONDS = 0.5
_LAST_CHILD_SECONDS = 1
_CLOSING_PACE_SECONDS = 0.01
_ABANDONED = {
    layout.RECORDER_STOPPED: "offtrace was stopped, as by Ctrl-Z",
    layout.RECORDER_STALLED: f"offtrace could not write for {layout.STALL_SECONDS} s",
}


@dataclass(frozen=True)
class Recording:
    """The result of a recording."""

    path: Path
    # The program's, or 128 plus the number of the signal that killed it. None if it runs on.
    exit_status: int | None
    calls: int
    launches: int
    size: int
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # offtrace's own, while the program ran
    previous: Path | None = None  # where an older trace with the default name was moved
    gaps: list[str] = field(default_factory=list)  # the warnings that say calls are missing
    stop: str | None = None  # why `stop_on` or a signal ended the recording, in words
    stop_cause: str | None = None  # "nan", "error", "rank" or "signal"
    # With `last`: the launches that the trace holds, by their numbers in the whole run.
    run_launches: list[range] = field(default_factory=list)


def exit_status_of(code: int | None) -> int | None:
    return code if code is None or code >= 0 else 128 - code


class Recorder:
    """Use it from one thread. If the file cannot be written, the program goes on unrecorded."""

    def __init__(
        self, output: Output, memory: SharedMemory, meta: dict[str, Any], options: Options
    ) -> None:
        self._output, self._memory, self._meta, self._options = output, memory, meta, options
        if memory.last and is_stream(output.path):
            raise RecordError(f"--last rewrites its trace, so {output.path} must be a regular file")
        try:
            with open(output.descriptor, "wb", closefd=False) as file:
                self._opening_size = file.write(frames.opening(meta))
        except OSError as error:
            raise output.failure(error) from None
        self._failures: list[str] = []
        self._gaps: list[str] = []
        self._stacks = StackNamer()
        self._requests = Requests(memory, meta["rank"])
        self.is_finished = False
        memory.listen()

    @property
    def _writer(self) -> "Writer":
        return self._drain.writer

    # It needs NumPy, which loads while the program is being hooked.
    @functools.cached_property
    def _drain(self) -> "Drain":
        from offtrace.tracer.recorder.drain import Drain
        from offtrace.tracer.trace.writer import Writer

        memory, output, meta = self._memory, self._output, self._meta
        writer = Writer(output.descriptor, meta, self._opening_size)
        rolling = None
        if memory.last:
            from offtrace.tracer.recorder.rolling import RollingFile

            rolling = RollingFile(memory.last, memory.session, output, meta)
        return Drain(memory, writer, self._stacks, self._options.get("max_size"), rolling)

    def get_ready(self) -> None:
        """Does the set-up that would otherwise delay the first `follow`."""
        self._drain_while(lambda: False, 0)

    def close(self) -> None:
        self._requests.stop()
        self._drain.close()
        self._memory.stop_listening()
        self._stacks.finish(0)

    def _writing(self, work: Callable[[], object]) -> None:
        try:
            if not self.is_finished:
                work()
        except OSError as error:
            self._failures.append(f"the trace is truncated: {self._output.failure(error)}")
            self.is_finished = True
            self._drain.close()  # its workers read the rings
            self._memory.stop_listening()

    def add_gap(self, text: str) -> bool:
        """Any thread may call this. False if the gap is known already."""
        if is_new := text not in self._gaps:
            self._gaps.append(text)
        return is_new

    def publish(self, pid: int, environment: Mapping[str, str]) -> None:
        with contextlib.suppress(OSError):
            self._stacks.read_as(procfs.user_of(pid))
        self._writing(lambda: self._output.publish(pid))
        if self._memory.last or self._memory.session.stop_on:
            self._requests.listen(pid, environment)

    @property
    def _is_complete(self) -> bool:
        has_closed = self._memory.window_has_closed or bool(self._memory.session.abandoned)
        return self._drain.is_full or has_closed

    def follow(self, is_over: Callable[[], bool]) -> None:
        """Records until `is_over`, or until the window has closed or the file is full."""

        def has_ended() -> bool:
            return is_over() or self._is_complete

        while not self.is_finished:
            self._writing(
                lambda: self._drain.run(lambda: has_ended() or self._requests.want_window)
            )
            if not self._requests.want_window:
                break
            self._writing(lambda: self._requests.give_window(self._window))
        self._requests.pass_stop_on()

    def _window(self) -> tuple[dict[str, Any], int]:
        """What `save` needs to copy the window, and the file that has it."""
        assert self._drain.rolling
        spans, path = self._drain.rolling.window(), str(self._output.real_path)
        source = os.open(f"/proc/self/fd/{self._output.descriptor}", os.O_RDONLY)
        return {"spans": spans, "path": path, "gaps": self._gaps[:]}, source

    def stop(self, cause: str, text: str) -> None:
        """Notes why the recording is about to end."""
        self._requests.note_stop(cause, text)

    def await_last_launch(self, is_over: Callable[[], bool] = bool) -> None:
        """Closes the window after the next launch, so that the trace ends with results to check."""
        session = self._memory.session
        if session.active and session.launches:
            session.end_launch = min(session.end_launch, session.launches + 1)
            last_busy = time.monotonic()

            def may_come() -> bool:
                nonlocal last_busy
                last_busy = time.monotonic() if session.open_snapshots else last_busy
                is_soon = time.monotonic() < last_busy + _LAST_LAUNCH_SECONDS
                return is_soon and bool(session.active) and not is_over()

            self._drain_while(may_come, _LAST_SNAPSHOT_SECONDS)

    def await_children(self, running: Callable[[], Iterable[int]]) -> None:
        """Waits briefly for children to exit. One that keeps running is reported as a gap."""
        if not self._is_complete and (self._memory.session.active or self._memory.session.armed):
            self._drain_while(lambda: bool(running()), _LAST_CHILD_SECONDS)
            for pid in sorted({*running(), *self._drain.running_pids()}):
                with contextlib.suppress(OSError):
                    self.add_gap(
                        f"process {pid} ({procfs.name(pid)}) outlived the program, so any later "
                        "calls of it are missing; have the program wait for it"
                    )

    def _drain_while(self, condition: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds

        def is_over() -> bool:
            return self._drain.is_full or time.monotonic() > deadline or not condition()

        self._writing(lambda: self._drain.run(is_over, _CLOSING_PACE_SECONDS))

    def detach(self, gaps: Sequence[str] = ()) -> None:
        """Finishes the file while the program runs on."""
        self._memory.stop_recording()
        self._drain_while(lambda: False, 0)
        session = self._memory.session
        self._drain_while(
            lambda: bool(self._writer.index.unfinished or session.queued_captures),
            _LAST_RETURN_SECONDS,
        )
        self._finish(gaps, "detach")

    def end(self, code: int | None, gaps: Sequence[str] = ()) -> None:
        """Finishes the file of a program that has ended. `code` is as `subprocess` gives it."""
        self._drain_while(lambda: False, 0)
        if self._is_complete:
            self.detach(gaps)
            return
        killed_by = -code if code and code < 0 else None
        ending = "signal" if killed_by else "exit"
        self._finish(gaps, ending, exit_status_of(code), killed_by)

    def _finish(self, gaps: Sequence[str], ending: str, *status: int | None) -> None:
        if self.is_finished:
            return
        if lost := self._memory.session.lost_calls:
            self.add_gap(
                f"{lost} calls are missing: over {layout.RING_COUNT} threads made calls, or "
                "`ulimit -v` left no room for a thread's buffer"
            )
        if cause := _ABANDONED.get(self._memory.session.abandoned):
            self.add_gap(f"the program's later calls are missing: {cause}, and it ran on")
        self._requests.pass_stop_on()
        self._requests.stop()
        self._writing(self._drain.keep_only_window)
        if self._requests.stop_fact:
            self._writer.index.add_fact(self._requests.stop_fact)
        if (counted := self._memory.session.frequent_queries - layout.RECORDED_QUERIES) > 0:
            self._writer.index.add_fact({"fact": "counted", "calls": counted})
        for text in [*gaps, *self._gaps]:
            self._writer.index.add_fact({"fact": "gap", "text": text})
        self._stacks.finish()
        self._writing(self._drain.write_stacks)
        self._writing(lambda: self._writer.finish(ending, *status))
        self.is_finished = True
        self._memory.stop_listening()

    def recording(self, code: int | None = None, failures: Sequence[str] = ()) -> Recording:
        """The result so far."""
        index, failures = self._writer.index, [*failures, *self._failures]
        found = dict.fromkeys([*warnings_of(index.facts), *self._gaps])
        warnings = [text for text in found if text not in failures]
        if self._drain.is_full:
            warnings.append("the recording ended early, at the size that was allowed")
        elif self.is_finished and not index.calls:
            warnings += self._missed_window()
        rolling, numbers = self._drain.rolling, RunNumbers.of(index.facts)
        stop = next((fact for fact in index.facts if fact["fact"] == STOP), {})
        if rolling and self.is_finished:
            warnings += rolling.warnings()
        return Recording(
            path=self._output.path,
            exit_status=exit_status_of(code),
            calls=index.calls,
            launches=index.launches,
            size=self._writer.size,
            warnings=warnings + self._stacks.warnings + self._output.warnings,
            failures=failures,
            previous=self._output.previous,
            gaps=self._gaps[:],
            stop=stop.get("text"),
            stop_cause=stop.get("cause"),
            run_launches=numbers.stretches(index.launches) if rolling else [],
        )

    def _missed_window(self) -> list[str]:
        kernel, seen = self._options.get("kernel"), self._memory.session.launches
        which = f" of a kernel whose name matches {kernel!r}" if kernel else ""
        if not kernel and not self._options.get("launches"):
            return []
        return [f"the window holds no launch: there were {seen:,}{which}, numbered from 0"]
