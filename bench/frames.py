"""What recording adds to a frame of OpenCV, without start-up and without the host's drift."""

import importlib.util
import sys
from collections.abc import Iterator

from bench.figures import Figure, MissingError
from bench.training import step_seconds
from bench.workbench import OFFTRACE, PROGRAMS, Bench, check_trace

_TURNS, _FRAMES_IN_A_TURN = 40, 10


def _frames(bench: Bench) -> Iterator[Figure]:
    if not importlib.util.find_spec("cv2"):
        raise MissingError("the Python package opencv-python-headless")
    device = "env", f"OPENCV_OPENCL_DEVICE={bench.platform.name}:ALL:0"
    script, listing = (sys.executable, PROGRAMS / "edges.py"), bench.folder / "calls.offtrace"
    record = *device, OFFTRACE, "record", "--force", "-o"
    commands = (
        (*device, *script),
        (*record, listing, "--calls-only", "--", *script),
        (*record, bench.trace, "--", *script),
    )
    untraced, listed, recorded = step_seconds(commands, bench.scaled(_TURNS), _FRAMES_IN_A_TURN)
    for trace in (listing, bench.trace):
        check_trace(trace, {})
    yield Figure("a frame of `opencv`, untraced", 1000 * untraced, "ms")
    yield Figure("with `--calls-only` / untraced", listed / untraced, at_most=1.05)
    yield Figure("recorded / untraced", recorded / untraced, at_most=1.2)


ROWS = {"opencv-frames": _frames}
