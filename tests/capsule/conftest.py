import pytest

from support import opencl, openmp
from support.capsules import CROWD, OMP_CROWD, cut
from support.once import made_once


@pytest.fixture(scope="session")
def crowd(tmp_path_factory):
    """Gives the trace of an API's program, by the flags to record it with."""

    def trace_of(api, *flags):
        support, program = (opencl, CROWD) if api == "opencl" else (openmp, OMP_CROWD)
        return made_once(
            tmp_path_factory,
            f"crowd-{api}{''.join(flags)}",
            lambda folder: support.record_program(program, folder, flags=flags),
        )

    return trace_of


@pytest.fixture(scope="session")
def capsule(tmp_path_factory, crowd):
    """Gives the capsule of one of that trace's launches."""

    def capsule_of(api, launch):
        trace = crowd(api)

        def make(folder):
            cut(trace, folder / "capsule.offtrace", launch)
            return folder / "capsule.offtrace"

        return made_once(tmp_path_factory, f"capsule-{api}-{launch}", make)

    return capsule_of
