"""The arithmetic under a replay: rows, stored pointers and distances."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offtrace.replay.engine.addresses import AddressMap, Span
from offtrace.replay.engine.compare import Difference, differing
from offtrace.replay.engine.region import Region, RegionSet
from offtrace.replay.engine.settings import Tolerance


@st.composite
def regions(draw):
    address, width, rows, slices = (draw(st.integers(1, most)) for most in (60, 6, 3, 3))
    row_pitch = width + draw(st.integers(0, 4))
    return Region(
        address, width, rows, row_pitch, slices, rows * row_pitch + draw(st.integers(0, 5))
    )


def addresses_in(r):
    return [
        r.address + z * r.slice_pitch + y * r.row_pitch + x
        for z in range(r.slices)
        for y in range(r.rows)
        for x in range(r.width)
    ]


@settings(derandomize=True, database=None, deadline=None)
@given(regions(), st.lists(regions(), max_size=4), regions())
def test_covered_bytes_are_those_in_the_other_regions(region, others, removed):
    known = RegionSet()
    for other in (removed, *others):
        known.add(other)
    known.remove(removed)
    mask = region.covered_by(known.overlapping(region))
    taken = {address for other in others for address in addresses_in(other)}
    found = [False] * region.size if mask is None else mask.tolist()
    assert found == [address in taken for address in addresses_in(region)]
    assert [region.address + region.offset_of(i) for i in range(region.size)] == addresses_in(
        region
    )


def test_stored_pointers_are_translated_and_other_words_are_not():
    pointers = AddressMap()
    pointers.add(Span(1000, 100, 5000))
    pointers.add(Span(2000, 10, 9000))
    data = np.array([999, 1000, 1100, 1101, 2005, 0, 2**64 - 1], np.uint64).view(np.uint8)
    live = pointers.translated(np.append(data, np.uint8(7)))
    assert live[:-1].view(np.uint64).tolist() == [999, 5000, 5100, 1101, 9005, 0, 2**64 - 1]
    assert live[-1] == 7


@pytest.mark.parametrize(
    ("dtype", "old", "new", "tolerance", "differs"),
    [
        ("float32", 0.0, -0.0, Tolerance(), True),
        ("float32", 0.0, -0.0, Tolerance(rtol=1e-9), False),
        ("float32", np.nan, -np.nan, Tolerance(rtol=1e-9), False),
        ("float32", 1, np.nan, Tolerance(atol=1e30), True),
        ("float32", np.inf, -np.inf, Tolerance(rtol=10), True),
        ("float16", 60000, -60000, Tolerance(rtol=1), True),
        ("int32", 1000, 1001, Tolerance(rtol=0.5), True),
        ("int8", -128, 127, Tolerance(atol=1), True),
        ("uint8", 1, 0, Tolerance(atol=1), False),
        ("uint64", 2**63, 2**63 + 2, Tolerance(atol=1), True),
    ],
)
def test_tolerances(dtype, old, new, tolerance, differs):
    expected, found = (np.array([value], dtype).view(np.uint8) for value in (old, new))
    assert differing(expected, found, dtype, tolerance).tolist() == [differs]


def test_a_difference_keeps_the_first_and_the_worst_across_chunks():
    difference, zeros = Difference("int16"), np.zeros(4, np.uint8)
    difference.add(0, zeros, np.array([0, 2], np.int16).view(np.uint8), Tolerance())
    difference.add(4, zeros, np.array([-9, 3], np.int16).view(np.uint8), Tolerance())
    assert difference.text(8, "offset {}".format) == (
        "at offset 2: recorded 0, replayed 2; 3 of 4 int16 elements differ, "
        "the worst at offset 4: recorded 0, replayed -9"
    )
