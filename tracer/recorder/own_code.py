"""Tells the user's own code from libraries, by where its files are."""

import functools
import re
from pathlib import Path

_INSTALLED = re.compile(
    r"""
    ^/(usr/(local/)?)?(lib|lib32|lib64|libexec|include|share)/
    | ^/(usr/local|opt)/(cuda|rocm|intel|nvidia|amdgpu|cray|rh)
    | ^/(nix|gnu)/store/ | /opt/spack/
    | /(site|dist)-packages/ | /lib(64)?/python3\.\d+t?(/|\.zip) | /(lib)?python3[^/]*$
    | /include/c\+\+/ | /lib/(gcc|clang)/
    """,
    re.VERBOSE,
)
# The APIs' header-only wrappers, wherever a project keeps its copy of them.
_WRAPPERS = re.compile(r"(^|/)(cl|cl2|opencl)\.hpp$|(^|/)(boost|sycl)/.*\.hpp$")
# Other names in angle brackets are code that a library has generated.
_TYPED_BY_USER = re.compile(r"<(string|stdin|i?python-input)")


@functools.cache
def _is_in_conda(folder: Path) -> bool:
    if folder.name in ("lib", "include") and (folder.parent / "conda-meta").is_dir():
        return True
    return folder != folder.parent and _is_in_conda(folder.parent)


@functools.cache
def is_library(path: str) -> bool:
    """Whether a source file or a binary belongs to something that was installed."""
    if path.startswith("<"):
        return not _TYPED_BY_USER.match(path)
    if _INSTALLED.search(path) or _WRAPPERS.search(path):
        return True
    try:
        return path.startswith("/") and _is_in_conda(Path(path).parent)
    except OSError:
        return False
