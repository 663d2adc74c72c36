"""Shares costly files between tests, and between the processes that run them."""

import fcntl
import os
import shutil


def made_once(tmp_path_factory, name, make):
    """Calls `make(folder)` once a run, and gives the path that it returned. Do not change it."""
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared"
    shared.mkdir(exist_ok=True)
    name = name.replace("/", "-")
    folder, result = shared / name, shared / f"{name}.result"
    with (shared / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not result.is_symlink():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            result.symlink_to(make(folder))
    return result.readlink()
