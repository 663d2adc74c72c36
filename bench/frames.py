"""What recording adds to a frame of OpenCV, without start-up and without the host's drift."""

from collections.abc import Iterator

from bench.figures import Figure
from bench.real_programs import opencv
from bench.turns import step_seconds
from bench.workbench import OFFTRACE, Bench, check_trace

_TURNS, _FRAMES_IN_A_TURN = 40, 10


def _frames(bench: Bench) -> Iterator[Figure]:
    script, listing = opencv(bench), bench.folder / "calls.offtrace"
    record = OFFTRACE, "record", "--force", "-o"
    commands = (
        script,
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
