"""Intel's unified shared memory, on a driver that has it and on drivers that do not."""

import struct

import pytest

from offtrace.replay import extract, replay, repro, sanitize
from offtrace.replay.backends.opencl.encoding import live_argument
from offtrace.replay.engine.addresses import AddressMap, Span
from offtrace.tracer import Trace, attach
from support.editing import edited, replacing_source
from support.opencl import assert_match, run_reproducer
from support.running import in_rounds

pytestmark = pytest.mark.usefixtures("on_pocl_7")

# One for each way to reach memory: an argument, a struct, and stored pointers to two kinds.
FAULTS = [
    ("* 5 + 3", "* 5 + 4"),
    ("+ lambda.bias", "- lambda.bias"),
    ("[i]++", "[i]--"),
    ("^=", "|="),
]


def test_it_replays_as_it_was_recorded(recorded):
    assert assert_match(recorded("usm")).launches == 12


@pytest.mark.parametrize("coarse", [False, True])
def test_it_replays_on_svm_where_each_fault_shows(
    coarse, recorded, mock_driver, monkeypatch, tmp_path
):
    trace = recorded("usm")
    monkeypatch.setenv("OCL_ICD_VENDORS", mock_driver["OCL_ICD_VENDORS"])
    if coarse:
        monkeypatch.setenv("MOCK_COARSE_SVM", "1")
    assert assert_match(trace).device.startswith("Test device")
    for number, fault in enumerate(FAULTS[coarse::2]):
        wrong = edited(trace, tmp_path / f"{number}.offtrace", replacing_source(*fault))
        assert replay(wrong).status == "mismatch", fault


def test_only_what_the_host_changed_is_stored_again(recorded):
    with Trace(recorded("usm")) as trace:
        launches = [call for call in trace.calls() if call.launch is not None]
        inputs = [len(call.notes("input")) for call in launches[4:8]]
    assert inputs == [0, 1, 1, 1]  # the third follows a change through a stored pointer


@pytest.mark.parametrize("flags", [("--launches", "6:8"), ("--kernel", "follow")])
def test_a_window_has_what_structs_and_stored_pointers_lead_to(flags, recorded):
    assert assert_match(recorded("usm", *flags)).bytes_not_compared == 0


def test_the_host_may_use_the_device_memory_of_a_cpu(recorded, tmp_path):
    trace = recorded("usm", arguments=("direct",))
    assert assert_match(trace).checks == 6
    wrong = edited(trace, tmp_path / "wrong.offtrace", replacing_source(*FAULTS[0]))
    assert len(replay(wrong).mismatches) == 6


def test_an_integer_and_its_padding_are_no_pointer():
    start, boundary = 0x7F00_F000_0000, 0x7F01_0000_0000
    pointers = AddressMap([Span(start, 1 << 30, 1 << 40)])
    live = live_argument(pointers, struct.pack("2Q", boundary + 2, start + 8))
    assert struct.unpack("2Q", live) == (boundary + 2, (1 << 40) + 8)


def test_capsules_and_reproducers(recorded, mock_driver, tmp_path):
    capsule = extract(recorded("usm"), tmp_path / "two.offtrace", launch=(6, 8))
    assert (capsule.check.status, capsule.warnings) == ("match", [])
    for trace in (capsule.path, recorded("usm")):
        folder = repro(trace, tmp_path / f"{trace.stem}-repro").path
        assert run_reproducer(folder) == "PASS"
    assert run_reproducer(folder, {**mock_driver, "MOCK_COARSE_SVM": "1"}) == "PASS"


def test_sanitize_guards_its_allocations(recorded):
    assert sanitize(recorded("usm")).findings == []
    (finding,) = sanitize(recorded("usm", arguments=("overrun",))).findings
    assert (finding.rule, finding.kernel) == ("out-of-bounds", "step_all")
    assert finding.object.startswith("USM at")


def test_an_attach_finds_older_functions_and_allocations(opencl_program, tmp_path):
    trace, pending = tmp_path / "attached.offtrace", [2]
    with in_rounds(opencl_program("extensions/usm")) as job:
        attach(job.pid, trace, duration=0, progress=lambda _: pending and job.do(pending.pop()))
        job.finish()
    assert assert_match(trace).launches == 8
