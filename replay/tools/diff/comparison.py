"""Walks two runs side by side, up to their first difference."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from offtrace.replay.backends.shared.devices import recorded_titles
from offtrace.replay.engine.launch_outputs import as_bytes
from offtrace.replay.engine.report import Skipped
from offtrace.replay.engine.settings import POISON
from offtrace.replay.tools.diff.alignment import Result
from offtrace.replay.tools.diff.buffer_diff import Contrast, Gap
from offtrace.replay.tools.diff.capture_probes import CameBack, Held, Launched
from offtrace.replay.tools.diff.launch_config import contrasted, listed
from offtrace.replay.tools.diff.narrowing import feeding_launches, narrowed
from offtrace.replay.tools.diff.outcome import Called, FirstDifference, Outcome
from offtrace.replay.tools.diff.points import Points, key_of_point
from offtrace.replay.tools.diff.side import Side
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call


class Comparison:
    def __init__(
        self,
        a: Side,
        b: Side,
        contrast: Contrast,
        outcome: Outcome,
        partners: dict[Called, Called],
    ) -> None:
        self._a, self._b, self._contrast, self._outcome = a, b, contrast, outcome
        self._in_a = {other: one for one, other in partners.items()}
        self._replays_diverged = False

    def walk(self, points: Points, on_progress: Callable[[int], None]) -> None:
        for one, other in points:
            seen = self._a.take(key_of_point(one)), self._b.take(key_of_point(other))
            if isinstance(one, Called) and isinstance(other, Called):
                on_progress(one.call)
                found = self._launch(one, other, *seen)
            else:
                assert isinstance(one, Result)
                assert isinstance(other, Result)
                found = self._read_back(one, other, *seen)
            if found:
                self._outcome.first_difference = found
                return
        for name, side in (("A", self._a), ("B", self._b)):
            self._conclude(name, side)

    def _conclude(self, name: str, side: Side) -> None:
        ending, outcome = side.stream.finish(), self._outcome
        side.take(None)
        if isinstance(ending, OfftraceError):
            outcome.notes.append(f"{name} could not be replayed: {ending}")
            trace = side.trace
            if trace.meta.get("calls_only") or trace.truncated or trace.facts("gap"):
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
            ", ".join(recorded_titles(side.trace) if side.kept(call) else side.stream.devices)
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
        suspects = set(feeding_launches(self._a.trace, seen_a.depends_on if seen_a else 0))
        theirs = feeding_launches(self._b.trace, seen_b.depends_on if seen_b else 0)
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
