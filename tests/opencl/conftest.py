import pytest

from support import opencl
from support.once import made_once


@pytest.fixture
def on_pocl_7(monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", opencl.pocl_7()["OCL_ICD_VENDORS"])


@pytest.fixture(scope="session")
def recorded(opencl_program, opencl_trace, tmp_path_factory):
    """Gives the trace of three rounds of a program in `extensions`, on PoCL 7."""

    def trace_of(name, *flags, arguments=()):
        def make(folder):
            program = opencl_program(f"extensions/{name}")
            options = {"flags": flags, "env": opencl.pocl_7(), "input": opencl.MORE_ROUNDS}
            return opencl.record(folder / "run.offtrace", program, *arguments, **options)

        if not (flags or arguments):
            return opencl_trace(f"extensions/{name}")
        return made_once(tmp_path_factory, "-".join(("rounds", name, *flags, *arguments)), make)

    return trace_of
