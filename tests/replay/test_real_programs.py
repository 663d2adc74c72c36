"""Programs that nobody wrote for offtrace."""

import sys

import pytest

from support.commands import offtrace, offtrace_json, run
from support.editing import edited, replacing_source
from support.opencl import PROGRAMS
from support.workloads import FFMPEG

SCRIPTS = PROGRAMS.parent / "python"
ENVIRONMENT = {"OPENCV_OPENCL_DEVICE": ":CPU:0"}


def record_and_replay(folder, *command, expect=0):
    trace, env = folder / "run.offtrace", {**ENVIRONMENT, "OPENCV_OPENCL_CACHE_DIR": str(folder)}
    output = offtrace("record", "-o", trace, "--", *command, env=env).stdout
    report = offtrace_json("replay", trace, expect=expect)
    assert report["launches"] > 0
    return output, report


@pytest.mark.parametrize(
    "command",
    [
        FFMPEG,
        [sys.executable, SCRIPTS / "opencv_filters.py"],
        [sys.executable, SCRIPTS / "pyopencl_arrays.py"],
    ],
    ids=["ffmpeg", "opencv", "pyopencl"],
)
def test_the_output_is_the_usual_one_and_the_trace_matches(command, tmp_path):
    output, report = record_and_replay(tmp_path, *command)
    assert output == run(*command, env=ENVIRONMENT).stdout != ""
    assert report["checks"] > 0


def test_clblast_passes_its_own_tests_and_replays(tmp_path):
    output, report = record_and_replay(tmp_path, "clblast_test_xaxpy", "-q")
    assert "36 test(s) passed" in output
    assert report["checks"] > report["launches"]


def test_clpeak_is_incomplete_as_it_reads_nothing_back(tmp_path):
    output, report = record_and_replay(tmp_path, "clpeak", "--kernel-latency", expect=3)
    assert "Kernel launch latency" in output
    assert [each["kind"] for each in report["skipped"]] == ["nothing-compared"]


def test_ffmpeg_with_another_kernel_is_a_mismatch(ffmpeg_trace, tmp_path):
    changed = replacing_source("hypot(sum1, sum2)", "hypot(sum1, sum1)")
    report = offtrace_json("replay", edited(ffmpeg_trace, tmp_path / "t", changed), expect=1)
    assert "last written by kernel sobel_global" in report["mismatches"][0]["message"]
