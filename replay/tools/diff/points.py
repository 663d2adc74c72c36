"""The launches and results at which two aligned runs can be compared."""

from itertools import dropwhile

from offtrace.replay.engine.kinds import NotCompared
from offtrace.replay.engine.outputs import Key
from offtrace.replay.tools.diff.outcome import CallRef, Diff
from offtrace.replay.tools.diff.outline import Outline, Result

Points = list[tuple[CallRef, CallRef] | tuple[Result, Result]]


def key_of_point(point: CallRef | Result) -> object:
    return point.call if isinstance(point, CallRef) else point.key


def unpaired_calls(outline: Outline, paired: set[CallRef], *, other_is_cut: bool) -> list[CallRef]:
    """A run whose trace was cut may have made the calls that come after the last pair."""
    unpaired: list[CallRef] = []
    for thread in outline.threads.values():
        calls = dropwhile(lambda call: other_is_cut and call not in paired, reversed(thread))
        unpaired += (call for call in calls if call not in paired)
    return sorted(unpaired, key=lambda call: call.call)


def shared_points(a: Outline, b: Outline, partners: dict[CallRef, CallRef], diff: Diff) -> Points:
    """The launches and results that both runs have, in the order in which A replays them."""
    calls = {one.call: other.call for one, other in partners.items()}
    results: dict[Key, Result] = {}
    for call, ours in a.results.items():
        theirs = b.results.get(calls.get(call, -1), [])
        results |= {one.key: other for one, other in zip(ours, theirs, strict=False)}
        if len(ours) > len(theirs):
            diff.skip(call, NotCompared(what="this read-back", why="B has none like it"))
    askers = {calls.get(call) for call in a.results}
    if unpaired := [call for call in b.results if call not in askers]:
        what = f"the read-back of B's call {unpaired[0]}"
        diff.skip(max(calls, default=0), NotCompared(what=what, why="A has none like it"))
    points: Points = []
    for point in (point for process in sorted(a.points) for point in a.points[process]):
        if isinstance(point, CallRef) and point in partners:
            points.append((point, partners[point]))
        elif isinstance(point, Result) and point.key in results:
            points.append((point, results[point.key]))
    return points
