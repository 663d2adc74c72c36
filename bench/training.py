"""A PyTorch training loop on an NVIDIA GPU."""

import importlib.util
import sys
from collections.abc import Iterator

from bench.figures import Figure, MissingError
from bench.processes import run
from bench.workbench import PROGRAMS, Bench, tool

_STEPS, _FEW_STEPS = 200, 3


def _training(bench: Bench) -> Iterator[Figure]:
    tool("nvidia-smi")
    if not importlib.util.find_spec("torch"):
        raise MissingError("the Python package torch")
    script, steps = (sys.executable, PROGRAMS / "training.py"), bench.scaled(_STEPS)
    plain = run(*script, steps)
    untraced = float(plain.output)
    yield Figure("a step, untraced", 1000 * untraced, "ms")
    recorded = float(bench.record(*script, steps).output)
    yield Figure("recorded / untraced", recorded / untraced, at_most=1.1)
    replayed = bench.replay().seconds
    yield Figure("replay / the program", replayed / plain.seconds, at_most=1)
    bench.record(*script, _FEW_STEPS)
    yield Figure("a trace of three steps", bench.trace.stat().st_size / 1e6, "MB", at_most=40)
    step = (replayed - bench.replay().seconds) / max(1, steps - _FEW_STEPS)
    yield Figure("a replayed step / untraced", step / untraced, at_most=1)
    profiled = float(run(*script, steps, "profiled").output)
    yield Figure("under `torch.profiler` / untraced", profiled / untraced)


ROWS = {"training": _training}
