"""`make test-gpu` itself, on PoCL and the host plugin."""

import re
import sys
from pathlib import Path

from support import openmp
from support.commands import run

TESTS = Path(__file__).parents[1]


def tally(*words, env=None):
    words = "--device-type", "CPU", "--jobs", "1", *words
    done = run(sys.executable, "-m", "gpu", *words, cwd=TESTS, env=env)
    rows = re.findall(r"^(\w+) +(\w+) +(\d+) +(\d+) +\d+$", done.stdout, re.MULTILINE)
    return done, {(api, step): (int(passed), int(failed)) for api, step, passed, failed in rows}


def test_programs_built_beforehand_pass_every_step(tmp_path):
    compiler = " ".join([f"clang-{openmp.NEWEST}", *openmp.OFFLOAD, "-fuse-ld=lld"])
    tally("--build", tmp_path, "--omp-cc", compiler, "openmp/saxpy")
    done, rows = tally("--programs", tmp_path, "openmp/saxpy", env=openmp.ENVIRONMENT)
    assert done.returncode == 0, done.stdout + done.stderr
    assert set(rows.values()) == {(1, 0)}
    assert {"replay", "window", "capsule", "repro"} <= {step for _, step in rows}


def test_a_step_that_fails_is_counted(tmp_path):
    program = tmp_path / "opencl" / "saxpy" / "saxpy"
    program.parent.mkdir(parents=True)
    program.write_text("#!/bin/sh\n")  # it records no call, so its replay is no match
    program.chmod(0o755)
    done, rows = tally("--programs", tmp_path, "--steps", "replay", "opencl/saxpy")
    assert (done.returncode, rows["opencl", "replay"]) == (1, (0, 1))


def test_an_interrupted_run_gives_its_tally_and_names_the_rest(tmp_path):
    for name, text in ("images", "true"), ("saxpy", "kill $PPID; sleep 1"), ("threads", "true"):
        program = tmp_path / "opencl" / name / name
        program.parent.mkdir(parents=True)
        program.write_text(f"#!/bin/sh\n{text}\n")
        program.chmod(0o755)
    names = "opencl/images", "opencl/saxpy", "opencl/threads"
    done, rows = tally("--programs", tmp_path, "--steps", "record", *names)
    assert (done.returncode, rows["opencl", "record"]) == (1, (1, 0))
    assert "did not finish: opencl/saxpy opencl/threads" in done.stderr


def test_nothing_passes_where_no_program_runs(tmp_path):
    done, _ = tally("--programs", tmp_path, "openmp/saxpy")
    assert done.returncode == 1
    assert "no program of an API could run" in done.stderr
