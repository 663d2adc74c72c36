"""The browser through a terminal: on ten million calls, and as a debugger of ffmpeg's kernels."""

import contextlib
import os
import pty
import re
import select
import statistics
import subprocess
import termios
import time
from collections.abc import Iterator
from pathlib import Path

from bench.figures import Figure, SpoiltError
from bench.processes import note_peaks
from bench.real_programs import ffmpeg
from bench.workbench import MOST_MEGABYTES, OFFTRACE, Bench
from offtrace.tracer import Trace

_ARGUMENTS = 3  # before each launch
_PATIENCE_SECONDS = 300
_KEPT_BYTES = 1 << 19  # more than a screenful of pictures
_FRAMES, _STEPS = 16, 12
_LOOK_SECONDS = 0.5  # that a person spends on one picture
_ESCAPE = re.compile(rb"\x1b\[[0-9;?<>]*[a-zA-Z]")


def _text_of(drawn: bytes) -> str:
    return _ESCAPE.sub(b"", drawn).decode(errors="replace")


class Terminal:
    def __init__(self, trace: Path, *flags: str) -> None:
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (40, 120))
        self.peaks: dict[int, tuple[str, int]] = {}
        self.process = subprocess.Popen(
            [OFFTRACE, "view", trace, *flags], stdin=theirs, stdout=theirs, stderr=theirs
        )
        os.close(theirs)

    def seconds_until(self, pattern: str, keys: str = "") -> float:
        """From pressing the keys until the screen shows the pattern."""
        start, drawn = time.perf_counter(), b""
        os.write(self._ours, keys.encode())
        while not re.search(pattern, _text_of(drawn), re.DOTALL):
            if time.perf_counter() - start > _PATIENCE_SECONDS or self.process.poll() is not None:
                raise SpoiltError(f"the browser did not show {pattern}")
            if select.select([self._ours], [], [], 0.2)[0]:
                drawn = drawn[-_KEPT_BYTES:] + self._all_that_came()
            else:
                note_peaks(self.process.pid, self.peaks)
        return time.perf_counter() - start

    def _all_that_came(self) -> bytes:
        """A terminal gives 4 kB at a time, and a search after each would be most of the time."""
        pieces: list[bytes] = []
        while select.select([self._ours], [], [], 0.002)[0] and len(pieces) < _KEPT_BYTES >> 12:
            pieces.append(os.read(self._ours, 1 << 16))
        return b"".join(pieces)

    def rest(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        while select.select([self._ours], [], [], max(end - time.perf_counter(), 0))[0]:
            os.read(self._ours, 1 << 16)

    def close(self) -> None:
        note_peaks(self.process.pid, self.peaks)
        self.process.terminate()
        with contextlib.suppress(OSError):
            while os.read(self._ours, 1 << 16):
                pass
        self.process.wait()
        os.close(self._ours)


def browser(bench: Bench) -> Iterator[Figure]:
    launches = bench.scaled(10_000_000 / (_ARGUMENTS + 1))
    if not bench.trace.exists():
        bench.record(*bench.opencl("launches", launches, _ARGUMENTS), flags=["--timing"])
    with Trace(bench.trace) as trace:
        calls = len(trace)
    with contextlib.closing(Terminal(bench.trace)) as terminal:
        first = terminal.seconds_until("clEnqueueNDRangeKernel")
        yield Figure("first screen", first, "s", at_most=1.5)
        terminal.seconds_until("num_platforms", "2")
        end = terminal.seconds_until("clReleaseContext", "G")
        yield Figure("jump to the end", end, "s", at_most=0.2)
        terminal.seconds_until("kernel:blur", "gf")
        terminal.seconds_until("function:clEnqueueNDRangeKernel", "function:clEnqueueNDRangeKernel")
        all_found = f"{launches + 1:,} of {calls:,}[ ─]"
        found = terminal.seconds_until(all_found, "\r")
        yield Figure("filter by function", found, "s", at_most=2)
        terminal.seconds_until("Findings +✓", "1")
        terminal.seconds_until("queue#1", "5")
        terminal.seconds_until("History", "4")
    megabytes = sum(peak for _, peak in terminal.peaks.values()) / 1e6
    yield Figure("memory, with that of its `check`", megabytes, "MB", at_most=MOST_MEGABYTES)


def _picture_of(launch: int) -> str:
    """From the pane's title down to the read-out below the picture."""
    return rf"Launch {launch} [^\n]*.{{0,2000}}changed.*element \d"


def debugger(bench: Bench) -> Iterator[Figure]:
    if not bench.trace.exists():
        bench.record(*ffmpeg(bench, max(bench.scaled(_FRAMES), 3)))
    with Trace(bench.trace) as trace:
        last = trace.index.launches - 1
    replay = bench.replay().seconds

    def opened() -> contextlib.closing[Terminal]:
        terminal = Terminal(bench.trace, "--yes")
        terminal.seconds_until("Findings +[^ C]")
        terminal.rest(4 * _LOOK_SECONDS)
        return contextlib.closing(terminal)

    with opened() as terminal:
        farthest = terminal.seconds_until(_picture_of(last), f":launch {last}\r6")
        yield Figure("the last launch's image / a replay", farthest / replay, at_most=1)
    with opened() as terminal:
        first = last // 2
        terminal.seconds_until("Replaying up to", f":launch {first}\r6")
        keys = (("?", "Esc closes"), ("?", "Memory"), ("2", "Calls · "), ("6", "Memory")) * 2
        slowest = max(terminal.seconds_until(pattern, key) for key, pattern in keys)
        yield Figure("the slowest key during a replay", slowest, "s", at_most=0.2)
        terminal.seconds_until(_picture_of(first), "26")
        steps = []
        for launch in range(first + 1, first + 1 + _STEPS):
            terminal.rest(_LOOK_SECONDS)
            steps.append(terminal.seconds_until(_picture_of(launch), "]}"[launch % 2]))
        yield Figure("the next launch's image, median", statistics.median(steps), "s", at_most=0.2)
        yield Figure("the same, slowest", max(steps), "s", at_most=0.2)


ROWS = {"browser": browser, "debugger": debugger}
