"""Bulk data: how fast it is recorded, and in how much memory."""

from collections.abc import Iterator

from bench.figures import Figure, MissingError
from bench.processes import run
from bench.workbench import MOST_MEGABYTES, Bench

_BLOCK_MEGABYTES = 50
_NO_SUCH_FEATURE = 77


def speed(bench: Bench) -> Iterator[Figure]:
    size, times, copy = bench.scaled(_BLOCK_MEGABYTES), 40, bench.folder / "copy"
    command = bench.opencl("uploads", size, times)
    bench.trace.unlink(missing_ok=True)
    written = float(run(*command, copy).output)
    copy.unlink()
    recorded = float(bench.record(*command, "new", calls={"clEnqueueWriteBuffer": times}).output)
    yield Figure("recorded uploads of new noise", size * times / recorded / 1000, "GB/s")
    yield Figure("that speed / writing it to a file", written / recorded, at_least=0.5)
    bench.record(*command, "same", calls={"clEnqueueWriteBuffer": times})
    stored = bench.trace.stat().st_size / size / 1e6
    yield Figure(f"trace of {times} equal uploads / one upload", stored, at_most=1.05)


def memory(bench: Bench) -> Iterator[Figure]:
    for gigabytes in (1, 10):
        times = gigabytes * 1000 // _BLOCK_MEGABYTES
        yield from _peaks(bench, f"{gigabytes} GB", bench.scaled(_BLOCK_MEGABYTES), times)
    size = bench.scaled(3000)
    if not run(*bench.opencl("uploads", size, 0, "new"), expect=(0, _NO_SUCH_FEATURE)).output:
        raise MissingError("a device that takes a buffer of 3 GB")
    yield from _peaks(bench, "one 3 GB buffer", size, 1)


def _peaks(bench: Bench, what: str, size: int, times: int) -> Iterator[Figure]:
    command = bench.opencl("uploads", size, times, "new")
    recorded = bench.record(*command, calls={"clEnqueueWriteBuffer": times}, watch_memory=True)
    yield Figure(f"recorder, {what}", recorded.megabytes("uploads"), "MB", at_most=MOST_MEGABYTES)
    program = recorded.megabytes() - recorded.megabytes("uploads")
    beyond = bench.replay(watch_memory=True).megabytes() - program
    yield Figure(f"replay beyond the program's own, {what}", beyond, "MB", at_most=MOST_MEGABYTES)


ROWS = {"data": speed, "memory": memory}
