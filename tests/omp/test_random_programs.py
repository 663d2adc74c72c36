"""Windows, attaches and capsules of a random valid program equal its whole recording.

OFFTRACE_SEEDS=100 tries more programs.
"""

import os
import random

import pytest

from offtrace.replay import replay
from support import openmp
from support.capsules import calls_of, cut
from support.commands import offtrace
from support.running import attached, in_rounds

LAUNCHES = 40
SEEDS = range(1, 1 + int(os.environ.get("OFFTRACE_SEEDS", "1")))


@pytest.fixture
def program(tmp_path):
    return openmp.build("running/random_program", tmp_path)


def recorded(trace, *command, flags=()):
    """Gives the sum that the program printed for each launch."""
    options = {"input": "." * (LAUNCHES - 1), "env": openmp.ENVIRONMENT}
    said = offtrace("record", "-o", trace, *flags, "--", *command, **options).stderr
    return [int(line) for line in said.splitlines() if line.isdecimal()]


def assert_replays_to(trace, sums):
    report = replay(trace)
    assert (report.status, report.launches) == ("match", len(sums)), report
    outputs = (bytes(note["data"]) for call in calls_of(trace) for note in call.notes("output"))
    words = {int.from_bytes(data, "little") for data in outputs if len(data) == 4}
    assert words >= set(sums)


@pytest.mark.parametrize("seed", SEEDS)
def test_windows_and_capsules(program, tmp_path, seed):
    whole, window, each = (tmp_path / name for name in ("whole", "window", "each"))
    sums = recorded(whole, program, seed)
    assert len(set(sums)) == LAUNCHES
    first, later = sorted(random.Random(seed).sample(range(5, LAUNCHES - 10), 2))
    assert recorded(window, program, seed, flags=["--launches", f"{first}:"]) == sums
    assert recorded(each, program, seed, flags=["--kernel", "*"]) == sums  # a snapshot a launch
    assert_replays_to(whole, sums)
    assert_replays_to(window, sums[first:])
    assert_replays_to(each, sums)
    for source, start in ((whole, 0), (window, first)):
        capsule = source.with_suffix(".capsule")
        assert cut(source, capsule, later - start, None).warnings == []
        assert_replays_to(capsule, sums[later:])


def attach_midway(program, trace, seed, devices_with_raw_memory):
    """Gives the sums of the launches that were recorded."""
    first = random.Random(seed).randrange(5, LAUNCHES - 10)
    with in_rounds(program, seed, devices_with_raw_memory, env=openmp.ENVIRONMENT) as job:
        job.do(first - 1)
        with attached(job.pid, trace, ending=None):
            job.do(LAUNCHES - first)
            return [*map(int, job.finish().split())][first:]


@pytest.mark.parametrize("seed", SEEDS)
def test_an_attach(program, tmp_path, seed):
    assert_replays_to(tmp_path / "t", attach_midway(program, tmp_path / "t", seed, 0))


@pytest.mark.parametrize("seed", SEEDS)
def test_an_attach_skips_only_the_launches_on_older_raw_memory(program, tmp_path, seed):
    sums = attach_midway(program, tmp_path / "t", seed, 2)
    report = replay(tmp_path / "t")
    # That global keeps the addresses of blocks that have gone, which cannot be compared.
    skipped = [each.reason for each in report.skipped if not each.reason.startswith("stored ")]
    assert {"before the attach" in reason for reason in skipped} == {True}, skipped
    assert (report.launches, report.mismatches) == (
        len(sums) - sum("kernel" in reason for reason in skipped),
        [],
    )
