"""Runs a command, and measures its time and memory."""

import contextlib
import os
import shlex
import subprocess
import tempfile
import threading
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from bench.figures import SpoiltError

Word = str | int | Path

_SAMPLING_SECONDS = 0.05


@dataclass(frozen=True)
class Run:
    seconds: float
    output: str
    peaks: list[tuple[str, int]]  # each process's name and most resident bytes, if asked for

    def megabytes(self, without: str = "") -> float:
        """The sum of the peaks, leaving out the processes of one name."""
        return sum(peak for name, peak in self.peaks if name != without) / 1e6


def run(
    *command: Word,
    env: Mapping[str, str] | None = None,
    expect: Collection[int] = (0,),
    discard_output: bool = False,
    watch_memory: bool = False,
) -> Run:
    """`env` adds to the environment."""
    words = list(map(str, command))
    peaks: dict[int, tuple[str, int]] = {}
    ended = threading.Event()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            words,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL if discard_output else output,
            stderr=errors,
        )
        watcher = threading.Thread(target=_watch, args=(process.pid, peaks, ended), daemon=True)
        if watch_memory:
            watcher.start()
        status = process.wait()
        seconds = time.perf_counter() - start
        ended.set()
        if watch_memory:
            watcher.join()
        output.seek(0)
        errors.seek(0)
        if status not in expect:
            said = (output.read() + errors.read())[-600:]
            raise SpoiltError(f"`{shlex.join(words)}` exited with {status}: {said.strip()}")
        return Run(seconds, output.read(), list(peaks.values()))


def _watch(pid: int, peaks: dict[int, tuple[str, int]], ended: threading.Event) -> None:
    while not ended.wait(_SAMPLING_SECONDS):
        note_peaks(pid, peaks)


def note_peaks(pid: int, peaks: dict[int, tuple[str, int]]) -> None:
    folder = Path(f"/proc/{pid}")
    with contextlib.suppress(OSError, KeyError):  # it has ended
        status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
        peaks[pid] = status["Name"].strip(), int(status["VmHWM"].split()[0]) * 1024
        for children in folder.glob("task/*/children"):
            for child in children.read_text().split():
                note_peaks(int(child), peaks)
