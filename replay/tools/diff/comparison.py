"""Walks two runs side by side, up to their first difference."""

from collections.abc import Iterator

import numpy as np

from offtrace.replay.backends.registry import backend_of
from offtrace.replay.backends.shared.devices import recorded_titles
from offtrace.replay.engine import kinds
from offtrace.replay.engine.compare import elements
from offtrace.replay.engine.launch_outputs import as_bytes
from offtrace.replay.engine.region import Bytes
from offtrace.replay.engine.report import Report
from offtrace.replay.tools.arguments import Progress
from offtrace.replay.tools.diff import outcome
from offtrace.replay.tools.diff.buffer_diff import BufferDiff, Discrepancy
from offtrace.replay.tools.diff.capture_probes import (
    LaunchCapture,
    Memory,
    ReadBackCapture,
    are_equal,
)
from offtrace.replay.tools.diff.inputs import add_input_differences, operand_pairs
from offtrace.replay.tools.diff.launch_config import config_differences
from offtrace.replay.tools.diff.narrowing import launches_of_bits, narrowed
from offtrace.replay.tools.diff.outcome import CallRef, Diff, FirstDifference
from offtrace.replay.tools.diff.outline import Result
from offtrace.replay.tools.diff.points import Points, key_of_point
from offtrace.replay.tools.diff.side import Side
from offtrace.tracer.api.notes import GAP
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.symbols import short_name

# These compare a replay with its recording, which a comparison of two replays does not use.
_ABOUT_RECORDED_RESULTS = {
    each.kind
    for each in (kinds.NothingCompared, kinds.Unwritten, kinds.Rounding, kinds.Accumulated)
}


class Comparison:
    def __init__(
        self,
        a: Side,
        b: Side,
        buffer_diff: BufferDiff,
        diff: Diff,
        partners: dict[CallRef, CallRef],
    ) -> None:
        self._a, self._b, self._buffer_diff, self._diff = a, b, buffer_diff, diff
        self._in_b, self._in_a = partners, {other: one for one, other in partners.items()}
        self._poison = a.options.poisons[0]
        self._unordered: dict[str | None, bool] = {}  # by kernel
        self._has_kept_outputs = any(side.trace.meta.get("keep_outputs") for side in (a, b))
        self._diverged = False  # the runs have differed in a way that blames neither
        self.points_passed = 0  # without a difference
        self.met_poison = False  # some bytes were taken to be unwritten

    def walk(self, points: Points, on_progress: Progress) -> None:
        for one, other in points:
            seen = self._a.take(key_of_point(one)), self._b.take(key_of_point(other))
            if isinstance(one, CallRef) and isinstance(other, CallRef):
                on_progress(one.call)
                found = self._launch(one, other, *seen)
            else:
                assert isinstance(one, Result)
                assert isinstance(other, Result)
                found = self._read_back(one, other, *seen)
            if found:
                self._diff.first_difference = found
                return
            self.points_passed += 1
        self._conclude()

    def _conclude(self) -> None:
        diff, unexplained = self._diff, {}
        for name, side in (("A", self._a), ("B", self._b)):
            ending = side.stream.finish()
            side.take(None)
            if isinstance(ending, OfftraceError):
                diff.notes.append(f"{name} could not be replayed: {ending}")
                trace = side.trace
                if trace.meta.get("calls_only") or trace.truncated or trace.facts(GAP):
                    diff.skip(0, outcome.ResultsMissing(side=name))
                continue
            self._add_findings(name, side, ending)
            unexplained[name] = [m for m in ending.mismatches if m.kind != kinds.Differs.kind]
        # Something besides the memory differs, such as a return code.
        if sum(map(bool, unexplained.values())) == 1:
            name, (first, *_) = max(unexplained.items(), key=lambda item: len(item[1]))
            diff.skip(first.call, outcome.InReplay(side=name, reason=first.message))
        if not (diff.launches or diff.checks or diff.skipped):
            diff.skip(0, outcome.NoResults())

    def _add_findings(self, name: str, side: Side, report: Report) -> None:
        for each in report.skipped:
            if side.is_recording or each.kind not in _ABOUT_RECORDED_RESULTS:
                self._diff.skip(each.call, outcome.InReplay(side=name, reason=each.reason))
        for first in report.mismatches[:1]:
            self._diff.notes.append(
                f"the replay of {name} differs from its recording at call {first.call}: "
                f"{first.message}"
            )

    def _not_compared(self, call: int, what: str, why: str) -> None:
        self._diff.skip(call, kinds.NotCompared(what=what, why=why))

    def _launch(
        self,
        one: CallRef,
        other: CallRef,
        seen_a: LaunchCapture | None,
        seen_b: LaunchCapture | None,
    ) -> FirstDifference | None:
        a, b = self._a, self._b
        if self._are_plainly_equal(seen_a, seen_b):
            self._diff.launches += 1
            return None
        calls = a.trace.call(one.call), b.trace.call(other.call)
        operands = a.operands(calls[0], seen_a), b.operands(calls[1], seen_b)
        title = f"launch {one.launch} ({short_name(one.kernel)})"
        title += f", which is launch {other.launch} in B" * (one.launch != other.launch)
        unseen = [
            (name, side.fault_at(call.id), seen)
            for name, side, call, seen in zip("AB", (a, b), calls, (seen_a, seen_b), strict=True)
            if not side.kept(call) and (seen is None or seen.why_missing)
        ]
        for name, fault, seen in unseen:
            if fault and len(unseen) == 1:
                message = f"{title}: in {name}, {fault}"
                found = FirstDifference(message, one.call, one.launch, one.kernel)
                return self._with_causes(found, calls, operands)
            why = seen.why_missing if seen else "the replay did not run it, and the trace kept none"
            self._not_compared(one.call, f"a launch's output in {name}", why)
            return None
        are_replayed = not (a.kept(calls[0]) or b.kept(calls[1]))
        if self._diverged and are_replayed:
            return None
        self._diff.launches += 1
        for each in self._output_discrepancies(one.call, *operands):
            where = one.call, one.launch, one.kernel, each.title, each.element, each.values
            found = FirstDifference(f"{title}: {each.text}", *where)
            differed = self._with_causes(found, calls, operands).differed
            if self._is_explained(
                one.call, each, [one], "inputs" not in differed or bool(differed["inputs"])
            ):
                continue
            if any(differed.values()) or not are_replayed:
                return found
            self._diverged = True
            race = outcome.NonDeterministicLaunch(launch=title, difference=each.text)
            self._diff.skip(one.call, race)
            break
        return None

    def _are_plainly_equal(self, *seen: LaunchCapture | None) -> bool:
        """The usual case, in which decoding the two calls would take most of the time."""
        a, b = (None if not each or each.why_missing else each.operands for each in seen)
        if a is None or b is None or len(a) != len(b) or self._diverged or self._has_kept_outputs:
            return False
        pairs = [*operand_pairs(a, b)]
        for one, other in pairs:
            if one.after is None or other.after is None or not are_equal(one.after, other.after):
                return False
        for one, _ in pairs:
            assert one.after is not None
            self.met_poison |= self._keeps_poison(one.before, one.after)
        return True

    def _is_explained(
        self, call: int, found: Discrepancy, writers: list[CallRef], may_be_inherited: bool
    ) -> bool:
        """Lists a difference as skipped if two correct runs may have it."""
        if found.drift.size <= 1 and any(map(self._is_unordered, writers)):
            rtol, atol = found.drift.bounds
            self._diff.skip(call, kinds.Rounding(name=found.title, rtol=rtol, atol=atol))
        elif self._diverged and may_be_inherited:
            self._diff.skip(call, outcome.AfterDivergence(difference=found.text))
        else:
            return False
        self._diverged = True
        return True

    def _is_unordered(self, launch: CallRef) -> bool:
        """Whether its kernel adds floats in an order that is not fixed."""
        if launch.kernel not in self._unordered:
            a, b = self._a.trace, self._b.trace
            call, other = a.call(launch.call), self._in_b.get(launch)
            backend = backend_of(call)
            answer = backend.is_unordered(backend.launch_config(a, call).code, call.kernel or "")
            if answer is None and other:  # then only the order can make the same code round anew
                calls = call, b.call(other.call)
                answer = not any(self._config_differences(calls).values())
            self._unordered[launch.kernel] = bool(answer)
        return self._unordered[launch.kernel]

    def _output_discrepancies(
        self, call: int, a: list[Memory], b: list[Memory]
    ) -> Iterator[Discrepancy]:
        """Only what one of the two launches changed counts as its output."""
        if len(a) != len(b):
            self._not_compared(call, "some memory", "the launches reach other numbers of blocks")
        for one, other in operand_pairs(a, b):
            if one.after is None or other.after is None:
                continue
            size = min(len(one.after), len(other.after))
            if any(_may_change_after(size, memory) for memory in (one, other)):
                self._not_compared(call, f"the end of {one.title}", "it has two sizes")
            after, changed = (one.after[:size], other.after[:size]), None
            self.met_poison |= self._keeps_poison(one.before, one.after)
            if np.array_equal(*after):
                continue
            if one.before is not None and other.before is not None:
                changed = (one.before[:size] != after[0]) | (other.before[:size] != after[1])
            kind = one.dtype or other.dtype, one.grid or other.grid
            found = self._buffer_diff.compare(one.title, *after, *kind, changed)
            if found and self._counts(call, found):
                yield found

    def _keeps_poison(self, before: Bytes | None, after: Bytes) -> bool:
        """Whether a word of poison has a byte of it left. The kernel may have stored that value."""
        if before is None or self.met_poison or not (before == self._poison).any():
            return False
        poisoned = elements((before != self._poison).view(np.uint8), "uint32") == 0
        return bool(elements((after == self._poison).view(np.uint8), "uint32")[poisoned].any())

    def _counts(self, call: int, discrepancy: Discrepancy) -> bool:
        if discrepancy.lacks_type:
            self._diff.skip(
                call, kinds.UnknownType(name=discrepancy.title, detail=discrepancy.detail)
            )
        return not discrepancy.lacks_type

    def _with_causes(
        self,
        found: FirstDifference,
        calls: tuple[Call, Call],
        operands: tuple[list[Memory], list[Memory]],
    ) -> FirstDifference:
        found.differed = self._config_differences(calls)
        add_input_differences(found, *operands, self._buffer_diff, self._poison)
        return found

    def _config_differences(self, calls: tuple[Call, Call]) -> dict[str, str | None]:
        a, b = self._a, self._b
        devices = [
            ", ".join(recorded_titles(side.trace) if side.kept(call) else side.stream.devices)
            for side, call in zip((a, b), calls, strict=True)
        ]
        device = "{} in A, {} in B".format(*devices) if devices[0] != devices[1] else None
        return config_differences(a.trace, calls[0], b.trace, calls[1]) | {"device": device}

    def _read_back(
        self,
        one: Result,
        other: Result,
        seen_a: ReadBackCapture | None,
        seen_b: ReadBackCapture | None,
    ) -> FirstDifference | None:
        call, seen = one.key[0], seen_a or seen_b
        title, dtype = (seen.title, seen.dtype) if seen else ("what came back", None)
        if self._a.is_recording:
            a, b = as_bytes(one.data), as_bytes(other.data)
        elif seen_a and seen_b and not self._diverged:
            a, b = seen_a.found, seen_b.found
        else:
            self._not_compared(call, "a read-back", "a replay did not get that far")
            return None
        if len(a) != len(b):
            message = f"at call {call}, {title} has {len(a):,} bytes in A, and {len(b):,} in B"
            return FirstDifference(message, call, argument=title)
        self._diff.checks += 1
        written = None
        if seen_a and seen_b:
            written = (seen_a.found != self._poison) | (seen_b.found != self._poison)
        grid = next((seen.grid for seen in (seen_a, seen_b) if seen), None)
        found = self._buffer_diff.compare(title, a, b, dtype, grid, written)
        if not found and written is not None:
            self.met_poison |= bool((a != b)[~written].any())
        if not found or not self._counts(call, found):
            return None
        fed_by = (each.depends_on.bits() if each else 0 for each in (seen_a, seen_b))
        suspects = self._suspects(*fed_by)
        if self._is_explained(call, found, suspects, may_be_inherited=True):
            return None
        are_faithful = seen_a and seen_b and seen_a.recorded is None and seen_b.recorded is None
        if (are_faithful or not self._a.is_recording) and not self._diff.skipped:
            message = (
                f"at call {call}, {found.text}. The launches that both runs made wrote the same, "
                "so look at the data sent, the copies, and the calls that only one run made"
            )
            return FirstDifference(message, call, None, None, title, found.element, found.values)
        first = narrowed(self._a.trace, call, found, suspects)
        if first.advice and self._a.is_recording:
            also = f"and the same for {self._b.trace.path}: replays here do not show it"
            first.advice.append(also)
        return first

    def _suspects(self, bits_a: int, bits_b: int) -> list[CallRef]:
        suspects = set(launches_of_bits(self._a.trace, bits_a))
        theirs = launches_of_bits(self._b.trace, bits_b)
        suspects |= {self._in_a[each] for each in theirs if each in self._in_a}
        return sorted(suspects, key=lambda each: each.call)


def _may_change_after(size: int, memory: Memory) -> bool:
    if memory.after is None or len(memory.after) == size:
        return False
    return memory.before is None or not np.array_equal(memory.before[size:], memory.after[size:])
