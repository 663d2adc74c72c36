# ruff: noqa: E501
import re
from pathlib import Path

import pytest

from offtrace.replay.tools.sanitize.sanitizer import sanitize
from offtrace.tracer import Trace, findings_of
from support import opencl, openmp
from support.commands import record
from support.once import made_once

PROGRAMS = Path(__file__).parents[1] / "programs" / "sanitize"


@pytest.fixture
def two_queues(tmp_path_factory):
    def trace_of(*arguments, flags=()):
        def make(folder):
            program = opencl.build("../sanitize/queue_races", folder)
            return record(folder / "t.offtrace", program, *arguments, flags=flags)

        return made_once(tmp_path_factory, f"queue-races-{len(arguments)}-{len(flags)}", make)

    return trace_of


def races_in(path):
    report = sanitize(path, oclgrind=False)
    unchecked = [each for each in report.unchecked if each.rules == ("queue-race",)]
    return [each for each in report.findings if each.rule == "queue-race"], unchecked


def test_names_each_race_of_a_lucky_run_and_no_use_of_other_bytes(two_queues):
    races, unchecked = races_in(two_queues())
    said = [(f.severity, re.sub(r" \(call \d+\)|, and nothing.*", "", f.message)) for f in races]
    assert said == [
        ("error", "launch 1 (copy) reads bytes of buffer#2 (argument 0) that launch 0 (store) writes"),
        ("error", "clEnqueueWriteBuffer writes bytes of buffer#3 that launch 2 (copy) reads"),
        ("error", "clEnqueueReadBuffer reads 16 bytes of buffer#4 that launch 3 (store) writes"),
        ("error", "launch 5 (store) writes 16 bytes of buffer#5 (argument 0) that launch 4 (store) writes"),
        ("error", "clEnqueueReadBufferRect reads 4 bytes of buffer#7 that clEnqueueFillBuffer writes"),
        ("warning", "launch 7 (count) writes 1 byte of buffer#8 (argument 0) that launch 6 (count) writes"),
    ]  # fmt: skip
    assert all(race.other_call < race.call for race in races)
    assert unchecked == []


@pytest.mark.parametrize("flags", [(), ("--kernel", "*")], ids=["whole", "only launches"])
def test_events_mend_them(two_queues, flags):
    assert races_in(two_queues("mended", flags=flags))[0] == []


def test_check_reports_those_between_transfers(two_queues):
    with Trace(two_queues()) as racy, Trace(two_queues("mended")) as mended:
        [race], none = (
            [f for f in findings_of(t) if f.rule == "queue-race"] for t in (racy, mended)
        )
    assert (race.details["memory"], race.bytes, none) == ("buffer#7", 4, [])


def test_nowait_regions_that_overlap(tmp_path):
    program = openmp.build(PROGRAMS / "omp_queue_races.c", tmp_path)
    racy, mended = (
        record(tmp_path / f"{len(arguments)}.offtrace", program, *arguments, env=openmp.ENVIRONMENT)
        for arguments in ([], ["mended"])
    )
    [race], _ = races_in(racy)
    assert (race.severity, "bytes of made" in race.message) == ("error", True)
    races, [unchecked] = races_in(mended)
    assert (races, "`depend`" in unchecked.why) == ([], True)
