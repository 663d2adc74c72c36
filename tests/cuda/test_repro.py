"""Reproducers, on the test driver."""

import pytest

from offtrace.replay import extract, repro
from support import cuda
from support.commands import run


def outcome(folder, **env):
    assert not (built := run("make", "-s", "-C", folder, "CFLAGS=-Wall -Wextra")).stderr, built
    done = run("./repro", cwd=folder, env=env)
    return done.returncode, done.stdout


@pytest.mark.parametrize(
    ("name", "checks"), [("streams", 4), ("managed", 4), ("global", 1), ("strided", 1)]
)
def test_a_session_passes_unless_its_kernel_is_wrong(scene, tmp_path, name, checks):
    written = repro(scene(name), tmp_path / "r")
    assert (written.checks, written.skipped) == (checks, [])
    status, said = outcome(written.path)
    assert (status, said.splitlines()[-1]) == (0, f"PASS: {checks} of {checks} results match")
    if name != "strided":  # which reads no odd element
        assert outcome(written.path, TEST_DRIVER_WRONG="1")[0] == 1


def test_a_capsule_passes_on_a_second_try_at_its_addresses(scene, tmp_path):
    capsule = extract(scene("pool"), tmp_path / "c", launch=1)
    folder, mark = repro(capsule.path, tmp_path / "r").path, tmp_path / "miss"
    assert "Launch 0: scale" in (folder / "repro.c").read_text()
    mark.touch()
    assert outcome(folder, TEST_DRIVER_MISS_ONCE=str(mark))[0] == 0
    assert not mark.exists()
    assert outcome(folder, TEST_DRIVER_WRONG="1")[0] == 1
    assert outcome(folder, DEVICE="3")[0] == 3


def test_a_fault_fails_at_its_launch(scene, tmp_path):
    status, said = outcome(repro(scene("fault"), tmp_path / "r").path)
    line = int(said.partition("repro.c:")[2].partition(":")[0])
    assert (status, "(700)" in said) == (1, True)
    lines = (tmp_path / "r" / "repro.c").read_text().splitlines()
    assert "Launch 1: scale" in lines[line - 2]


def test_what_is_not_modelled_rules_out_a_pass(scene, tmp_path):
    assert outcome(repro(scene("texture"), tmp_path / "r").path)[0] == 3


def test_a_real_trace_becomes_a_program_with_no_gpu_at_hand(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    written = repro(cuda.TRACES / "virtual_memory.offtrace", tmp_path / "r")
    assert (written.checks, written.skipped) == (1, [])
    status, said = outcome(written.path)
    assert (status, said.startswith("INCOMPLETE: this needs")) == (3, True)
