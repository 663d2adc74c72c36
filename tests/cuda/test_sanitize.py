"""`sanitize`, on the test driver."""

import os
import sys

import pytest

from offtrace.replay import sanitize
from offtrace.replay.tools.sanitize.cuda_transfers import first_on_second_stream
from offtrace.tracer import Trace


def test_names_each_mistake(scene):
    overrun, unwritten, refused = sanitize(scene("mistakes"), compute_sanitizer=False).findings
    assert (overrun.rule, overrun.launch, overrun.argument) == ("out-of-bounds", 0, 0)
    assert "wrote 48 bytes past the end" in overrun.message
    assert (overrun.site["function"], overrun.allocation_site["function"]) == ("scale", "uploaded")
    assert (unwritten.rule, unwritten.launch) == ("uninitialised-read", 1)
    assert "has 2,048 threads, and the limit is 1,024" in refused.message


@pytest.mark.parametrize("name", ["end_pointer", "stored_pointer"])
def test_memory_that_cannot_move_is_unchecked_and_not_blamed(scene, name):
    report = sanitize(scene(name), compute_sanitizer=False)
    assert (report.findings, report.status) == ([], "incomplete")


def test_only_work_on_several_streams_is_unchecked_for_races(scene):
    for name, is_listed in (("streams", True), ("plain", False)):
        with Trace(scene(name)) as trace:
            assert bool(first_on_second_stream(trace)) == is_listed


# It runs the command, and gives the log that the real tool gave for a like fault on a GPU.
STAND_IN = """#!/bin/sh
tool=$2 log=$4
while [ "$1" != "{python}" ]; do shift; done
"$@"
cat "{folder}/$tool" > "$log" || echo '========= ERROR SUMMARY: 0 errors' > "$log"
"""
WILD = """\
========= COMPUTE-SANITIZER
========= Invalid __global__ write of size 4 bytes
=========     at scale+0xb0 in kernels.cu:10
=========     by thread (0,0,0) in block (2,0,0)
=========     Access to 0x400 is out of bounds
=========     and is 8677097472 bytes before the nearest allocation at 0x205320000 of size 512 bytes
=========
========= ERROR SUMMARY: 1 error
"""
RACE = """\
========= COMPUTE-SANITIZER
========= Error: Race reported between Write access at scale+0x130 in kernels.cu:21
=========     and Read access at scale+0x160 in kernels.cu:24 [16384 hazards]
=========
========= RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)
"""
NO_DEVICE = "========= Error: Device not supported. Please refer to the documentation\n"


@pytest.fixture
def logs(tmp_path, monkeypatch):
    """A folder for the log of each of compute-sanitizer's tools."""
    tool = tmp_path / "compute-sanitizer"
    tool.write_text(STAND_IN.format(python=sys.executable, folder=tmp_path))
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return tmp_path


def test_an_illegal_access_is_a_crash_with_its_launch_and_its_line(scene, logs):
    (logs / "memcheck").write_text(WILD)
    (crash,) = sanitize(scene("fault")).findings
    assert (crash.rule, crash.launch, crash.kernel_site["line"]) == ("crash", 1, 10)
    assert "thread (0,0,0) of block (2,0,0) writes 4 bytes at 0x400" in crash.message


def test_a_race_in_shared_memory_has_both_lines(scene, logs):
    (logs / "racecheck").write_text(RACE)
    (race,) = sanitize(scene("global")).findings
    assert (race.rule, race.severity, race.launch) == ("kernel-race", "error", 0)
    assert (race.kernel_site["line"], race.other_kernel_site["line"]) == (21, 24)


def test_a_tool_that_cannot_run_is_named(scene, logs):
    (logs / "memcheck").write_text(NO_DEVICE)
    report = sanitize(scene("global"))
    assert (report.findings, report.status) == ([], "clean")
    assert all("Device not supported" in each.why for each in report.unchecked)
    assert {each.rules for each in report.unchecked} == {("out-of-bounds",), ("kernel-race",)}
