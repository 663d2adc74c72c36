"""The cost of idle hooks, and the effect of an attach on its target."""

import contextlib
import os
import subprocess
import time
from collections.abc import Iterator, Mapping

from bench.figures import Figure, SpoiltError
from bench.processes import Word, run
from bench.workbench import OFFTRACE, Bench, check_trace
from offtrace.tracer import Trace

_CALLS = 5_000_000
_TARGETS = 20  # each is attached to twice, so the five rounds of a run make 200 attaches
_PATIENCE_SECONDS = 60


class _Target:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin
        assert process.stdout
        self.pid, self._orders, self._answers = process.pid, process.stdin, process.stdout

    def order(self, letter: str) -> None:
        self._orders.write(letter)
        self._orders.flush()

    def ask(self, letter: str) -> list[str]:
        self.order(letter)
        if not (answer := self._answers.readline()):
            raise SpoiltError("the target has died")
        return answer.split()


@contextlib.contextmanager
def running(
    bench: Bench, *command: Word, env: Mapping[str, str] | None = None
) -> Iterator[_Target]:
    """Fails unless the target exits cleanly when its input closes."""
    with subprocess.Popen(
        list(map(str, command)),
        env={**os.environ, "SAMPLE_PLATFORM": str(bench.platform.number), **(env or {})},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield _Target(process)
            _, said = process.communicate(timeout=_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise SpoiltError("the target hangs") from None
        finally:
            process.kill()
    if process.returncode:
        raise SpoiltError(f"the target ended with {process.returncode}: {said.strip()}")


def _attach(bench: Bench, target: _Target, *flags: Word) -> float:
    """Gives the seconds from the command to the first call in its trace."""
    started_ns = time.time_ns()
    run(OFFTRACE, "attach", target.pid, "-o", bench.trace, *flags)
    check_trace(bench.trace, {})
    with Trace(bench.trace) as trace:
        return float(trace.meta["wall_origin_ns"] + trace.call(0).start_ns - started_ns) / 1e9


def idle(bench: Bench) -> Iterator[Figure]:
    command = bench.opencl("idle", bench.scaled(_CALLS))
    with running(bench, *command) as target:
        untraced = target.ask("t")
        target.order("w")
        first = _attach(bench, target, "--duration", "0.1")
        (pause,) = target.ask(".")
        detached = target.ask("t")
        target.order("w")
        second = _attach(bench, target, "--duration", "0.1")
        target.ask(".")
    with running(bench, OFFTRACE, "record", "--idle", "-o", os.devnull, "--", *command) as target:
        waiting = target.ask("t")
    for state, times in (("under `record --idle`", waiting), ("after a detach", detached)):
        query, argument = (float(a) - float(b) for a, b in zip(times, untraced, strict=True))
        yield Figure(f"added to a query {state}", query, "ns", at_most=10)
        yield Figure(f"added to clSetKernelArg {state}", argument, "ns")
    yield Figure("from `offtrace attach` to its first call", first, "s", at_most=1)
    yield Figure("the same, the second time", second, "s", at_most=1)
    yield Figure("the main thread's longest pause", float(pause), "s")


def survival(bench: Bench) -> Iterator[Figure]:
    """A target that dies, hangs or computes wrongly fails the row, as does a failed replay."""
    targets = bench.scaled(_TARGETS)
    for _ in range(targets):
        with running(bench, bench.program("hot_threads")) as target:
            target.ask("")
            for _ in range(2):
                _attach(bench, target, "--launches", "0:12")
    bench.replay()
    yield Figure("attaches to four threads in hot calls, all survived", 2 * targets, "a round")


ROWS = {"idle": idle, "attach": survival}
