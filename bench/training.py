"""A PyTorch training loop on an NVIDIA GPU."""

import importlib.util
import sys
from collections.abc import Iterator

from bench.figures import Figure, MissingError
from bench.processes import run
from bench.workbench import PROGRAMS, Bench, tool

_STEPS = 200


def _training(bench: Bench) -> Iterator[Figure]:
    tool("nvidia-smi")
    if not importlib.util.find_spec("torch"):
        raise MissingError("the Python package torch")
    script, steps = (sys.executable, PROGRAMS / "training.py"), bench.scaled(_STEPS)
    untraced = float(run(*script, steps).output)
    yield Figure("a step, untraced", 1000 * untraced, "ms")
    recorded = float(bench.record(*script, steps).output)
    yield Figure("recorded / untraced", recorded / untraced, at_most=1.1)
    yield Figure("replay / untraced steps", bench.replay().seconds / (steps * untraced), at_most=1)
    profiled = float(run(*script, steps, "profiled").output)
    yield Figure("under `torch.profiler` / untraced", profiled / untraced)
    bench.record(*script, 3)
    yield Figure("a trace of three steps", bench.trace.stat().st_size / 1e6, "MB", at_most=40)


ROWS = {"training": _training}
