from pathlib import Path

import pytest
import xxhash

from support import opencl, openmp
from support.commands import record
from support.once import made_once
from support.one_kernel import source_and_number

PROGRAMS = Path(__file__).parents[1] / "programs" / "hunt"


def _recorder(factory, stem, build, base_env):
    def trace_of(*arguments, flags=(), env=None, defines=()):
        name = f"{stem}-{xxhash.xxh64_hexdigest(repr((arguments, flags, env, defines)).encode())}"
        program = made_once(factory, f"built-{stem}{defines}", lambda home: build(home, defines))
        return made_once(
            factory,
            name,
            lambda home: record(
                home / f"{stem}.offtrace",
                program,
                *arguments,
                flags=flags,
                env=base_env | (env or {}),
                expect=None,
            ),
        )

    return trace_of


@pytest.fixture(scope="session")
def pipeline(tmp_path_factory):
    """Gives a trace of the OpenCL program, by its arguments."""

    def build(home, _defines):
        return opencl.compile_c(home / "pipeline", PROGRAMS / "pipeline.c", "-lOpenCL")

    return _recorder(tmp_path_factory, "pipeline", build, {})


@pytest.fixture(scope="session")
def stages(tmp_path_factory):
    """Gives a trace of the OpenMP program, by its argument."""

    def build(home, defines):
        return openmp.build(PROGRAMS / "stages.c", home, *defines)

    return _recorder(tmp_path_factory, "stages", build, openmp.ENVIRONMENT)


@pytest.fixture(scope="session")
def one_kernel(tmp_path_factory):
    """Gives a trace of an OpenCL kernel, by its name, the program's options and `out`'s type."""

    def build(home, _defines):
        return opencl.compile_c(home / "one_kernel", PROGRAMS / "one_kernel.c", "-lOpenCL")

    trace_of = _recorder(tmp_path_factory, "one_kernel", build, {})

    def kernel_trace(name, *arguments, out="float", **options):
        return trace_of(*source_and_number(name, out), *arguments, **options)

    return kernel_trace


@pytest.fixture(scope="session")
def omp_cases(tmp_path_factory):
    """Gives a trace of one of the small OpenMP programs, by its name."""

    def build(home, defines):
        return openmp.build(PROGRAMS / "omp_cases.c", home, *defines)

    return _recorder(tmp_path_factory, "omp_cases", build, openmp.ENVIRONMENT)
