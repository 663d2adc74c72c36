"""Kernels that use the host's memory in place, under unified shared memory or zero-copy."""

import pytest

from offtrace.replay import replay
from offtrace.tracer import Trace
from support import editing, openmp
from support.capsules import cut
from support.commands import offtrace

PROGRAM = "verdicts/host_memory"


def test_all_that_pointers_lead_to_is_replayed(omp_trace):
    report = replay(omp_trace(PROGRAM))
    assert (report.status, report.launches) == ("match", 10)
    with Trace(omp_trace(PROGRAM)) as trace:
        assert "not what they find in other ways" in trace.facts("warning")[0]["text"]


def test_a_wrong_result_there_is_a_mismatch(omp_trace, tmp_path):
    def spoil(call):
        for note in call.notes("output") if call.launch == 5 else ():
            note["data"] = bytes(len(note["data"])) if len(note["data"]) == 32 else note["data"]

    trace = editing.edited(omp_trace(PROGRAM), tmp_path / "spoiled", spoil)
    [mismatch] = replay(trace, device=1).mismatches
    assert "a[8:8]" in mismatch.fields["name"]


@pytest.mark.parametrize("launch", [5, 7, 8], ids=["section", "list", "globals"])
def test_a_capsule_holds_it(omp_trace, tmp_path, launch):
    assert cut(omp_trace(PROGRAM), tmp_path / "capsule", launch).warnings == []
    assert replay(tmp_path / "capsule").status == "match"


def test_zero_copy_in_a_window(tmp_path):
    trace = openmp.record_program("verdicts/zero_copy", tmp_path, flags=["--launches=1:"])
    report = replay(trace)
    assert (report.status, report.launches) == ("match", 2)
    assert "sent" not in offtrace("dump", trace, "--function=__tgt_target_kernel").stdout
