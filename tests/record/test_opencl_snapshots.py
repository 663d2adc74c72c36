"""Windows, attaches and capsules of OpenCL programs equal the whole recording, and do no harm."""

import os
import random

import pytest

from offtrace.replay import replay
from offtrace.tracer import Trace, attach, record
from support.capsules import cut
from support.commands import offtrace, offtrace_json, run
from support.editing import edited, replacing_source
from support.running import in_rounds

SEEDS = range(int(os.environ.get("OFFTRACE_TEST_SEEDS", 2)))
ROUNDS = 3


def assert_match(trace):
    report = replay(trace)
    assert (report.status, report.mismatches, report.skipped) == ("match", [], []), trace
    assert report.checks
    return report


def memory_of(trace, launch):
    """What a launch is given and what it leaves, from a capsule that matches."""
    capsule = trace.with_suffix(".capsule")
    capsule.unlink(missing_ok=True)
    cut(trace, capsule, launch)
    assert_match(capsule)
    with Trace(capsule) as opened:
        found = [(note["argument"], bytes(note["data"])) for note in opened.notes("operand")]
    assert found
    return found


def attach_for(job, trace, rounds):
    pending = [rounds]
    return attach(job.pid, trace, duration=0, progress=lambda _: pending and job.do(pending.pop()))


@pytest.mark.parametrize("seed", SEEDS)
def test_any_part_of_a_random_program_equals_the_whole(seed, opencl_program, tmp_path):
    whole, part = tmp_path / "whole.offtrace", tmp_path / "part.offtrace"
    command = opencl_program("random_program"), seed, "rounds"

    def recorded(trace, *flags):
        offtrace("record", "-o", trace, *flags, "--", *command, input="." * ROUNDS)
        return assert_match(trace).launches

    total = recorded(whole, "--keep-outputs")
    first, end = sorted(random.Random(seed).sample(range(1, total), 2))
    chosen = ("--kernel", "*") if seed % 2 else ()
    assert recorded(part, "--launches", f"{first}:{end}", *chosen) == end - first
    assert memory_of(part, end - first - 1) == memory_of(whole, end - 1)

    with in_rounds(*command) as job:
        attach_for(job, part, ROUNDS)
        job.finish()
    assert memory_of(part, assert_match(part).launches - 1) == memory_of(whole, total - 1)


def test_a_window_that_closes_before_a_delayed_snapshot_is_waited_for(opencl_program, trace):
    record([opencl_program("random_program"), "106"], trace, launches=(23, 31))
    with Trace(trace) as opened:
        assert any(call.synthetic and call.note("pending") for call in opened.calls())
    assert_match(trace)


@pytest.fixture
def strict_driver(mock_driver):
    return {**mock_driver, "MOCK_STRICT": "1"}


def test_a_window_has_objects_that_the_program_released(opencl_program, strict_driver, trace):
    program = opencl_program("running/released_owners"), "exit on errors"
    untraced = run(*program, input="", env=strict_driver).stderr
    flags = ("-o", trace, "--launches", "2:4")
    done = offtrace("record", *flags, *program, input="..", env=strict_driver)
    assert untraced.endswith("references\n")
    assert untraced in done.stderr, "the agent's references are hidden"
    assert "warning" not in done.stderr
    assert assert_match(trace).launches == 2


def test_an_attach_gets_all_but_a_released_program(opencl_program, strict_driver, trace):
    program = opencl_program("running/released_owners")
    with in_rounds(program, env=strict_driver) as job:
        assert "record --idle" in attach_for(job, trace, 2).warnings[0]
        job.finish()
    report = offtrace_json("replay", trace, expect=3)
    assert (report["launches"], report["mismatches"]) == (2, [])
    assert report["checks"] >= 2
    assert any("kernel step_all was released" in each["reason"] for each in report["skipped"])


@pytest.mark.parametrize("options", [{"launches": (1, None)}, {"keep_outputs": True}])
def test_another_queue_works_on_the_other_half(options, opencl_program, trace):
    command = opencl_program("running/hard_to_read"), "halves"
    assert record(command, trace, **options).exit_status == 0
    assert_match(trace)


def test_host_memory_that_is_partly_inaccessible(opencl_program, trace):
    command = opencl_program("running/hard_to_read"), "reserved"
    assert record(command, trace, launches=(0, 1), keep_outputs=True).exit_status == 0
    assert replay(trace).status == "incomplete"


@pytest.mark.parametrize(
    "options", [{"launches": (1, 2)}, {"launches": (1, 3)}, {"keep_outputs": True}]
)
def test_outputs_are_kept_whatever_their_flags_and_age(options, opencl_program, trace, tmp_path):
    record([opencl_program("running/hard_to_read"), "unread"], trace, **options)
    assert_match(trace)
    wrong = edited(trace, tmp_path / "wrong.offtrace", replacing_source("+ 3", "+ 4"))
    with Trace(trace) as opened:
        launches = opened.index.launches
    blamed = " ".join(mismatch.message for mismatch in replay(wrong).mismatches)
    assert all(f"launch {launch}" in blamed for launch in range(launches))
