"""The browser on ten million calls, through a terminal, while it still adds up and checks them."""

import contextlib
import os
import pty
import re
import select
import subprocess
import termios
import time
from collections.abc import Iterator
from pathlib import Path

from bench.figures import Figure, SpoiltError
from bench.processes import note_peaks
from bench.workbench import MOST_MEGABYTES, OFFTRACE, Bench
from offtrace.tracer import Trace

_ARGUMENTS = 3  # before each launch
_PATIENCE_SECONDS = 300
_ESCAPE = re.compile(rb"\x1b\[[0-9;?<>]*[a-zA-Z]")


class _Terminal:
    def __init__(self, trace: Path) -> None:
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (40, 120))
        self.peaks: dict[int, tuple[str, int]] = {}
        self.process = subprocess.Popen(
            [OFFTRACE, "view", trace], stdin=theirs, stdout=theirs, stderr=theirs
        )
        os.close(theirs)

    def seconds_until(self, pattern: str, keys: str = "") -> float:
        """From pressing the keys until the screen shows the pattern."""
        start, drawn = time.perf_counter(), b""
        os.write(self._ours, keys.encode())
        while not re.search(pattern, _ESCAPE.sub(b"", drawn).decode(errors="replace")):
            if time.perf_counter() - start > _PATIENCE_SECONDS or self.process.poll() is not None:
                raise SpoiltError(f"the browser did not show {pattern}")
            if select.select([self._ours], [], [], 0.2)[0]:
                drawn = drawn[-(1 << 16) :] + os.read(self._ours, 1 << 16)
            else:
                note_peaks(self.process.pid, self.peaks)
        return time.perf_counter() - start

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
    with contextlib.closing(_Terminal(bench.trace)) as terminal:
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


ROWS = {"browser": browser}
