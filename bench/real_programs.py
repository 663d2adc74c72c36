"""Whole runs of real programs, from start to exit."""

import ctypes.util
import importlib.util
import math
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial

from bench.figures import Figure, MissingError
from bench.processes import Word, run
from bench.workbench import PROGRAMS, Bench, tool, tool_in

_SECONDS = 10
_FILTERS = "hwupload,avgblur_opencl=3,unsharp_opencl,sobel_opencl,hwdownload"

Workload = Callable[[Bench, int], list[Word]]  # gives the command for a number of steps

_steps: dict[Workload, int] = {}


def ffmpeg(bench: Bench, frames: int) -> list[Word]:
    return [
        *(tool("ffmpeg"), "-loglevel", "error"),
        *("-init_hw_device", f"opencl=cl:{bench.platform.number}.0", "-filter_hw_device", "cl"),
        *("-f", "lavfi", "-i", "testsrc=s=1280x720", "-frames", frames),
        *("-vf", f"format=yuv420p,{_FILTERS},format=yuv420p", "-f", "md5", "-"),
    ]


def clblast(bench: Bench, steps: int, side: int = 1024) -> list[Word]:
    if not (library := ctypes.util.find_library("clblast")):
        raise MissingError("the CLBlast library")
    program = bench.program("clblast", flags=[f"-l:{library}", "-lOpenCL"])
    return [program, bench.platform.number, side, steps]


def opencv(bench: Bench, *frames: int) -> list[Word]:
    """Without a count of frames, it takes turns."""
    if not importlib.util.find_spec("cv2"):
        raise MissingError("the Python package opencv-python-headless")
    os.environ["OPENCV_OPENCL_DEVICE"] = f"{bench.platform.name}:ALL:0"
    return [sys.executable, PROGRAMS / "edges.py", *frames]


def _babelstream(bench: Bench, times: int) -> list[Word]:
    program = tool_in("BABELSTREAM", "BabelStream's OpenCL program")
    work = "--arraysize", 1024 * bench.scaled(32768), "--numtimes", times + 1
    return [program, "--device", bench.platform.device_number, *work]


def _steps_to_fill(seconds: float, command: Callable[[int], list[Word]]) -> int:
    """Extrapolates from short runs, which also warm the driver's kernel cache."""
    run(*command(1))
    steps, fixed = 1, run(*command(1)).seconds
    taken = fixed
    while taken < seconds and taken - fixed < seconds / 10:
        steps *= math.ceil(min(20, seconds / 6 / max(taken - fixed, 0.001)))
        taken = run(*command(steps)).seconds
    return (
        steps if taken >= seconds else math.ceil(steps * (1.1 * seconds - fixed) / (taken - fixed))
    )


def _command(workload: Workload, bench: Bench) -> list[Word]:
    if workload not in _steps:
        _steps[workload] = _steps_to_fill(_SECONDS * bench.scale, partial(workload, bench))
        bench.record(*workload(bench, 1))
        bench.replay()  # its builds have their own entries in the driver's cache
    return workload(bench, _steps[workload])


def _record_and_replay(workload: Workload, most: float, bench: Bench) -> Iterator[Figure]:
    command = _command(workload, bench)
    untraced = run(*command).seconds
    yield Figure("untraced", untraced, "s")
    if workload is opencv:  # the others have too little data for it to matter
        listed = bench.record(*command, flags=["--calls-only"]).seconds
        yield Figure("with `--calls-only` / untraced", listed / untraced, at_most=1.05)
    yield Figure("recorded / untraced", bench.record(*command).seconds / untraced, at_most=most)
    yield Figure("its trace", bench.trace.stat().st_size / 1e6, "MB")
    yield Figure("replay / untraced", bench.replay().seconds / untraced, at_most=1.2)


def _tools(workload: Workload, bench: Bench) -> Iterator[Figure]:
    command = _command(workload, bench)
    rolling = bench.record(*command, flags=["--last", "1000"]).seconds
    recorded = bench.record(*command).seconds
    yield Figure("with `--last 1000` / recorded", rolling / recorded, at_most=1.05)
    replay = bench.replay().seconds
    yield Figure("`sanitize --no-oclgrind` / replay", bench.sanitize().seconds / replay, at_most=5)


# With the target for recording. OpenCV uploads and reads back new data in every frame.
_WORKLOADS: dict[str, tuple[Workload, float]] = {
    "ffmpeg": (ffmpeg, 1.1),
    "clblast": (clblast, 1.1),
    "opencv": (opencv, 1.2),
    "stream": (_babelstream, 1.1),
}
ROWS = {name: partial(_record_and_replay, *each) for name, each in _WORKLOADS.items()}
ROWS |= {f"{name}-tools": partial(_tools, each) for name, (each, _) in _WORKLOADS.items()}
