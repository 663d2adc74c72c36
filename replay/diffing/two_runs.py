"""Compares two traces, or one on two devices, launch by launch.

What a launch wrote comes from its trace if that kept it, and otherwise from a replay.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from offtrace.replay.diffing.alignment import Outline, Result, aligned, outline_of
from offtrace.replay.diffing.circumstances import contrasted, listed
from offtrace.replay.diffing.contrast import Contrast, Gap
from offtrace.replay.diffing.narrowing import launches_in, narrowed
from offtrace.replay.diffing.one_run import recording_title
from offtrace.replay.diffing.outcome import Called, FirstDifference, Outcome
from offtrace.replay.diffing.stream import Stream, streaming
from offtrace.replay.diffing.witness import CameBack, Held, Launched
from offtrace.replay.job import POISON, Options
from offtrace.replay.kept import as_bytes, kept_in
from offtrace.replay.outputs import Key
from offtrace.replay.report import Report, Skipped
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

Points = list[tuple[Called, Called] | tuple[Result, Result]]


@dataclass
class _Side:
    trace: Trace
    options: Options
    stream: Stream
    is_recording: bool  # otherwise only the replay counts

    @property
    def title(self) -> str:
        if self.is_recording:
            return recording_title(self.trace)
        return f"{self.trace.path}, replayed on {', '.join(self.stream.devices)}"

    def take(self, key: object) -> Launched | CameBack | None:
        seen: Launched | CameBack | None = self.stream.take(key)
        needs_replay = not self.is_recording or self.options.device is not None
        if needs_replay and isinstance(self.stream.ending, OfftraceError):
            raise self.stream.ending
        return seen

    def kept(self, call: Call) -> bool:
        return self.is_recording and bool(kept_in(call.return_notes))

    def operands(self, call: Call, seen: Launched | None) -> list[Held]:
        replayed = seen.operands if seen else []
        if not self.kept(call):
            return replayed
        before, after = (
            {key: as_bytes(data) for key, data in kept_in(notes).items()}
            for notes in (call.entry_notes, call.return_notes)
        )
        unnamed = (Held(key, "", f"kept output {i}", None, None) for i, key in enumerate(after))
        return [
            replace(held, before=before.get(held.key), after=after.get(held.key))
            for held in replayed or unnamed
        ]

    def fault_at(self, call_id: int) -> str | None:
        mismatches = self.stream.ending.mismatches if isinstance(self.stream.ending, Report) else []
        return next((each.message for each in mismatches if each.call == call_id), None)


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
    outcome.only_in_a, outcome.only_in_b = _lone(a, set(partners)), _lone(b, {*partners.values()})
    points = _points(a, b, partners, outcome)
    tolerance = options[0].tolerance.over(traces[0])
    tolerance = options[0].tolerance.over(traces[1]) if tolerance.is_exact else tolerance
    with contextlib.ExitStack() as stack:
        sides = []
        for which, (trace, each) in enumerate(zip(traces, options, strict=True)):
            each = replace(each, tolerance=tolerance)
            wanted = [_key(pair[which]) for pair in points]
            stream = stack.enter_context(streaming(trace.path, each, wanted))
            sides.append(_Side(trace, each, stream, are_recordings))
        contrast = Contrast(tolerance, address_heads=(a.address_heads, b.address_heads))
        _Comparison(sides[0], sides[1], contrast, outcome, partners).walk(points, on_progress)
        outcome.a, outcome.b = sides[0].title, sides[1].title
    if not tolerance.is_exact:
        outcome.notes.append(f"compared with rtol {tolerance.rtol:g}, atol {tolerance.atol:g}")
    return outcome


def _key(point: Called | Result) -> object:
    return point.call if isinstance(point, Called) else point.key


def _lone(outline: Outline, paired: set[Called]) -> list[Called]:
    calls = (call for lanes in outline.lanes.values() for lane in lanes.values() for call in lane)
    return sorted((call for call in calls if call not in paired), key=lambda call: call.call)


def _points(a: Outline, b: Outline, partners: dict[Called, Called], outcome: Outcome) -> Points:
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


class _Comparison:
    def __init__(
        self,
        a: _Side,
        b: _Side,
        contrast: Contrast,
        outcome: Outcome,
        partners: dict[Called, Called],
    ) -> None:
        self._a, self._b, self._contrast, self._outcome = a, b, contrast, outcome
        self._in_a = {other: one for one, other in partners.items()}
        self._replays_diverged = False

    def walk(self, points: Points, on_progress: Callable[[int], None]) -> None:
        for one, other in points:
            seen = self._a.take(_key(one)), self._b.take(_key(other))
            if isinstance(one, Called) and isinstance(other, Called):
                on_progress(one.call)
                found = self._launch(one, other, *seen)  # type: ignore[arg-type]
            else:
                found = self._read_back(one, other, *seen)  # type: ignore[arg-type]
            if found:
                self._outcome.first_difference = found
                return
        for name, side in (("A", self._a), ("B", self._b)):
            self._conclude(name, side)

    def _conclude(self, name: str, side: _Side) -> None:
        ending, outcome = side.stream.finish(), self._outcome
        side.take(None)
        if isinstance(ending, OfftraceError):
            outcome.notes.append(f"{name} could not be replayed: {ending}")
            if side.trace.meta.get("calls_only") or side.trace.index.ending == "truncated":
                self._skip(0, f"{name} does not hold all results of its run")
            return
        for each in ending.skipped:
            self._skip(each.call, f"in the replay of {name}: {each.reason}")
        if ending.mismatches:
            first = ending.mismatches[0]
            outcome.notes.append(
                f"the replay of {name} differs from its recording at call {first.call}: "
                f"{first.message}"
            )

    def _skip(self, call: int, reason: str) -> None:
        self._outcome.skipped.append(Skipped(call, reason))

    def _launch(
        self, one: Called, other: Called, seen_a: Launched | None, seen_b: Launched | None
    ) -> FirstDifference | None:
        a, b = self._a, self._b
        calls = a.trace.call(one.call), b.trace.call(other.call)
        who = f"launch {one.launch} ({one.kernel})"
        who += f", which is launch {other.launch} in B" * (one.launch != other.launch)
        sides = list(zip("AB", (a, b), calls, (seen_a, seen_b), strict=True))
        unseen = [each for each in sides if not (each[1].kept(each[2]) or _has_operands(each[3]))]
        for name, side, call, seen in unseen:
            if len(unseen) == 1 and (fault := side.fault_at(call.id)):
                found = FirstDifference(
                    f"{who}: in {name}, {fault}", one.call, one.launch, one.kernel
                )
                found.differed = self._differed(calls, seen_a, seen_b)
                return found
            why = seen.obstacle if seen else "its replay did not run it, and its trace kept none"
            self._skip(one.call, f"a launch's outputs in {name} are not known: {why}")
            return None
        are_replayed = not (a.kept(calls[0]) or b.kept(calls[1]))
        if self._replays_diverged and are_replayed:
            return None
        self._outcome.launches += 1
        operands = a.operands(calls[0], seen_a), b.operands(calls[1], seen_b)
        for held, gap in self._output_gaps(one.call, *operands):
            differed = self._differed(calls, seen_a, seen_b)
            if are_replayed and not any(differed.values()):
                self._replays_diverged = True
                self._skip(
                    one.call,
                    f"{who} is non-deterministic: given the same, {gap.text}. Look for a race. "
                    "After it, only recorded results were compared",
                )
                return None
            return FirstDifference(
                f"{who}: {gap.text}", one.call, one.launch, one.kernel, held.title, gap.element,
                gap.values, differed,
            )  # fmt: skip
        return None

    def _output_gaps(self, call: int, a: list[Held], b: list[Held]) -> Iterator[tuple[Held, Gap]]:
        """Only what one of the two launches changed counts as its output."""
        if len(a) != len(b):
            self._skip(call, "the two launches reach different numbers of memory blocks")
        for one, other in _operand_pairs(a, b):
            if one.after is None or other.after is None:
                continue
            size = min(len(one.after), len(other.after))
            if len(one.after) != len(other.after):
                self._skip(call, f"{one.title} has two sizes, and only the smaller was compared")
            after, changed = (one.after[:size], other.after[:size]), None
            if np.array_equal(*after):
                continue
            if one.before is not None and other.before is not None:
                changed = (one.before[:size] != after[0]) | (other.before[:size] != after[1])
            gap = self._contrast.gap(one.title, *after, one.dtype or other.dtype, changed)
            if gap and self._counts(call, gap):
                yield one, gap

    def _counts(self, call: int, gap: Gap) -> bool:
        if gap.lacks_type:
            self._skip(call, f"{gap.text}. To apply the tolerance, name its type with --dtype")
        return not gap.lacks_type

    def _differed(
        self, calls: tuple[Call, Call], seen_a: Launched | None, seen_b: Launched | None
    ) -> dict[str, str | None]:
        a, b, differed = self._a, self._b, {}
        if seen_a and seen_b and _has_operands(seen_a) and _has_operands(seen_b):
            differed["inputs"] = listed(self._input_gaps(seen_a.operands, seen_b.operands))
        differed |= contrasted(a.trace, calls[0], b.trace, calls[1])
        devices = [
            ", ".join(
                {f"{fact['name']} ({fact['platform']})" for fact in side.trace.facts("device")}
                if side.kept(call)
                else side.stream.devices
            )
            for side, call in zip((a, b), calls, strict=True)
        ]
        changed = len(set(devices)) > 1
        return differed | {"device": "{} in A, {} in B".format(*devices) if changed else None}

    def _input_gaps(self, a: list[Held], b: list[Held]) -> Iterator[str]:
        exact = replace(self._contrast, tolerance=replace(self._contrast.tolerance, rtol=0, atol=0))
        for one, other in _operand_pairs(a, b):
            assert one.before is not None
            assert other.before is not None
            if len(one.before) != len(other.before):
                yield f"{one.title} has {len(one.before):,} bytes in A, {len(other.before):,} in B"
            elif gap := exact.gap(one.title, one.before, other.before, one.dtype):
                is_small = not self._contrast.gap(one.title, one.before, other.before, one.dtype)
                yield gap.text + ", within the tolerance" * is_small

    def _read_back(
        self, one: Result, other: Result, seen_a: CameBack | None, seen_b: CameBack | None
    ) -> FirstDifference | None:
        call, seen = one.key[0], seen_a or seen_b
        title = seen.title if seen else "what came back"
        if self._a.is_recording:
            a, b = as_bytes(one.data), as_bytes(other.data)
        elif seen_a and seen_b and not self._replays_diverged:
            a, b = seen_a.found, seen_b.found
        else:
            self._skip(call, "a read-back was not compared, since a replay did not get that far")
            return None
        if len(a) != len(b):
            message = f"at call {call}, {title} has {len(a):,} bytes in A, and {len(b):,} in B"
            return FirstDifference(message, call, argument=title)
        self._outcome.checks += 1
        written = (seen_a.found != POISON) | (seen_b.found != POISON) if seen_a and seen_b else None
        gap = self._contrast.gap(title, a, b, seen and seen.dtype, written)
        if not gap or not self._counts(call, gap):
            return None
        if self._replays_diverged:
            self._skip(call, f"{gap.text}, which may follow from the non-deterministic launch")
            return None
        are_faithful = seen_a and seen_b and seen_a.recorded is None and seen_b.recorded is None
        if (are_faithful or not self._a.is_recording) and not self._outcome.skipped:
            message = (
                f"at call {call}, {gap.text}. No launch that both runs made wrote anything else, "
                "so look at the data sent, the copies and the calls of one run only"
            )
            return FirstDifference(message, call, None, None, title, gap.element, gap.values)
        return self._narrowed(call, title, gap, seen_a, seen_b)

    def _narrowed(
        self, call: int, title: str, gap: Gap, seen_a: CameBack | None, seen_b: CameBack | None
    ) -> FirstDifference:
        suspects = set(launches_in(self._a.trace, seen_a.fed_by if seen_a else 0))
        theirs = launches_in(self._b.trace, seen_b.fed_by if seen_b else 0)
        suspects |= {self._in_a[each] for each in theirs if each in self._in_a}
        in_order = sorted(suspects, key=lambda each: each.call)
        found = narrowed(self._a.trace, call, title, gap, in_order)
        if found.advice and self._a.is_recording:
            found.advice.append(
                f"and the same for {self._b.trace.path}: replays here do not show it"
            )
        return found


def _has_operands(seen: Launched | None) -> bool:
    return seen is not None and not seen.obstacle


def _operand_pairs(a: list[Held], b: list[Held]) -> Iterator[tuple[Held, Held]]:
    """A program may set its arguments in any order."""
    if len({held.argument for held in a}) == len(a):
        a, b = (sorted(side, key=lambda held: held.argument) for side in (a, b))
    return zip(a, b, strict=False)
