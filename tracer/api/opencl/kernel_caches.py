"""Frameworks that load kernels from a cache of binaries, which keeps the source out of a trace."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from offtrace.tracer.api.notes import WARNING


class KernelCache(NamedTuple):
    owner: str
    code: str  # a pattern for the path of its library, or of its Python files
    variable: str = ""
    off: str | None = None  # the variable's value that turns it off; None to unset it
    advice: str = ""  # where no variable does that


CACHES = (
    KernelCache("PyOpenCL", r"/pyopencl/", "PYOPENCL_NO_CACHE", "1"),
    KernelCache("OpenCV", r"/cv2/|/libopencv_", "OPENCV_OPENCL_CACHE_ENABLE", "0"),
    KernelCache("tinygrad", r"/tinygrad/", "CACHELEVEL", "0"),
    KernelCache("SYCL", r"/libsycl\.", "SYCL_CACHE_PERSISTENT", "0"),
    KernelCache("clFFT", r"/libclFFT\.", "CLFFT_CACHE_PATH"),
    KernelCache("OpenVINO", r"/libopenvino", advice="leave its cache_dir property empty"),
    KernelCache("hashcat", r"/(lib)?hashcat[^/]*$", advice="empty its kernels folder"),
    KernelCache("darktable", r"/libdarktable\.", advice="give it an empty --cachedir"),
)

_PROBLEM = (
    "a program was loaded from a binary whose source is not in the trace, so it replays only on "
    "the same device and driver"
)


def without_kernel_caches(environment: Mapping[str, str]) -> dict[str, str]:
    switches = {cache.variable: cache.off for cache in CACHES if cache.variable}
    return {name: value for name, value in {**environment, **switches}.items() if value is not None}


def warn_of_binary(question: dict[str, Any]) -> dict[str, Any]:
    """The agent's service. `stack` has the paths of the callers, innermost first."""
    lines = question["stack"].splitlines()
    cache = next((each for line in lines for each in CACHES if re.search(each.code, line)), None)
    if not cache:
        remedy = "to replay elsewhere, record again with the program's kernel cache off"
    elif cache.variable:
        switch = f"sets {cache.variable}={cache.off}" if cache.off else f"unsets {cache.variable}"
        remedy = f"to turn {cache.owner}'s cache off, record with --no-kernel-cache, which {switch}"
    else:
        remedy = f"to turn {cache.owner}'s cache off, {cache.advice}, and record again"
    return WARNING.new({"text": f"{_PROBLEM}; {remedy}", "unless": question["key"]})
