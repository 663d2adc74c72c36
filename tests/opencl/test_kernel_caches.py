"""A program that loads binaries is told its framework's switch, and `record` can set it."""

import sys

from offtrace.tracer import record
from offtrace.tracer.api.opencl.kernel_caches import warn_of_binary, without_kernel_caches
from support.commands import offtrace
from support.opencl import PROGRAMS


def test_opencv_with_a_warm_cache(tmp_path, monkeypatch):
    command = sys.executable, PROGRAMS.parent / "python" / "opencv_filters.py"
    monkeypatch.setenv("OPENCV_OPENCL_DEVICE", ":CPU:0")
    monkeypatch.setenv("OPENCV_OPENCL_CACHE_DIR", str(tmp_path))
    assert record(command, tmp_path / "cold.offtrace").warnings == []
    (warning,) = record(command, tmp_path / "warm.offtrace").warnings
    assert "--no-kernel-cache, which sets OPENCV_OPENCL_CACHE_ENABLE=0" in warning
    done = offtrace("record", "-o", tmp_path / "off.offtrace", "--no-kernel-cache", "--", *command)
    assert "warning" not in done.stderr


def test_the_innermost_framework_is_named():
    stack = "native\n/lib/libclFFT.so.2\npython\n/site-packages/pyopencl/cache.py\n"
    assert "unsets CLFFT_CACHE_PATH" in warn_of_binary({"stack": stack, "key": "k"})["text"]
    changed = without_kernel_caches({"CLFFT_CACHE_PATH": "/cache", "HOME": "/home"})
    assert ("CLFFT_CACHE_PATH" in changed, changed["HOME"]) == (False, "/home")
