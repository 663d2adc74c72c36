"""The one driver for all OpenCL test programs: record, delete the program, replay."""

import pytest

from offtrace.replay import replay
from offtrace.tracer import Trace
from offtrace.tracer.api.opencl import OPENCL
from support.commands import offtrace_json, record
from support.editing import edited, flipping_output
from support.opencl import OCLGRIND, names_in

PROGRAMS = [*names_in("."), *names_in("extended")]
# These stand on GL or EGL, which a replay does without.
NEED_NO_SPECIAL_DRIVER = ("extended/gl_buffer", "extended/gl_images", "extended/egl_image")
# These read or map bytes that nobody has written yet.
READ_UNWRITTEN = ("map_write", "pinned_staging", "sub_buffer_aliasing", "random_program")


def output_bytes(path):
    with Trace(path) as trace:
        return sum(len(note["data"]) for note in trace.notes("output"))


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_replays_to_a_match(name, opencl_trace, mock_driver):
    trace = opencl_trace(name)
    is_special = name.startswith("extended/") and name not in NEED_NO_SPECIAL_DRIVER
    report = offtrace_json("replay", trace, env=mock_driver if is_special else {})
    assert (report["status"], report["mismatches"], report["skipped"]) == ("match", [], [])
    with Trace(trace) as opened:
        assert (report["calls"], report["launches"]) == (len(opened), opened.index.launches)
    assert (report["checks"] > 0) == (output_bytes(trace) > 0)
    if name not in READ_UNWRITTEN and not name.startswith("svm"):
        assert report["bytes_checked"] == output_bytes(trace)


def test_every_function_of_the_table_is_exercised(opencl_trace):
    called = set()
    for name in (*PROGRAMS, *names_in("extensions")):
        with Trace(opencl_trace(name)) as trace:
            called |= {trace.table.functions[number].name for number in trace.index.functions}
    assert {function.name for function in OPENCL.functions} - called == set()


@pytest.mark.parametrize(
    "name",
    [
        *("completion_by_polling", "rectangles", "image_map", "map_nonblocking", "svm_fine"),
        *("svm_memcpy", "user_event", "use_host_ptr", "native_kernel"),
    ],
)
def test_each_way_of_reading_back_is_really_compared(name, opencl_trace, tmp_path):
    wrong = edited(opencl_trace(name), tmp_path / "wrong.offtrace", flipping_output(-1))
    report = replay(wrong)
    kinds = {each.kind for each in (*report.mismatches, *report.skipped)}
    if name in ("svm_fine", "use_host_ptr"):  # the host can write those unseen
        assert "uncaptured" in kinds
    else:
        assert report.status == "mismatch"


@pytest.mark.parametrize(
    "route", ["finish", "blocking_call", "marker", "polling_marker", "marker_callback"]
)
def test_a_read_is_captured_in_time_though_its_status_lags(
    route, opencl_program, mock_driver, tmp_path
):
    program = opencl_program(f"completion_by_{route}")
    env = {**mock_driver, "MOCK_LAGGING_READS": "1"}
    report = replay(record(tmp_path / "run.offtrace", program, env=env))
    assert (report.status, report.checks) == ("match", 8 if route == "blocking_call" else 4)


@pytest.mark.parametrize(
    "name",
    [
        *("saxpy", "image_copy", "sub_buffers", "sub_devices", "include_option", "link_library"),
        *("scalar_like_handle", "user_event", "failing_calls", "threads", "map_left_open"),
        "context_fallback",
    ],
)
def test_a_trace_from_pocl_replays_on_oclgrind(name, opencl_trace):
    report = offtrace_json("replay", opencl_trace(name), env={"OCL_ICD_VENDORS": OCLGRIND})
    assert report["status"] == "match"
    assert "Oclgrind" in report["device"]
    assert report["checks"] > 0
