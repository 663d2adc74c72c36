"""Compares two traces, or one on two devices, launch by launch."""

import contextlib
from dataclasses import replace

from offtrace.replay.engine.job import Options
from offtrace.replay.engine.settings import POISON, SECOND_POISON
from offtrace.replay.tools.arguments import Progress
from offtrace.replay.tools.diff.alignment import aligned
from offtrace.replay.tools.diff.buffer_diff import BufferDiff
from offtrace.replay.tools.diff.comparison import Comparison
from offtrace.replay.tools.diff.outcome import Diff
from offtrace.replay.tools.diff.outline import outline_of
from offtrace.replay.tools.diff.points import key_of_point, shared_points, unpaired_calls
from offtrace.replay.tools.diff.side import Side
from offtrace.replay.tools.diff.stream import streaming
from offtrace.tracer.trace.reader import Trace

_OTHER_POISON = POISON ^ 0xFF


def between(
    traces: tuple[Trace, Trace], options: tuple[Options, Options], on_progress: Progress
) -> Diff:
    """The same trace twice stands for its replays on two devices."""
    are_recordings = traces[0] is not traces[1]
    has_threads = any(len(trace.index.threads) > 1 for trace in traces)
    a = outline_of(traces[0], with_inputs=has_threads)
    b = outline_of(traces[1], with_inputs=has_threads) if are_recordings else a
    diff, partners = Diff("", ""), aligned(a, b)
    diff.only_in_a = unpaired_calls(a, set(partners), other_is_cut=traces[1].truncated)
    diff.only_in_b = unpaired_calls(b, {*partners.values()}, other_is_cut=traces[0].truncated)
    points = shared_points(a, b, partners, diff)
    tolerance = options[0].tolerance.over(traces[0])
    tolerance = options[0].tolerance.over(traces[1]) if tolerance.is_exact else tolerance
    buffer_diff = BufferDiff(tolerance, address_heads=(a.address_heads, b.address_heads))

    def compare(into: Diff, poison: int) -> Comparison:
        with contextlib.ExitStack() as stack:
            sides = []
            for which, (trace, each) in enumerate(zip(traces, options, strict=True)):
                each = replace(each, tolerance=tolerance, poisons=(poison, SECOND_POISON))
                wanted = [key_of_point(pair[which]) for pair in points]
                stream = stack.enter_context(streaming(trace.path, each, wanted))
                sides.append(Side(trace, each, stream, are_recordings))
            comparison = Comparison(sides[0], sides[1], buffer_diff, into, partners)
            comparison.walk(points, on_progress)
            into.a, into.b = sides[0].title, sides[1].title
        return comparison

    # A result that equals the poison looks unwritten. With another poison it does not.
    first = compare(diff, POISON)
    if first.met_poison:
        again = replace(diff, first_difference=None, launches=0, checks=0, notes=[])
        again.skipped = [*diff.skipped]
        if compare(again, _OTHER_POISON).points_passed < first.points_passed:
            diff = again
    if not tolerance.is_exact:
        diff.notes.append(f"compared with rtol {tolerance.rtol:g}, atol {tolerance.atol:g}")
    return diff
