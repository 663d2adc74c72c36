import pytest

from support import openmp
from support.once import made_once


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "run.offtrace"


@pytest.fixture
def openmp_rounds(tmp_path_factory, monkeypatch):
    """Gives the executable of an OpenMP program that works in rounds, and sets its environment."""
    for key, value in openmp.ENVIRONMENT.items():
        monkeypatch.setenv(key, value)
    return lambda name: made_once(
        tmp_path_factory, f"omp-rounds-{name}", lambda home: openmp.build(f"running/{name}", home)
    )
