import os
import signal

import pytest

pytest.register_assert_rewrite("support")

from support import opencl  # noqa: E402
from support.commands import record  # noqa: E402
from support.once import SHARED_VARIABLE, made_once, shared_folder  # noqa: E402
from support.workloads import FFMPEG  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def _usual_inheritance():
    """Commands start as from a terminal, even if the tests run in the background or under nohup."""
    os.environ.pop("PYTEST_ADDOPTS", None)
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)  # unlike an ignored one, exec resets it


@pytest.fixture(scope="session", autouse=True)
def _shared_folder(tmp_path_factory):
    os.environ[SHARED_VARIABLE] = str(shared_folder(tmp_path_factory))


@pytest.fixture(scope="session")
def mock_driver(tmp_path_factory):
    """The environment that selects the test driver."""
    return {"OCL_ICD_VENDORS": str(made_once(tmp_path_factory, "driver", opencl.build_driver))}


@pytest.fixture(scope="session")
def opencl_program(tmp_path_factory):
    """Gives the executable of a test program, by name."""
    return lambda name: made_once(
        tmp_path_factory, f"built-{name}", lambda folder: opencl.build(name, folder)
    )


@pytest.fixture(scope="session")
def opencl_trace(tmp_path_factory, mock_driver):
    """Gives the trace of a test program, by name. The program is gone."""

    def trace_of(name):
        env = mock_driver if name.startswith("extended/") or "unknown_ext" in name else {}
        options = {"env": env}
        if name.startswith("extensions/"):
            options = {"env": opencl.pocl_7(), "input": opencl.MORE_ROUNDS}
        return made_once(
            tmp_path_factory, name, lambda folder: opencl.record_program(name, folder, **options)
        )

    return trace_of


@pytest.fixture(scope="session")
def ffmpeg_trace(tmp_path_factory):
    return made_once(
        tmp_path_factory, "ffmpeg", lambda folder: record(folder / "ffmpeg.offtrace", *FFMPEG)
    )
