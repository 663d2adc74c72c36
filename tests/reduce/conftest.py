from pathlib import Path

import pytest

from support import cuda, opencl
from support.commands import record
from support.once import made_once

PROGRAMS = Path(__file__).parents[1] / "programs" / "reduce"


@pytest.fixture(scope="session")
def faulty(tmp_path_factory):
    """Gives the trace of faults.c, by the fault's name."""

    def build(folder):
        return opencl.compile_c(folder / "faults", "-g", PROGRAMS / "faults.c", "-lOpenCL")

    def trace_of(name, *flags):
        program = made_once(tmp_path_factory, "reduce-faults", build)
        return made_once(
            tmp_path_factory,
            f"reduce-{name}{''.join(flags)}",
            lambda home: record(home / "bug.offtrace", program, name, flags=flags, expect=None),
        )

    return trace_of


@pytest.fixture
def cuda_folder(tmp_path_factory, monkeypatch):
    """It has `faults`, and its kernels in `image.so` and `fixed.so`."""
    driver = made_once(tmp_path_factory, "cuda", cuda.build)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver))
    monkeypatch.setenv("TEST_DRIVER_FAST", "1")

    def build(folder):
        kernels = "-shared", "-fPIC", f"-I{cuda.DRIVER}", PROGRAMS / "cuda_kernels.c"
        opencl.compile_c(folder / "image.so", *kernels)
        opencl.compile_c(folder / "fixed.so", *kernels, "-DFIXED")
        host = "-isystem", cuda.INCLUDE, PROGRAMS / "cuda_faults.c", driver / "libcuda.so.1"
        return opencl.compile_c(folder / "faults", *host).parent

    return made_once(tmp_path_factory, "reduce-cuda", build)
