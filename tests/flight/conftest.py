from pathlib import Path

import pytest

from support import opencl
from support.once import made_once

PROGRAMS = Path(__file__).parents[1] / "programs" / "flight"


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "run.offtrace"


@pytest.fixture(scope="session")
def long_runs(tmp_path_factory):
    def build(folder):
        return opencl.compile_c(folder / "long_runs", PROGRAMS / "long_runs.c", *opencl.LIBRARIES)

    return made_once(tmp_path_factory, "long_runs", build)
