import pytest

from support import openmp


@pytest.fixture(scope="session")
def omp_trace(tmp_path_factory):
    """Gives the trace of a test program, by name. The program is gone."""
    return lambda name, llvm=openmp.CHOSEN: openmp.shared_trace(tmp_path_factory, name, llvm)
