"""stats, check, export and the browser's index, on the test driver."""

import json

import pytest

from offtrace.tracer import Trace, findings_of, stats_of
from offtrace.tracer.analysis.export import json_pieces
from offtrace.tracer.analysis.index import BrowserIndex
from offtrace.tracer.analysis.selection import Selection
from offtrace.tracer.model.pausing import finished

BYTES = 8192


@pytest.mark.parametrize(
    ("name", "moved", "peak"),
    [
        ("plain", {"to device": BYTES, "from device": BYTES, "on device": 4}, 2 * BYTES),
        ("graph", {"to device": 4 * BYTES, "from device": 3 * BYTES, "on device": 12}, BYTES),
    ],
)
def test_stats_count_what_ran(scene, name, moved, peak):
    with Trace(scene(name)) as trace:
        stats = stats_of([trace])
    assert {each.direction: each.bytes for each in stats.transfers} == moved
    assert [device.peak_bytes for device in stats.devices] == [peak]


@pytest.mark.parametrize("name", ["plain", "streams", "stored_pointer", "managed", "graph"])
def test_a_correct_program_has_no_finding(scene, name):
    with Trace(scene(name)) as trace:
        assert findings_of(trace) == []


def test_check_names_the_call_that_reported_a_fault(scene):
    with Trace(scene("fault")) as trace:
        assert "CUDA_ERROR_ILLEGAL_ADDRESS" in findings_of(trace)[0].message


def test_a_launch_has_its_shape_its_arguments_and_its_memory(scene):
    with Trace(scene("plain")) as trace:
        first, second = (call for call in trace.calls() if call.launch is not None)
        finished((index := BrowserIndex(trace)).run())
        launch = finished(index.details(second).launch(second))
        finished((uses := Selection(trace, "launch block#1")).scan())
        assert [uses.call_id(row) for row in range(len(uses))] == [first.id]
        events = json.loads("".join(json_pieces([trace])))["traceEvents"]
    assert launch.geometry == [("Grid", "32 × 1 × 1"), ("Block", "64 × 1 × 1")]  # noqa: RUF001
    assert launch.arguments[2].value == "3"
    held = [event["args"]["bytes"] for event in events if event["ph"] == "C"]
    assert held == [BYTES, 2 * BYTES, BYTES]
