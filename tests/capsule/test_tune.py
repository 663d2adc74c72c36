"""`tune` keeps only settings that are right, whatever the others do."""

import pytest

from offtrace.replay.backends.shared.changes import Changes
from offtrace.replay.tools.tune.search import Search
from offtrace.replay.tools.tune.tuner import tune
from offtrace.tracer import OfftraceError
from support.commands import offtrace, offtrace_json
from support.editing import edited, replacing_source


def with_one_shape(capsule, folder):
    fixed = "__attribute__((reqd_work_group_size(4, 1, 1))) void scale"
    return edited(capsule, folder / "fixed", replacing_source("void scale", fixed))


def test_wrong_crashing_and_broken_settings_are_rejected(capsule, tmp_path):
    trace = with_one_shape(capsule("opencl", 2), tmp_path)
    result = offtrace_json(
        "tune", trace, "--define", "MODE=2,3,5,1", "--budget", 200, "--timeout", 100
    )
    reasons = {each["flags"][-1]: each["reason"] for each in result["rejections"]}
    assert (result["tried"], result["rejected"], result["untried"]) == (4, 3, 0)
    assert "differs at offset 0" in reasons["-DMODE=2"]
    assert "crashed" in reasons["-DMODE=3"]
    assert "no such mode" in reasons["-DMODE=5"]
    assert result["best"]["defines"] == ({"MODE": "1"} if result["improved"] else {})
    assert result["best"]["time_ns"] <= result["baseline"]["time_ns"]


def test_a_setting_that_hangs_is_rejected(capsule, tmp_path):
    trace = with_one_shape(capsule("opencl", 1), tmp_path)
    done = offtrace("tune", trace, "--define", "MODE=4", "--timeout", 2)
    assert "-DMODE=4: it stalled" in done.stdout
    assert "keep the program as it is" in done.stdout


def test_sizes_that_change_the_outputs_are_rejected_within_the_budget(capsule):
    result = offtrace_json("tune", capsule("opencl", 3), "--budget", 1e-6)
    assert (result["tried"], result["rejected"], result["untried"]) == (1, 1, 7)
    assert result["best"]["local"] == result["baseline"]["local"] == [4]


def test_teams_and_threads_are_tried(capsule):
    result = offtrace_json("tune", capsule("omp", 1))
    assert result["tried"] > result["rejected"] == 0
    assert {"teams", "threads", "time_ns"} <= result["best"].keys()


def test_a_launch_that_writes_nothing_is_not_tuned(capsule, tmp_path):
    idle = edited(capsule("opencl", 0), tmp_path / "t", replacing_source("^= 0x5a5a5a5a", "+= 0"))
    with pytest.raises(OfftraceError, match="leaves its memory as it was"):
        tune(idle, budget=1)


def test_the_search_reaches_a_far_optimum_early_and_ends_with_all():
    sizes = [(1 << x, 1 << y) for x in range(8) for y in range(8)]
    search = Search({"U": ["1", "2", "4"]}, [Changes(), *(Changes(local_size=s) for s in sizes)])
    order = []
    while point := search.next():
        x, y = (size.bit_length() for size in search.changes(point).local_size or (1, 1))
        search.note(point, 1 + abs(x - 6) + abs(y - 3) + abs(point[1] - 1), None)
        order.append(point)
    assert len(set(order)) == len(order) == search.size
    assert order.index(search.ranking()[0]) < search.size / 3
    assert search.changes(search.ranking()[0]).text == "--build-options -DU=2 --local 32,4"
