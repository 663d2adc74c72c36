"""A PyTorch training loop on an NVIDIA GPU."""

import importlib.util
import sys
import time
from collections.abc import Iterator

from bench.figures import Figure, MissingError
from bench.turns import step_seconds
from bench.workbench import OFFTRACE, PROGRAMS, Bench, check_trace, tool

SCRIPT = sys.executable, PROGRAMS / "training.py"
_TURNS, _STEPS_IN_A_TURN, _FEW_STEPS = 20, 10, 3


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
