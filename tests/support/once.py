"""Shares costly files between tests, and between the processes that run them."""

import fcntl
import hashlib
import os
import shutil
from pathlib import Path

SHARED_VARIABLE = "OFFTRACE_TESTS_SHARED"


def shared_folder(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared"


def _once(shared, name, make):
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


def made_once(tmp_path_factory, name, make):
    """Calls `make(folder)` once a run, and gives the path that it returned. Do not change it."""
    return _once(shared_folder(tmp_path_factory), name, make)


def built_once(source, settings, build, folder):
    """Copies into `folder` what `build` makes of a source, which is built once a run."""
    key = hashlib.sha256(repr((source, source.read_bytes(), settings)).encode()).hexdigest()
    built = _once(Path(os.environ[SHARED_VARIABLE]), f"{source.stem}-{key[:16]}", build)
    shutil.copytree(built.parent, folder, dirs_exist_ok=True)
    return folder / built.name
