"""Replays that must not end in a plain match, and what they say."""

import re

import pytest

from offtrace.replay import replay
from offtrace.tracer import OfftraceError, Trace
from offtrace.tracer.api.opencl.constants import CL
from support.commands import offtrace, offtrace_json, record
from support.editing import edited, flipping_output, replacing_source


def built_with(macro):
    return {"POCL_EXTRA_BUILD_FLAGS": f"-D{macro}"}


def first(trace, function):
    with Trace(trace) as opened:
        return next(opened.calls(functions=[function]))


@pytest.fixture
def floats(opencl_trace):
    return opencl_trace("verdicts/floats")


def test_a_kernel_that_computes_something_else_is_a_mismatch(floats):
    report = offtrace_json("replay", floats, env=built_with("WRONG"), expect=1)
    [mismatch] = report["mismatches"]
    assert report["status"] == "mismatch"
    assert mismatch["call"] == first(floats, "clEnqueueReadBuffer").id
    found = re.match(
        r"buffer#2 differs at offset 4: recorded (\S+), replayed (\S+); 960 of 1,024 float32 "
        r"elements differ, the worst at offset \d+: .*; last written by kernel scale \(launch 0,",
        mismatch["message"],
    )
    assert float(found[2]) == 2 * float(found[1])


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ((), 1),
        (("--rtol", "1e-6"), 0),  # the NaNs have other bits, and are equal all the same
        (("--rtol", "1e-8"), 1),
        (("--atol", "1e-3"), 0),
        (("--rtol", "1e-6", "--dtype", "uint32"), 1),
        (("--atol", "3", "--dtype", "uint32"), 0),
    ],
)
def test_tolerances_apply_to_the_type_in_the_signature(floats, flags, code):
    offtrace("replay", floats, *flags, env=built_with("NUDGE"), expect=code)


def test_a_type_is_found_behind_typedefs_and_conditions(floats, tmp_path):
    hidden = replacing_source(
        "kernel void scale(global const float *in, global float *out)",
        "#if 0\ntypedef double real;\n#else\ntypedef float real;\n#endif\n"
        "kernel void scale(global const real *in, global real *out)",
    )
    trace = edited(floats, tmp_path / "typedef.offtrace", hidden)
    offtrace("replay", trace, "--rtol", "1e-6", env=built_with("NUDGE"))


@pytest.mark.parametrize("type_name", ["void", "Box"])
def test_a_tolerance_on_an_unknown_type_asks_for_it(type_name, floats, tmp_path):
    def edit(call):
        replacing_source("kernel void", "typedef struct { float value; } Box;\nkernel void")(call)
        replacing_source("global float *out", f"global {type_name} *out")(call)
        replacing_source("out[i]", "((global float *)out)[i]")(call)

    trace = edited(floats, tmp_path / "void.offtrace", edit)
    done = offtrace("replay", trace, "--rtol", "1e-6", env=built_with("NUDGE"), expect=3)
    assert ("--dtype" in done.stdout, done.stderr) == (True, "")
    offtrace("replay", trace, "--rtol", "1e-6", "--dtype", "float32", env=built_with("NUDGE"))


def test_a_kernel_that_fails_to_write_is_no_match(floats):
    report = offtrace_json("replay", floats, env=built_with("SKIP"), expect=3)
    assert "left 4,096 of 4,096 bytes unwritten" in report["skipped"][0]["reason"]


def test_bytes_that_nobody_wrote_are_no_mismatch(opencl_trace):
    report = replay(opencl_trace("verdicts/never_written"))
    assert report.status == "match"
    assert report.bytes_checked in (0, 4096)  # the leftovers may equal the poison


def test_the_written_half_of_a_buffer_is_compared(opencl_trace, tmp_path):
    trace = opencl_trace("verdicts/half_written")
    assert replay(trace).status == "match"
    [mismatch] = replay(edited(trace, tmp_path / "wrong.offtrace", flipping_output(8))).mismatches
    assert "at offset 8" in mismatch.message
    assert "1 of 1,024 uint32 elements" in mismatch.message


def test_a_race_is_called_non_deterministic(opencl_trace):
    report = offtrace_json("replay", opencl_trace("verdicts/racy"), expect=3)
    assert (report["status"], report["mismatches"]) == ("incomplete", [])
    assert "non-deterministic" in report["skipped"][0]["reason"]


def test_an_unknown_extension_is_named_and_spoils_the_match(opencl_trace):
    trace = opencl_trace("verdicts/unknown_extension")
    assert offtrace_json("info", trace)["unknown_functions"] == ["clInvertBufferMOCK"]
    report = replay(trace)
    assert report.status == "incomplete"
    assert "clInvertBufferMOCK" in report.skipped[0].reason


def test_a_mismatch_in_an_image_names_the_pixel(opencl_trace, tmp_path):
    wrong = edited(opencl_trace("images"), tmp_path / "wrong.offtrace", flipping_output(0))
    assert re.match(r"image#\d differs at offset 0, pixel \(", replay(wrong).mismatches[0].message)


def test_a_crash_in_a_kernel_is_a_mismatch(floats, tmp_path):
    wild = replacing_source("out[i] = value", "out[i << 40] = value")
    report = replay(edited(floats, tmp_path / "wild.offtrace", wild))
    assert report.status == "mismatch"
    assert re.match(r"the replay crashed \(signal \d+", report.mismatches[0].message)


def test_a_hang_is_reported_with_the_call_that_waits(floats, tmp_path):
    endless = replacing_source("out[i] = value", "for (;;) ((volatile global float *)out)[i] = 1")
    report = replay(edited(floats, tmp_path / "endless.offtrace", endless), timeout=2)
    assert re.match(
        r"the replay stalled \(no return within 2 s\) in cl", report.mismatches[0].message
    )


def test_a_timeout_below_zero_is_no_hang(floats):
    with pytest.raises(OfftraceError, match="above zero"):
        replay(floats, timeout=-1)


def test_a_wait_for_a_user_event_that_is_never_set_is_no_deadlock(opencl_trace, tmp_path):
    trace = edited(
        opencl_trace("user_event"),
        tmp_path / "unset.offtrace",
        lambda call: call.function != "clSetUserEventStatus",
    )
    [mismatch] = replay(trace).mismatches
    assert "waits for event#" in mismatch.message


def test_a_build_that_now_fails_shows_its_log(floats, tmp_path):
    broken = replacing_source("out[i] = value", "out[i] = no_such_name")
    report = replay(edited(floats, tmp_path / "broken.offtrace", broken))
    [mismatch] = report.mismatches
    assert mismatch.message.startswith("clBuildProgram returned CL_BUILD_PROGRAM_FAILURE")
    assert "no_such_name" in mismatch.message
    assert report.launches == 0


def test_a_call_that_fails_in_another_way_is_a_mismatch(opencl_trace, tmp_path):
    def edit(call):
        if call.function == "clCreateBuffer" and call.status:
            call.status = call.args["errcode_ret"] = -1

    report = replay(edited(opencl_trace("failing_calls"), tmp_path / "other.offtrace", edit))
    assert "and CL_DEVICE_NOT_FOUND in the recording" in report.mismatches[0].message


def test_a_command_that_ran_out_of_memory_is_not_repeated(floats, tmp_path):
    """Programs free something and try again, and a replay may have room from the start."""

    def edit(call):
        if call.function == "clEnqueueReadBuffer":
            call.status = call.result = CL["CL_MEM_OBJECT_ALLOCATION_FAILURE"]
            call.return_notes = ()

    report = replay(edited(floats, tmp_path / "full.offtrace", edit))
    assert (report.mismatches, report.checks) == ([], 0)
    assert "were not re-issued" in report.notes[0]


def test_a_cancelled_launch_is_not_counted(opencl_trace):
    report = replay(opencl_trace("verdicts/cancelled"))
    assert (report.status, report.launches, report.checks) == ("match", 0, 1)


def test_differences_after_a_skipped_call_are_not_blamed_on_the_device(opencl_trace, tmp_path):
    def edit(call):
        if call.function == "clEnqueueWriteBuffer":
            call.return_notes = ()

    report = replay(edited(opencl_trace("saxpy"), tmp_path / "holed.offtrace", edit))
    assert report.status == "incomplete"
    assert [skipped.reason.split(":")[0].split(",")[0] for skipped in report.skipped] == [
        "clEnqueueWriteBuffer",
        "buffer#2 differs",
    ]


def test_a_read_that_nobody_waited_for_is_not_counted(opencl_trace, tmp_path):
    def edit(call):
        call.return_notes = [note for note in call.return_notes if note.get("note") != "output"]

    report = replay(edited(opencl_trace("nonblocking"), tmp_path / "unseen.offtrace", edit))
    assert report.checks == 0
    assert "never waited for 1 read" in report.notes[0]


def test_a_truncated_trace_is_incomplete_at_best(opencl_trace, tmp_path):
    cut = tmp_path / "cut.offtrace"
    cut.write_bytes(opencl_trace("saxpy").read_bytes()[:-40])
    report = offtrace_json("replay", cut, expect=3)
    assert report["checks"] == 1
    assert "truncated" in report["skipped"][0]["reason"]


def test_a_trace_without_calls_is_no_match(tmp_path):
    assert replay(record(tmp_path / "empty.offtrace", "true")).status == "incomplete"
