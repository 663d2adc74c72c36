"""LLVM 18's runtime, which cannot list its mappings. test_programs.py has 19 and 22."""

import pytest

from offtrace.replay import extract, replay
from offtrace.tracer import Trace
from support import openmp
from support.commands import record, run
from support.once import made_once


@pytest.fixture
def programs(tmp_path_factory, monkeypatch):
    """Clang 18 would be a large download, and this runtime takes Clang 19's code."""

    def make(folder):
        channel, libraries = ("--override-channels", "-c", "conda-forge"), folder / "llvm/lib"
        words = "create", "-qy", "--no-deps", "-p", libraries.parent, *channel, "llvm-openmp=18"
        assert not (done := run("micromamba", *words)).returncode, done.stderr
        (folder / "omp.h").symlink_to(next(libraries.parent.rglob("omp.h")))
        flags = *openmp.OFFLOAD, "-nogpulib", f"-I{folder}", f"-L{libraries}"
        for name in ("data_region", "device_alloc"):
            source, output = openmp.source_of(name), folder / name
            done = run("clang-19", *flags, f"-Wl,-rpath,{libraries}", source, "-o", output)
            assert not done.returncode, done.stderr
        return folder

    built = made_once(tmp_path_factory, "llvm-18", make)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(built / "llvm/lib"))
    return built


def test_a_window_may_begin_before_anything_is_mapped(programs, tmp_path):
    program = programs / "device_alloc"
    window = record(tmp_path / "w", program, flags=["--launches=0:"], env=openmp.ENVIRONMENT)
    assert replay(window).status == "match"


def test_a_window_and_its_capsule_match(programs, tmp_path):
    program = programs / "data_region"
    window = record(tmp_path / "w", program, flags=["--launches=1:"], env=openmp.ENVIRONMENT)
    with Trace(window) as trace:
        assert trace.facts("device")[0]["driver"].startswith("libomptarget.so.18")
        assert any(call.synthetic and call.note("input") for call in trace.calls())
    assert replay(window).status == "match"
    assert extract(window, tmp_path / "c", launch=0).check.status == "match"
