"""The launches and read-backs of two recordings, paired for the eye. It runs nothing."""

from pathlib import Path
from typing import NamedTuple

from offtrace.replay.tools.diff.alignment import aligned
from offtrace.replay.tools.diff.outcome import CallRef
from offtrace.replay.tools.diff.outline import Outline, outline_of
from offtrace.tracer.trace.data import digest_of
from offtrace.tracer.trace.reader import Trace


class Paired(NamedTuple):
    a: CallRef | None
    b: CallRef | None
    is_same: bool | None  # what both got back, byte for byte; None if they got nothing


def side_by_side(a: Path, b: Path) -> list[Paired]:
    """In the order of A. A call that only B has comes after the one before it in B."""
    with Trace(a) as first, Trace(b) as second:
        has_threads = any(len(trace.index.threads) > 1 for trace in (first, second))
        ours, theirs = (outline_of(trace, with_inputs=has_threads) for trace in (first, second))
        partners = aligned(ours, theirs)
        placed = {other: one.call for one, other in partners.items()}
        rows: list[tuple[int, Paired]] = []
        for call in _shown(ours):
            other = partners.get(call)
            got = [_digests(ours, call), _digests(theirs, other)]
            rows.append((call.call, Paired(call, other, got[0] == got[1] if all(got) else None)))
        position = -1
        for call in _shown(theirs):
            if (position := placed.get(call, position)) != placed.get(call):
                rows.append((position, Paired(None, call, None)))
    return [row for _, row in sorted(rows, key=lambda each: each[0])]


def _shown(outline: Outline) -> list[CallRef]:
    calls = (call for thread in outline.threads.values() for call in thread)
    wanted = (call for call in calls if call.launch is not None or call.call in outline.results)
    return sorted(wanted, key=lambda call: call.call)


def _digests(outline: Outline, call: CallRef | None) -> list[int]:
    return [digest_of(each.data) for each in outline.results.get(call.call if call else -1, ())]
