"""The launches of a command buffer are launches like any other."""

import pytest

from offtrace.replay import extract, replay, repro
from offtrace.tracer import Trace, findings_of, stats_of
from support.commands import record
from support.editing import edited, replacing_source
from support.opencl import assert_match, run_reproducer

KERNELS = ["step_all", "add", "add", "step_all"]


def kernels_in(path):
    with Trace(path) as trace:
        return [call.kernel for call in trace.calls() if call.launch is not None]


def test_they_count_and_replay_on_another_driver(recorded, mock_driver, monkeypatch):
    trace = recorded("command_buffer")
    assert kernels_in(trace) == 3 * KERNELS
    monkeypatch.setenv("OCL_ICD_VENDORS", mock_driver["OCL_ICD_VENDORS"])
    assert assert_match(trace).launches == 12


def test_a_wrong_kernel_is_a_mismatch(recorded, tmp_path):
    wrong = edited(recorded("command_buffer"), tmp_path / "t", replacing_source("+=", "-="))
    assert replay(wrong).status == "mismatch"


def test_check_finds_no_race_and_no_leak(recorded):
    with Trace(recorded("command_buffer")) as trace:
        rules = {finding.rule for finding in findings_of(trace)}
    assert rules <= {"failed-call", "repeated-allocation"}


def test_each_has_its_own_device_time(recorded):
    with Trace(recorded("command_buffer", "--timing")) as trace:
        kernels = stats_of([trace]).kernels
    assert sorted((each.name, each.timed_launches) for each in kernels) == [
        ("add", 6),
        ("step_all", 6),
    ]


@pytest.mark.usefixtures("on_pocl_7")
def test_a_window_and_a_capsule_may_begin_inside_a_buffer(recorded, tmp_path):
    window = recorded("command_buffer", "--launches", "5:7")
    assert kernels_in(window) == KERNELS[1:3]
    assert_match(window)
    capsule = extract(recorded("command_buffer"), tmp_path / "one.offtrace", launch=5)
    assert (capsule.kernel, capsule.check.status) == ("add", "match")
    assert run_reproducer(repro(recorded("command_buffer"), tmp_path / "repro").path) == "PASS"


def test_the_older_signatures_of_pocl_3(opencl_program, tmp_path):
    trace = record(tmp_path / "old.offtrace", opencl_program("extensions/command_buffer"), input="")
    assert assert_match(trace).launches == 4
