"""`extract` says so when something outside OpenMP may have written a launch's inputs."""

import pytest

from offtrace.tracer import Trace
from support import openmp
from support.capsules import cut
from support.commands import offtrace

PROGRAM = "verdicts/halo"


@pytest.mark.parametrize("build_flags", [[], ["-DRAW"]])
def test_extract_names_the_cause(tmp_path, build_flags):
    trace = openmp.record_program(PROGRAM, tmp_path, *build_flags)
    said = offtrace("extract", trace, "--launch=2", "-o", tmp_path / "c", expect=3).stderr
    assert "GPU-aware MPI" in said
    assert "--keep-outputs" in said


def test_a_launch_before_the_first_exchange_is_right(omp_trace, tmp_path):
    assert cut(omp_trace(PROGRAM), tmp_path / "c", 0).warnings == []


def test_with_keep_outputs_the_inputs_are_the_programs(tmp_path):
    trace = openmp.record_program(PROGRAM, tmp_path, flags=["--keep-outputs"])
    assert cut(trace, tmp_path / "c", 2).warnings == []
    assert first_input(tmp_path / "c") == first_input(trace) + 2


def first_input(path):
    with Trace(path) as trace:
        return memoryview(bytes(next(trace.notes("input"))["data"])).cast("i")[0]
