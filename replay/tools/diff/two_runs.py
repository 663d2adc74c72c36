"""Compares two traces, or one on two devices, launch by launch."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

from offtrace.replay.engine.job import Options
from offtrace.replay.tools.diff.alignment import aligned, outline_of
from offtrace.replay.tools.diff.buffer_diff import Contrast
from offtrace.replay.tools.diff.comparison import Comparison
from offtrace.replay.tools.diff.outcome import Outcome
from offtrace.replay.tools.diff.points import key_of_point, lone_calls, shared_points
from offtrace.replay.tools.diff.side import Side
from offtrace.replay.tools.diff.stream import streaming
from offtrace.tracer.trace.reader import Trace


def between(
    traces: tuple[Trace, Trace],
    options: tuple[Options, Options],
    on_progress: Callable[[int], None],
) -> Outcome:
    """The same trace twice stands for its replays on two devices."""
    are_recordings = traces[0] is not traces[1]
    a = outline_of(traces[0])
    b = outline_of(traces[1]) if are_recordings else a
    outcome, partners = Outcome("", ""), aligned(a, b)
    outcome.only_in_a, outcome.only_in_b = (
        lone_calls(a, set(partners), other_is_cut=traces[1].truncated),
        lone_calls(b, {*partners.values()}, other_is_cut=traces[0].truncated),
    )
    points = shared_points(a, b, partners, outcome)
    tolerance = options[0].tolerance.over(traces[0])
    tolerance = options[0].tolerance.over(traces[1]) if tolerance.is_exact else tolerance
    with contextlib.ExitStack() as stack:
        sides = []
        for which, (trace, each) in enumerate(zip(traces, options, strict=True)):
            each = replace(each, tolerance=tolerance)
            wanted = [key_of_point(pair[which]) for pair in points]
            stream = stack.enter_context(streaming(trace.path, each, wanted))
            sides.append(Side(trace, each, stream, are_recordings))
        contrast = Contrast(tolerance, address_heads=(a.address_heads, b.address_heads))
        Comparison(sides[0], sides[1], contrast, outcome, partners).walk(points, on_progress)
        outcome.a, outcome.b = sides[0].title, sides[1].title
    if not tolerance.is_exact:
        outcome.notes.append(f"compared with rtol {tolerance.rtol:g}, atol {tolerance.atol:g}")
    return outcome
