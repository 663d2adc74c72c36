import random

import numpy as np
import pytest

from offtrace.tracer.model.ranges import Range, RangeMap


def _starts(ranges):
    return [each.start for each in ranges]


@pytest.mark.parametrize("longest", [4, 300], ids=["mostly disjoint", "overlapping"])
def test_agrees_with_a_plain_list(longest):
    rng, ranges, plain = random.Random(1), RangeMap(), []
    for step in range(3000):
        if plain and rng.random() < (0.1 if step < 1500 else 0.9):
            ranges.remove(plain.pop(rng.randrange(len(plain))))
        else:
            plain.append(ranges.add(rng.randrange(20_000), rng.randrange(1, longest), step))
        if step % 50:
            continue
        assert (len(ranges), _starts(ranges)) == (len(plain), sorted(_starts(plain)))
        words = [rng.randrange(20_400) for _ in range(20 + step % 100 * 2)]
        words += [sum(each[:2]) for each in plain[:5]]
        positions, targets, found = ranges.pointers_in(np.array(words, np.uint64))
        pointed = {p: found[t].start for p, t in zip(positions, targets, strict=True)}
        for position, at in enumerate(words):
            size = rng.randrange(1, 9)
            near = [r for r in plain if r.start < at + size and at < r.start + r.size]
            assert sorted(ranges.overlapping(at, size)) == sorted(near)
            holders = [r.start for r in near if r.start <= at and at + size <= r.start + r.size]
            assert (ranges.find(at, size) or [None])[0] == max(holders, default=None)
            reached = [r.start for r in plain if r.start <= at <= r.start + r.size]
            assert pointed.get(position) == max(reached, default=None)


def test_empty_ranges_and_ends():
    ranges = RangeMap([(10, 0, "empty"), (20, 4, "word")])
    assert [ranges.find(10).value, ranges.find(24, 0).value] == ["empty", "word"]
    assert [ranges.find(11), ranges.find(24), ranges.find(22, 4)] == [None] * 3
    with pytest.raises(KeyError):
        ranges.remove(Range(20, 4, "another"))
