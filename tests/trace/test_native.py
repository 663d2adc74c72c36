"""The C loops that make a block, against plain statements of what they do."""

import numpy as np
import pytest

from offtrace.tracer.agent import layout
from offtrace.tracer.trace import native
from offtrace.tracer.trace.columns import Columns
from offtrace.tracer.trace.packing import unpack
from offtrace.tracer.trace.records import ANNOTATION, ENTRY, HAS_FACTS, INNER, KIND_MASK, RETURN


@pytest.mark.parametrize("lane_count", [1, 2, 5, 70])
def test_merged_columns_survive_their_planes(lane_count):
    random, lanes, sizes = np.random.default_rng(lane_count), [], []
    for thread in range(lane_count):
        count = random.integers(1, 300)
        heads = np.frombuffer(bytearray(random.bytes(count * layout.HEAD_BYTES)), layout.Head)
        heads["time"] = np.cumsum(random.integers(-2, 9, count))  # with ties, and steps back
        sizes.append(random.integers(1, 1 << 20, count))
        start = (1 << 32) - 1000  # the low bits wrap
        heads["payload_end"] = (start + np.cumsum(sizes[-1])).astype(np.uint32)
        lanes.append(native.Lane(heads, start, thread))
    times = np.concatenate([np.maximum.accumulate(lane.heads["time"]) for lane in lanes])
    order = np.argsort(times, kind="stable")

    merged = native.merged(lanes)
    decoded = Columns.decode(unpack(bytes(native.planes(merged))), len(merged), merged.time[0])
    assert decoded.time.tolist() == times[order].tolist()
    assert decoded.size.tolist() == np.concatenate(sizes)[order].tolist()
    threads = np.repeat(range(lane_count), list(map(len, sizes)))
    assert decoded.thread.tolist() == threads[order].tolist()
    for name in ("lag", "value", "function", "flags", "depth"):
        expected = np.concatenate([lane.heads[name] for lane in lanes])[order]
        assert getattr(decoded, name).tolist() == expected.tolist()


def test_a_function_that_is_not_in_the_table_is_refused():
    columns = Columns.of(np.array([[0, 0, 0, 2, 0, 0, 0, 1]]))
    assert native.tally(columns, 1, np.ones(3, bool))[0].tolist() == [[0] * 3, [0] * 3, [1, 0, 0]]
    with pytest.raises(ValueError, match="unknown function"):
        native.tally(columns, 1, np.ones(2, bool))


@pytest.mark.parametrize("seed", range(5))
def test_repeated_calls_of_a_lone_thread_are_tallied_like_any_others(seed):
    random, rows, open_calls = np.random.default_rng(seed), [], [0]
    for time in range(0, 300_000, 100):
        is_odd = random.random(6) < 0.03
        function, lag, status = int(is_odd[0]), int(is_odd[1]), -int(is_odd[2])
        flags = INNER * int(is_odd[3]) | HAS_FACTS * (seed % 2 and time == 150_000)
        if open_calls and not is_odd[4]:
            function, kind = open_calls.pop(), RETURN
        else:
            kind = ANNOTATION if is_odd[5] else ENTRY
        rows.append([time, lag, status, function, kind | flags, len(open_calls), 0, 1])
        open_calls += [function] * (kind == ENTRY)
    columns, is_launch = Columns.of(np.array(rows)), np.array([True, False])
    (totals, events), (expected, expected_events) = (
        native.tally(columns, threads, is_launch) for threads in (1, 2)
    )
    assert totals.tolist() == expected.tolist()
    assert events == expected_events
    assert totals[:, 0].sum() == sum(row[4] & KIND_MASK == ENTRY for row in rows)
