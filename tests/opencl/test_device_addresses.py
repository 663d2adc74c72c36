"""Buffers that kernels reach by address."""

from offtrace.replay import extract, replay, repro
from support.editing import edited, replacing_source
from support.opencl import assert_match, run_reproducer


def test_they_replay_on_a_driver_without_the_extension(recorded, tmp_path):
    trace = recorded("device_address")
    assert assert_match(trace).launches == 3
    wrong = edited(trace, tmp_path / "wrong.offtrace", replacing_source("+ 3", "+ 4"))
    assert replay(wrong).status == "mismatch"
    assert extract(trace, tmp_path / "one.offtrace", launch=1).check.status == "match"
    assert run_reproducer(repro(trace, tmp_path / "repro").path) == "PASS"


def test_a_window_has_the_buffers_that_addresses_lead_to(recorded):
    assert assert_match(recorded("device_address", "--kernel", "follow")).launches == 3
