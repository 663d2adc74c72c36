"""Long traces: their size, and the time and memory that it takes to write, replay and read them."""

from collections.abc import Iterator
from functools import partial

from bench.figures import Figure
from bench.processes import Run, run
from bench.real_programs import clblast
from bench.workbench import MOST_MEGABYTES, OFFTRACE, Bench
from offtrace.tracer import Trace

_CALLS_PER_LAUNCH = 20


def size(bench: Bench) -> Iterator[Figure]:
    count = bench.scaled(100_000)
    bench.record(*bench.opencl("launches", count, 1), calls={"clEnqueueNDRangeKernel": count + 1})
    stored = bench.trace.stat().st_size / (2 * count)
    yield Figure("trace of a launch loop", stored, "B a call", at_most=6)


def _long_trace(millions: int, bench: Bench) -> Iterator[Figure]:
    launches = bench.scaled(millions * 1_000_000 / _CALLS_PER_LAUNCH)
    count, arguments = launches * _CALLS_PER_LAUNCH, _CALLS_PER_LAUNCH - 1
    recorded = bench.record(
        *bench.opencl("launches", launches, arguments),
        calls={"clEnqueueNDRangeKernel": launches + 1, "clSetKernelArg": launches * arguments + 2},
        watch_memory=True,
    )
    replayed = bench.replay(watch_memory=True)
    yield Figure("`replay`", count / replayed.seconds, "calls/s", at_least=200_000)

    def read(command: str) -> Run:
        return run(OFFTRACE, command, bench.trace, discard_output=True, watch_memory=True)

    stats, check, dump = map(read, ("stats", "check", "dump"))
    yield Figure("`stats`", stats.seconds, "s", at_most=5)
    yield Figure("`check`", check.seconds, "s", at_most=30)
    yield Figure("`dump`", count / dump.seconds, "lines/s", at_least=150_000)
    recorder = recorded.megabytes("launches")
    peaks = {
        "the recorder": recorder,
        "`replay`, beyond the program's own": replayed.megabytes()
        - recorded.megabytes()
        + recorder,
        "the largest of `stats`, `check`, `dump`": max(r.megabytes() for r in (stats, check, dump)),
    }
    for name, peak in peaks.items():
        yield Figure(f"memory of {name}", peak, "MB", at_most=MOST_MEGABYTES)


def library_calls(bench: Bench) -> Iterator[Figure]:
    """A launch loop repeats itself, which makes it the easy case."""
    bench.record(*clblast(bench, bench.scaled(12_000), side=32))
    with Trace(bench.trace) as trace:
        count = len(trace)
    yield Figure("`replay`", count / bench.replay().seconds, "calls/s")
    for command, target in (("stats", 1_000_000), ("check", 500_000), ("dump", None)):
        done = run(OFFTRACE, command, bench.trace, expect=(0, 1), discard_output=True)
        yield Figure(f"`{command}`", count / done.seconds, "calls/s", at_least=target)


ROWS = {
    "size": size,
    "1m-calls": partial(_long_trace, 1),
    "10m-calls": partial(_long_trace, 10),
    "library": library_calls,
}
