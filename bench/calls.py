"""What recording adds to one call. The programs time their own loops, and print the seconds."""

import os
import sys
from collections.abc import Iterator

from bench.figures import Figure, MissingError
from bench.processes import Word, run
from bench.workbench import PROGRAMS, Bench

_CHEAP_CALLS = 4_000_000
_WARM_UP_CALLS = 400_000  # more than a ring holds, so the recorder has started by their end
_LAUNCHES = 100_000
_THREADS = 4


def _has_spare_cores() -> bool:
    return len(os.sched_getaffinity(0)) >= 2 * _THREADS


def _arguments(bench: Bench, count: int, threads: int) -> list[Word]:
    return bench.opencl("arguments", count, threads, bench.scaled(_WARM_UP_CALLS))


def _recorded_arguments(bench: Bench, count: int, threads: int) -> float:
    calls = {"clSetKernelArg": (count + bench.scaled(_WARM_UP_CALLS)) * threads}
    return float(bench.record(*_arguments(bench, count, threads), calls=calls).output)


def cheap_call(bench: Bench) -> Iterator[Figure]:
    count = bench.scaled(_CHEAP_CALLS)
    command = _arguments(bench, count, 1)
    yield Figure("clSetKernelArg, untraced", float(run(*command).output) / count * 1e9, "ns")
    recorded = _recorded_arguments(bench, count, 1)
    yield Figure("recorded", recorded / count * 1e9, "ns")
    # With few cores, the recorder takes time from the program.
    share = 0.5 if _has_spare_cores() else 0.9
    for flags, mode, target in (("-h -d", "totals", share), ("-c", "call log", 0.25)):
        peer = float(bench.under_peer(flags, *command).output)
        yield Figure(f"the peer's {mode} (`{flags}`)", peer / count * 1e9, "ns")
        yield Figure(f"recorded / the peer's {mode}", recorded / peer, at_most=target)


def threads(bench: Bench) -> Iterator[Figure]:
    if not _has_spare_cores():
        raise MissingError(f"{2 * _THREADS} cores")
    count = bench.scaled(_CHEAP_CALLS)
    alone = _recorded_arguments(bench, count, 1)
    for number in (2, _THREADS):
        seconds = _recorded_arguments(bench, count, number)
        what = f"a recorded call in each of {number} threads / in one"
        yield Figure(what, seconds / alone, at_most=1.3)
    yield Figure(f"all {_THREADS} threads together", _THREADS * count / seconds, "calls/s")


def launch(bench: Bench) -> Iterator[Figure]:
    if not bench.platform.is_gpu:
        raise MissingError("a GPU")
    count = bench.scaled(_LAUNCHES)
    command, calls = bench.opencl("launches", count, 0), {"clEnqueueNDRangeKernel": count + 1}
    untraced = float(run(*command).output)
    yield Figure("a launch, untraced", untraced / count * 1e6, "µs")
    recorded = float(bench.record(*command, calls=calls).output)
    yield Figure("recorded / untraced", recorded / untraced, at_most=1.15)
    bare = float(bench.record(*command, calls=calls, flags=["--no-stacks"]).output)
    yield Figure("with `--no-stacks` / untraced", bare / untraced, at_most=1.1)
    timed = float(bench.record(*command, calls=calls, flags=["--timing"]).output)
    yield Figure("with `--timing` / untraced", timed / untraced, at_most=2)
    floor = float(run(*command, "profile").output)
    yield Figure("untraced, with the driver's profiling alone / without", floor / untraced)
    yield Figure("with `--timing` / the driver's profiling alone", timed / floor, at_most=1.15)
    logged = float(bench.under_peer("-c", *command).output)
    yield Figure("the peer's call log (`-c`) / untraced", logged / untraced)
    peer = float(bench.under_peer("-ccl -cdt", *command).output)
    yield Figure("with `--timing` / the peer's timeline (`-ccl -cdt`)", timed / peer, at_most=1)


def stacks(bench: Bench) -> Iterator[Figure]:
    """A call that does nothing, so that the stack is all of the difference."""
    count = bench.scaled(_CHEAP_CALLS // 4)
    calls = {"clFlush": count}
    commands: dict[str, list[Word]] = {
        f"{depth} C frames": bench.opencl("deep_calls", count, depth) for depth in (4, 32)
    }
    commands["Python, 8 functions deep"] = [sys.executable, PROGRAMS / "deep_calls.py", count, 8]
    for what, command in commands.items():
        bare = float(bench.record(*command, calls=calls, flags=["--no-stacks"]).output)
        recorded = float(bench.record(*command, calls=calls).output)
        yield Figure(f"a call with `--no-stacks`, under {what}", bare / count * 1e9, "ns")
        yield Figure(f"what its stack adds, under {what}", (recorded - bare) / count * 1e9, "ns")


ROWS = {
    "call": cheap_call,
    "threads": threads,
    "launch": launch,
    "stacks": stacks,
}
