"""The launches and results at which two aligned runs can be compared."""

from itertools import dropwhile

from offtrace.replay.engine.outputs import Key
from offtrace.replay.engine.report import Skipped
from offtrace.replay.tools.diff.alignment import Outline, Result
from offtrace.replay.tools.diff.outcome import Called, Outcome

Points = list[tuple[Called, Called] | tuple[Result, Result]]


def key_of_point(point: Called | Result) -> object:
    return point.call if isinstance(point, Called) else point.key


def lone_calls(outline: Outline, paired: set[Called], *, other_is_cut: bool) -> list[Called]:
    """A run whose trace was cut may well have made the calls that come after the last pair."""
    lone: list[Called] = []
    for lane in (lane for lanes in outline.lanes.values() for lane in lanes.values()):
        calls = dropwhile(lambda call: other_is_cut and call not in paired, reversed(lane))
        lone += (call for call in calls if call not in paired)
    return sorted(lone, key=lambda call: call.call)


def shared_points(
    a: Outline, b: Outline, partners: dict[Called, Called], outcome: Outcome
) -> Points:
    """The launches and results that both runs have, in the order of the first's replay."""
    calls = {one.call: other.call for one, other in partners.items()}
    results: dict[Key, Result] = {}
    for call, ours in a.results.items():
        theirs = b.results.get(calls.get(call, -1), [])
        results |= {one.key: other for one, other in zip(ours, theirs, strict=False)}
        if len(ours) > len(theirs):
            outcome.skipped.append(Skipped(call, "B has no read-back to compare with this one"))
    askers = {calls.get(call) for call in a.results}
    if lone := [call for call in b.results if call not in askers]:
        reason = f"A has no read-back to compare with that of B's call {lone[0]}"
        outcome.skipped.append(Skipped(max(calls, default=0), reason))
    points: Points = []
    for point in (point for process in sorted(a.points) for point in a.points[process]):
        if isinstance(point, Called) and point in partners:
            points.append((point, partners[point]))
        elif isinstance(point, Result) and point.key in results:
            points.append((point, results[point.key]))
    return points
