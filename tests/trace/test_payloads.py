"""The C that splits records, against msgpack."""

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offtrace.tracer.trace.packing import MalformedError, pack
from offtrace.tracer.trace.payloads import NOTES_ONLY, Payloads

# With one of each of msgpack's forms.
SCALARS = (
    *(None, True, False, 0, 1, 1.0, -1, *(sign << n for n in (7, 8, 16, 32) for sign in (1, -1))),
    *(-100, "", "a", *(unit * n for unit in ("a", b"a") for n in (32, 256, 1 << 16))),
    *(msgpack.ExtType(3, bytes(n)) for n in (1, 2, 3, 4, 8, 16, 256, 1 << 16)),
)
LONG = ([0] * 16, [0] * (1 << 16), dict.fromkeys(range(16)), dict.fromkeys(range(1 << 16)))
VALUES = st.recursive(
    st.sampled_from(SCALARS), lambda inner: st.lists(inner, max_size=2), max_leaves=3
)
NOTES = st.lists(st.builds(dict, note=st.just("new"), n=st.integers(0, 2)), max_size=2)


def payloads_of(records, width):
    sizes = np.array([*map(len, records)], np.uint32)
    spans = np.column_stack([np.cumsum(sizes, dtype=np.uint32) - sizes, sizes])
    return Payloads(b"".join(records), spans, width, msgpack.ExtType)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.tuples(NOTES, st.tuples(VALUES, VALUES), NOTES), min_size=1, max_size=6))
def test_each_record_gets_its_own_values_and_notes(records):
    records *= 2
    packed = [b"".join(map(pack, (*before, values, *after))) for before, values, after in records]
    found, notes = payloads_of(packed, 2), [before + after for before, _, after in records]
    for position in range(2):
        expected = [pack(values[position]) for _, values, _ in records]
        assert [*map(pack, found.column(position).unshared())] == expected
        assert len(found.column(position).values) == len(set(expected))
    assert [[*each] for each in found.notes()] == notes
    assert [[*each] for each in payloads_of(packed, NOTES_ONLY).notes()] == notes


def test_a_value_of_any_form_is_whole_or_refused():
    for value in (*map(pack, (*SCALARS, *LONG)), msgpack.packb(0.5, use_single_float=True)):
        record = b"\x92" + value + b"\x07"
        assert payloads_of([record], 2).column(1).values == [7]
        for size in {*range(1, min(len(record), 12)), len(record) - 2, len(record) - 1}:
            with pytest.raises(MalformedError, match="not well-formed"):
                payloads_of([record[:size], b"\x92\0\0"], 2)


@pytest.mark.parametrize("items", [[[1]], [[1, 2, 3]], [[1, 2], [1, 2]], [[1, 2], None], [{}]])
def test_a_record_has_one_list_of_the_right_length(items):
    with pytest.raises(MalformedError, match="wrong values"):
        payloads_of([b"".join(map(pack, items))], 2)


def test_changing_one_record_leaves_an_equal_one_alone():
    found = payloads_of([pack([[1], [[2]]]) + pack({"note": "new", "n": 3})] * 2, 2)
    flat, nested = ([*found.column(position).unshared()] for position in range(2))
    notes = [*found.notes()]
    flat[0][0] = nested[0][0][0] = notes[0][0]["n"] = 0
    assert (flat[1], nested[1], notes[1][0]["n"]) == ([1], [[2]], 3)
