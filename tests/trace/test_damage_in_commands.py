"""Damaged traces in the commands that replay or write. OFFTRACE_FUZZ=N fuzzes N times as long."""

import itertools
import json
import os
import random
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from offtrace.tracer import OfftraceError, Trace
from offtrace.tracer.trace import frames
from offtrace.tracer.trace.verification import verify
from offtrace.ui.cli.group import offtrace as commands
from support.editing import edited
from support.malformed import mutated, rewritten
from support.openmp import ENVIRONMENT
from support.plain_reader import frames_of

# Stored traces have the same bytes in every run, so a seed always makes the same change.
STORED = Path(__file__).parents[1] / "fixtures" / "format-1"
SAXPY = STORED / "omp-saxpy.offtrace"
ROUNDS = int(os.environ.get("OFFTRACE_FUZZ", "1"))
READERS = ("stats bad", "check bad", "export bad -o out", "unpack bad -o out")
REPLAYERS = (
    "replay bad --json",
    "diff good bad",
    "repro bad -o out",
    "extract bad --launch 0 -o out",
)


@pytest.fixture
def tried(tmp_path_factory, monkeypatch):
    """Runs a command in a new folder, where the files are `good` and `bad`."""

    def try_(line, bad, good=SAXPY):
        monkeypatch.chdir(tmp_path_factory.mktemp("damage"))
        Path("good").symlink_to(good)
        Path("bad").write_bytes(bad)
        result = CliRunner().invoke(commands, line, env=ENVIRONMENT)
        if not isinstance(result.exception, SystemExit | None):
            assert sorted(os.listdir()) == ["bad", "good"], "a failure left output behind"
        return result

    return try_


def said(result):
    return result.stderr + str(result.exception) * isinstance(result.exception, OfftraceError)


@pytest.mark.parametrize("line", REPLAYERS)
def test_changed_data_is_named_though_only_the_replay_reads_it(tried, line):
    file = SAXPY.read_bytes()
    data = next(offset for offset, kind, _ in frames_of(file) if kind == frames.DATA)
    at = data + frames.HEADER_BYTES
    result = tried(line, file[:at] + bytes([file[at] ^ 1]) + file[at + 1 :])
    assert f"bad is damaged: the frame at byte {data} fails its checksum" in said(result)
    assert result.stdout == ""


def test_launches_that_a_cut_took_are_no_difference(tried):
    file = SAXPY.read_bytes()
    last_block = max(offset for offset, kind, _ in frames_of(file) if kind == frames.BLOCK)
    result = tried("diff good bad --json", file[: last_block + 30])
    outcome = json.loads(result.stdout)
    assert (result.exit_code, outcome["launches"], outcome["only_in_a"]) == (3, 0, [])


@pytest.mark.parametrize("threads", [{}, {1: [9, 9, 9]}], ids=["none", "another"])
def test_an_index_that_hides_a_process_is_no_match(tried, threads):
    def hide(kind, plain):
        if kind == frames.INDEX:
            plain["threads"] = threads

    assert "bad is damaged" in said(tried("replay bad", rewritten(SAXPY.read_bytes(), hide)))


def test_a_tolerance_that_is_no_number_is_damage(tried):
    def spoil(kind, plain):
        if kind == frames.META:
            plain["tolerance"] = {"rtol": "any", "atol": 0, "dtype": None}

    assert "bad is damaged" in said(tried("replay bad", rewritten(SAXPY.read_bytes(), spoil)))


def test_maps_that_the_call_was_not_given_are_damage(tried, tmp_path):
    def add_one(call):
        for note in call.notes("maps"):
            note["effects"].append(0)

    result = tried("check bad", edited(SAXPY, tmp_path / "t", add_one).read_bytes())
    assert re.search(r"is damaged: call \d+ tells of other maps", said(result))


def passes(check, path):
    try:
        with Trace(path) as trace:
            check(trace)
    except frames.DamagedTraceError:
        return False
    return True


def subtly_malformed(good, path):
    """What the reader refuses has its own tests, and would waste the rounds here."""
    for seed in itertools.count():
        path.write_bytes(bad := mutated(good.read_bytes(), random.Random(seed)))
        if passes(lambda trace: list(trace.steps()), path):
            yield seed, bad


@pytest.mark.parametrize(
    ("name", "lines"),
    [("opencl-capsule", READERS * 2 + REPLAYERS[:2]), ("omp-capsule", READERS * 2 + REPLAYERS[2:])],
)
def test_malformed_contents_are_named_or_dealt_with(tried, tmp_path, name, lines):
    good = STORED / f"{name}.offtrace"
    files = subtly_malformed(good, tmp_path / "candidate")
    for line, (seed, bad) in zip(lines * ROUNDS, files, strict=False):
        result = tried(line, bad, good)
        ended_well = isinstance(result.exception, OfftraceError | SystemExit | None)
        if not ended_well or "unexpected error" in said(result):
            # Only calls that contradict each other may get the general message.
            assert passes(verify, "bad"), f"seed {seed}: {result.exception!r}"
        if line.startswith("replay") and result.exit_code == 0:
            with Trace("bad") as trace:
                assert json.loads(result.stdout)["calls"] == len(trace), seed
        assert result.stdout.replace("\n", "").isprintable(), seed
