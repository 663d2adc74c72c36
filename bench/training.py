"""A PyTorch training loop on an NVIDIA GPU."""

import contextlib
import importlib.util
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence

from bench.figures import Figure, MissingError, SpoiltError
from bench.processes import Word
from bench.workbench import OFFTRACE, PROGRAMS, Bench, check_trace, tool

SCRIPT = sys.executable, PROGRAMS / "training.py"
_TURNS, _STEPS_IN_A_TURN, _FEW_STEPS = 20, 10, 3


def step_seconds(commands: Sequence[Sequence[Word]], turns: int, steps: int) -> list[float]:
    """Each command's median step. They take turns, since a step's time drifts by a third."""
    times: list[list[float]] = [[] for _ in commands]
    # A broken pipe means that a command has failed, which is reported below.
    with contextlib.suppress(BrokenPipeError), contextlib.ExitStack() as stack:
        pipe = subprocess.PIPE
        jobs = [
            stack.enter_context(
                subprocess.Popen(
                    [*map(str, each)], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
                )
            )
            for each in commands
        ]
        for _ in range(turns):
            for job, seconds in zip(jobs, times, strict=True):
                assert job.stdin
                assert job.stdout
                print(steps, file=job.stdin, flush=True)
                seconds += map(float, job.stdout.readline().split())
    for job, command in zip(jobs, commands, strict=True):
        if job.returncode:
            raise SpoiltError(f"`{shlex.join(map(str, command))}` exited with {job.returncode}")
    return [statistics.median(each) for each in times]


def _training(bench: Bench) -> Iterator[Figure]:
    tool("nvidia-smi")
    if not importlib.util.find_spec("torch"):
        raise MissingError("the Python package torch")
    recording, turns = (OFFTRACE, "record", "-o", bench.trace, "--", *SCRIPT), bench.scaled(_TURNS)
    commands = SCRIPT, recording, (*SCRIPT, "profiled")
    untraced, recorded, profiled = step_seconds(commands, turns, _STEPS_IN_A_TURN)
    check_trace(bench.trace, {})
    yield Figure("a step, untraced", 1000 * untraced, "ms")
    yield Figure("recorded / untraced", recorded / untraced, at_most=1.1)
    yield Figure("under `torch.profiler` / untraced", profiled / untraced)
    replayed, steps, start = bench.replay().seconds, turns * _STEPS_IN_A_TURN, time.perf_counter()
    step_seconds([SCRIPT], 1, steps)
    yield Figure("replay / the program", replayed / (time.perf_counter() - start), at_most=1)
    step_seconds([recording], 1, _FEW_STEPS)
    yield Figure("a trace of three steps", bench.trace.stat().st_size / 1e6, "MB", at_most=40)
    step = (replayed - bench.replay().seconds) / (steps - _FEW_STEPS)
    yield Figure("a replayed step / untraced", step / untraced, at_most=1)


ROWS = {"training": _training}
