from pathlib import Path

import pytest

from support import opencl, openmp
from support.commands import record
from support.once import made_once

PROGRAMS = Path(__file__).parents[1] / "programs" / "hunt"


def _recorder(factory, stem, build, base_env):
    def trace_of(*arguments, flags=(), env=None, defines=()):
        name = "-".join([stem, *arguments, *flags, *map("=".join, (env or {}).items()), *defines])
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
