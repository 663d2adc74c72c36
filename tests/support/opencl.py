"""Builds the OpenCL test programs and the test driver."""

import fcntl
import os
import shutil
from pathlib import Path

from offtrace.replay import replay
from support.commands import record, run
from support.once import built_once

PROGRAMS = Path(__file__).parents[1] / "programs" / "opencl"
DRIVER_SOURCES = sorted((PROGRAMS.parent / "drivers").glob("*.c"))
LIBRARIES = ("-Wl,--as-needed", "-lOpenCL", "-lpthread", "-ldl", "-lm")
OCLGRIND = "/usr/lib/oclgrind/liboclgrind-rt-icd.so"
MORE_ROUNDS = ".."  # the input that makes three rounds in all
POCL_7 = Path(__file__).parents[2] / "build" / "pocl-7.1"


def pocl_7():
    """The environment that selects a driver with USM and command buffers. Installs it once."""
    POCL_7.parent.mkdir(exist_ok=True)
    with (POCL_7.parent / "pocl.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (POCL_7 / "lib/pocl/libpocl-devices-pthread.so").exists():
            packages = "--channel", "conda-forge", "pocl-cpu=7.1", "opencl-headers>=2025"
            done = run("micromamba", "create", "--quiet", "--yes", "--prefix", POCL_7, *packages)
            assert done.returncode == 0, done.stderr
    return {"OCL_ICD_VENDORS": str(POCL_7 / "lib/libpocl.so.2")}


def names_in(folder):
    """As `build` takes them: "saxpy", "verdicts/racy"."""
    sources = sorted((PROGRAMS / folder).glob("*.c"))
    return [str(source.relative_to(PROGRAMS).with_suffix("")) for source in sources]


def compile_c(output, *words):
    done = run("cc", "-O1", "-Wall", "-Wextra", "-Werror", f"-I{PROGRAMS}", *words, "-o", output)
    assert done.returncode == 0, done.stderr
    return output


def build(name, folder):
    source = PROGRAMS / f"{name}.c"
    return built_once(
        source, (), lambda at: compile_c(at / source.stem, source, *LIBRARIES), folder
    )


def build_driver(folder):
    """Name the result in OCL_ICD_VENDORS."""
    return compile_c(folder / "libmock.so", "-shared", "-fPIC", *DRIVER_SOURCES, "-ldl")


def record_program(name, folder, *arguments, **options):
    """Leaves only the trace: a replay must not need the program or its files."""
    home = folder / "program"
    home.mkdir()
    trace = folder / f"{Path(name).name}.offtrace"
    record(trace, build(name, home), *arguments, cwd=home, **options)
    shutil.rmtree(home)
    return trace


def assert_match(trace):
    report = replay(trace)
    assert (report.status, report.mismatches, report.skipped) == ("match", [], []), trace
    assert report.checks
    return report


def run_reproducer(folder, env=None):
    """Gives "PASS", or else all that it said."""
    env = {"PATH": os.defpath, "CFLAGS": "-Wall -Werror", **(env or {})}
    done = run("make", "-s", "-C", folder, "run", env=env)
    return "PASS" if done.returncode == 0 and "\nPASS" in done.stdout else done.stdout + done.stderr
