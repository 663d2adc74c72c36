import pytest

from support.once import made_once
from support.scenes import small_filter


@pytest.fixture(scope="session")
def filter_trace(tmp_path_factory):
    return made_once(tmp_path_factory, "filter", lambda home: small_filter(home / "run.offtrace"))
