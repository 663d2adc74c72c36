"""`record --keep-outputs` stores what each launch wrote, read back or not."""

import numpy as np
import pytest

from offtrace.replay import replay
from support import opencl
from support.capsules import calls_of, cut
from support.commands import offtrace
from support.editing import edited, replacing_source

KEEP = "--keep-outputs"


@pytest.mark.parametrize("api", ["opencl", "omp"])
def test_what_never_left_the_device_is_checked(crowd, tmp_path, api):
    def spoil(call):
        for note in call.return_notes if call.launch == 0 else ():
            if note.get("note") == "kept" and len(note["data"]) == 1024:
                assert np.frombuffer(note["data"], np.uint32).tolist() == list(range(256))
                note["data"] = b"\1" + note["data"][1:]

    assert replay(crowd(api, KEEP)).status == "match"
    (mismatch,) = replay(edited(crowd(api, KEEP), tmp_path / "t", spoil)).mismatches
    assert "at offset 0" in mismatch.message
    assert "launch 0" in mismatch.message


@pytest.mark.parametrize("name", ["verdicts/half_written", "svm_indirect", "user_event"])
def test_other_memory_and_held_launches(tmp_path, name):
    def without_reads(call):
        return "half" not in name or call.function != "clEnqueueReadBuffer"

    trace = opencl.record_program(name, tmp_path, flags=[KEEP])
    report = replay(edited(trace, tmp_path / "t", without_reads))
    assert (report.status, bool(report.checks)) == ("match", True), report


def test_a_capsule_gets_the_recordings_state_whatever_this_device_computes(crowd, tmp_path):
    other = edited(crowd("opencl", KEEP), tmp_path / "t", replacing_source("^= 0x5a5", "^= 0x111"))
    assert cut(other, tmp_path / "c", 1).origin.startswith("the recording on ")
    assert replay(tmp_path / "c").status == "match"
    offtrace("unpack", tmp_path / "c", "-o", tmp_path)
    assert np.load(tmp_path / "in.before.npy").tolist() == list(range(256))


def test_an_openmp_capsule_expects_the_recordings_outputs(crowd, tmp_path):
    assert cut(crowd("omp", KEEP), tmp_path / "c", 1).origin.startswith("the recording on ")
    assert replay(tmp_path / "c").status == "match"


def test_with_kernel_only_its_launches_are_kept(crowd):
    trace = crowd("opencl", KEEP, "--kernel=scale")
    assert [call.kernel for call in calls_of(trace) if call.note("kept")] == ["scale"] * 2
    assert replay(trace).status == "match"
