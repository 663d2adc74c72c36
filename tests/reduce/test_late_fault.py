"""From a fault after 20,000 launches to a reproducer that fails until it is fixed, in each API."""

import random
import re
import shutil
from pathlib import Path

from offtrace.replay import reduce, replay
from offtrace.tracer import Trace
from offtrace.tracer.api.omp.notes import IMAGES
from support import opencl, openmp
from support.commands import offtrace_json, record
from support.reducing import FIXED, built_reproducer, verdict_of

PROGRAMS = Path(__file__).parents[1] / "programs" / "flight"
MOST_BYTES = 100_000


def caught_and_reduced(folder, *command, env=None):
    """Gives the reproducer's folder, once it has failed."""
    bug, small = folder / "bug.offtrace", folder / "small.offtrace"
    flags, step = ("--last", 1000, "--stop-on", "nan"), random.randrange(20_000, 21_000)
    record(bug, *command, step, flags=flags, env=env, expect=None)
    reduction = reduce(bug, small)
    assert f"(launch {step:,} of the run)" in reduction.fault.origin
    assert (reduction.launches, reduction.input_bytes, reduction.fault.element) == (1, 4, 37)
    assert small.stat().st_size == reduction.size < MOST_BYTES
    assert offtrace_json("info", small)["fault"]["kind"] == "nan"
    assert replay(small).first_nan.element == 37
    report = built_reproducer(small, folder / "report")
    assert re.match(r"FAIL: .* element 37 is NaN", verdict_of(report, env))
    return report


def test_opencl(tmp_path):
    program = opencl.compile_c(tmp_path / "solver", "-g", PROGRAMS / "late_fault.c", "-lOpenCL")
    report = caught_and_reduced(tmp_path, program)
    assert verdict_of(report, FIXED).startswith("PASS")
    rows = dict(re.findall(r"^    (\w[\w ]*): +(.*)", (report / "REPORT.md").read_text(), re.M))
    assert (rows["Kernel"], rows["Got"]) == ("advance", "nan")
    assert rows["Expected"] == "a finite number in element 37"
    assert "Portable Computing Language" in rows["Device"]
    assert "PoCL" in rows["Driver"]


def test_openmp(tmp_path):
    source, env = PROGRAMS / "late_fault_omp.c", openmp.ENVIRONMENT
    report = caught_and_reduced(tmp_path, openmp.build(source, tmp_path), env=env)
    fixed = openmp.build(source, tmp_path / "fixed", "-DFIXED")
    record(tmp_path / "fixed.offtrace", fixed, 1, env=env)
    with Trace(tmp_path / "fixed.offtrace") as trace:
        (image,) = next(trace.notes(IMAGES))["images"]
        next(report.glob("image*.bin")).write_bytes(bytes(image))
    assert verdict_of(report, env).startswith("PASS")


def test_cuda(tmp_path, cuda_folder):
    command = cuda_folder / "faults", cuda_folder / "image.so", "advance"
    report = caught_and_reduced(tmp_path, *command)
    shutil.copyfile(cuda_folder / "fixed.so", next(report.glob("module1.*")))
    assert verdict_of(report).startswith("PASS")
