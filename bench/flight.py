"""The flight recorder: what it takes does not grow with the length of the run."""

import contextlib
import threading
from collections.abc import Iterator

from bench.figures import Figure
from bench.workbench import Bench

_SAMPLING_SECONDS = 0.005
_LARGEST = "the file at its largest"


def _peaks(bench: Bench, launches: int) -> dict[str, float]:
    """In megabytes."""
    sizes, ended = {0}, threading.Event()

    def watch() -> None:
        while not ended.wait(_SAMPLING_SECONDS):
            with contextlib.suppress(FileNotFoundError):
                sizes.add(bench.trace.stat().st_size)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        command = bench.opencl("launches", launches, 1)
        done = bench.record(*command, flags=["--last", "1000"], watch_memory=True)
    finally:
        ended.set()
        watcher.join()
    bench.replay()
    recorder = done.megabytes("launches")
    return {
        "the trace": bench.trace.stat().st_size / 1e6,
        _LARGEST: max(sizes) / 1e6,
        "memory of the recorder": recorder,
        "memory of the program": done.megabytes() - recorder,
    }


def flat(bench: Bench) -> Iterator[Figure]:
    short, long = (_peaks(bench, bench.scaled(count)) for count in (100_000, 1_000_000))
    for what, megabytes in long.items():
        yield Figure(f"{what}, after a million launches", megabytes, "MB")
        # The largest of ten times as many samples is a little larger.
        most = 1.5 if what == _LARGEST else 1.2
        yield Figure(f"{what} / after 100,000", megabytes / short[what], at_most=most)


ROWS = {"flight": flat}
