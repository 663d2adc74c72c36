from pathlib import Path

import pytest

from support import opencl, openmp
from support.commands import record
from support.once import made_once

PROGRAMS = Path(__file__).parents[1] / "programs" / "analysis"


@pytest.fixture(scope="session")
def faults(tmp_path_factory):
    def make(folder):
        program = opencl.compile_c(folder / "faults", PROGRAMS / "faults.c", "-lOpenCL")
        return record(folder / "faults.offtrace", program, flags=["--timing"])

    return made_once(tmp_path_factory, "faults", make)


@pytest.fixture(scope="session")
def omp_faults(tmp_path_factory):
    return made_once(
        tmp_path_factory,
        "omp-faults",
        lambda folder: openmp.record_program(PROGRAMS / "omp_faults.c", folder, flags=["--timing"]),
    )
