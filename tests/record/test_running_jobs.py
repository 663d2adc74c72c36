"""Attaching to a job's ranks, and taking their traces together."""

import json
import os
import shutil

import pytest

from offtrace.tracer import OfftraceError, Trace, attach, job_traces
from offtrace.tracer.trace.composer import composing
from support.commands import in_this_process, offtrace
from support.once import made_once
from support.opencl import LIBRARIES, PROGRAMS, compile_c
from support.running import started

MPIRUN = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none")


@pytest.fixture
def job(tmp_path_factory):
    """The name of the traces of two ranks, each of which ran behind a wrapper script."""

    def attach_to_ranks(folder):
        source = PROGRAMS.parent / "flight" / "long_runs.c"
        wrapped = (
            "sh",
            "-c",
            '"$0" fresh_arguments 5; exit',
            compile_c(folder / "x", source, *LIBRARIES),
        )
        with started(*MPIRUN, "-n", 2, *wrapped) as launcher:
            ranks = [int(launcher.stdout.readline().split()[1]) for _ in range(2)]
            try:
                with pytest.raises(
                    OfftraceError, match=f"offtrace attach {launcher.pid} --children"
                ):
                    attach(launcher.pid, folder / "empty.offtrace")
                flags = "--children", "--duration", "0.3", "-o", folder / "run.offtrace"
                said = offtrace("attach", launcher.pid, *flags).stderr
                assert all(f"attached to process {pid}" in said for pid in ranks)
            finally:
                launcher.terminate()
                launcher.wait()
        assert sorted(os.listdir(folder)) == ["run.0.offtrace", "run.1.offtrace", "x"]
        return folder

    return made_once(tmp_path_factory, "attached-job", attach_to_ranks) / "run.{rank}.offtrace"


def test_a_job_is_summed_up_by_rank(job, tmp_path):
    assert in_this_process("replay", job).endswith("2 traces: match on ranks 0-1\n")
    lines = in_this_process(
        "sanitize", "--json", "--launches", "0:1", "--no-oclgrind", job, expect=None
    )
    assert [json.loads(line)["rank"] for line in lines.splitlines()] == [0, 1]

    first, second = job_traces(job)
    shutil.copy(first.path, tmp_path)
    third, meta = tmp_path / "run.3.offtrace", {"rank": 3, "ranks": 4}
    with Trace(second.path) as trace, composing(third, trace, meta=meta) as copy:
        copy.extend(trace.steps())
        copy.add_fact({"fact": "gap", "text": "planted"})
    said = in_this_process("replay", tmp_path / job.name, expect=3)
    assert "incomplete on rank 3; match on rank 0; no trace was given of ranks 1-2" in said


def test_a_finding_of_every_rank_is_shown_once(job):
    said = in_this_process("check", job, expect=1)
    assert said.count("failed-call") == said.count("failed-call on ranks 0-1 at call") == 1
    assert said.endswith("2 traces: faulty on ranks 0-1\n")
    said = in_this_process("check", job, "/no/such/file", expect=2)
    assert "error for /no/such/file" in said


def test_under_a_launcher_each_rank_takes_its_own(job, tmp_path):
    env = {"SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "2"}
    said = in_this_process("replay", job, "--junit", tmp_path / "report.xml", env=env)
    assert (said.count("match"), "run.1.offtrace: match" in said) == (1, True)
    assert os.listdir(tmp_path) == ["report.1.xml"]
    for rank in range(5):
        (tmp_path / f"[{rank}].{rank}").touch()
    assert [each.path.name for each in job_traces(tmp_path / "[{rank}].{rank}", env=env)] == [
        "[1].1",
        "[3].3",
    ]
    with pytest.raises(OfftraceError, match=r"there is no trace .*run\.2\.offtrace"):
        job_traces(job, env={"PMI_RANK": "2", "PMI_SIZE": "3"})


def test_processes_that_cannot_be_attached_to_are_each_named(tmp_path):
    said = offtrace("attach", 4194301, 4194302, expect=2, cwd=tmp_path).stderr
    assert said.count("there is no process") == 2
