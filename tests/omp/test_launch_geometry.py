"""A capsule asks for the grid that the program asked for. Only a GPU would notice another."""

import pytest

from offtrace.replay import replay
from offtrace.tracer import OfftraceError
from support.capsules import calls_of, cut
from support.commands import OFFTRACE, offtrace, record
from support.editing import edited

WITHOUT_TEAMS = "struct_pointer"


@pytest.mark.parametrize("llvm", [19, 22])
def test_a_region_without_teams_runs_in_one_team(omp_trace, tmp_path, llvm):
    cut(omp_trace(WITHOUT_TEAMS, llvm), tmp_path / "c")
    assert calls_of(tmp_path / "c", "__tgt_target_kernel")[0].args["NumTeams"] == -1
    seen = record(tmp_path / "seen", OFFTRACE, "replay", tmp_path / "c")
    assert [call.args["NumTeams"] for call in calls_of(seen, "__tgt_target_kernel_replay")] == [1]


def test_llvm_22_does_not_ask_a_gpu_for_an_empty_grid(omp_trace, tmp_path):
    def for_a_gpu(call):
        for note in call.notes("images"):
            note["targets"] = ["NVIDIA GPU"]

    cut(omp_trace(WITHOUT_TEAMS), tmp_path / "c")
    capsule = edited(tmp_path / "c", tmp_path / "gpu", for_a_gpu)
    log = offtrace("replay", capsule, env={"LIBOMPTARGET_INFO": "16"}).stderr
    assert "with [1,1,1] blocks and [1,1,1] threads" in log


def test_a_region_without_teams_is_not_given_several(omp_trace):
    trace = omp_trace(WITHOUT_TEAMS)
    kernel = calls_of(trace, "__tgt_target_kernel")[0].kernel
    with pytest.raises(OfftraceError, match="has no `teams` construct"):
        replay(trace, kernel=kernel, teams=2)
