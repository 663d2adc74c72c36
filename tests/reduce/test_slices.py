"""The model's dependencies are enough for a result."""

from pathlib import Path

import pytest

from offtrace.replay import replay
from offtrace.replay.tools.reduce.dependencies import Dependencies
from offtrace.replay.tools.reduce.fault import Fault
from offtrace.replay.tools.reduce.slicing import write_slice
from offtrace.tracer import Trace

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"


def sliced_to_its_last_result(source, path):
    with Trace(source) as trace:
        needs = Dependencies(trace, trace.index.processes[0])
        last = needs.reads[-1].call
        roots = [last, *(call for call in needs.set_up if call < last)]
        fault = Fault("mismatch", last, "", "", "", element=0)
        write_slice(trace, needs.needed_by(roots, with_values=True), fault, path)
        return len(trace)


@pytest.mark.parametrize(
    "name",
    ["omp-globals", "omp-mapper", "opencl-images", "opencl-svm_indirect", "opencl-user_event"],
)
def test_a_slice_gives_the_same_result_with_fewer_calls(name, tmp_path):
    calls = sliced_to_its_last_result(STORED / f"{name}.offtrace", tmp_path / "slice")
    report = replay(tmp_path / "slice")
    assert (report.status, report.checks > 0) == ("match", True), report
    assert report.calls < calls
