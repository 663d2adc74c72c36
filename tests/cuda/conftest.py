import pytest

from support import cuda
from support.commands import record
from support.once import made_once


@pytest.fixture
def built(tmp_path_factory, monkeypatch):
    """The folder of the test driver, which commands then find."""
    folder = made_once(tmp_path_factory, "cuda", cuda.build)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    return folder


@pytest.fixture
def scene(tmp_path_factory, built):
    """Gives the trace of a scene, by its name and the flags to record it with."""

    def trace_of(name, *flags):
        command = built / "scenes", built / "image.so", name
        return made_once(
            tmp_path_factory,
            f"cuda-{name}{''.join(flags)}",
            lambda home: record(home / f"{name}.offtrace", *command, flags=flags),
        )

    return trace_of
