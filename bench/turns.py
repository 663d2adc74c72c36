"""Times programs that stay running and take turns, since a step's time drifts by a third.

For each line of its input, a program runs that many steps and prints their seconds on one line.
"""

import contextlib
import shlex
import statistics
import subprocess
from collections.abc import Sequence

from bench.figures import SpoiltError
from bench.processes import Word


def step_seconds(commands: Sequence[Sequence[Word]], turns: int, steps: int) -> list[float]:
    """Each command's median step."""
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
