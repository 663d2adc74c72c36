"""Answers the questions of agent/cuda that need a demangler or a reader of images."""

import contextlib
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from offtrace.tracer.api.cuda.images import DamagedImageError, variables_in
from offtrace.tracer.recorder.cuda_code import CodeFinder, Wanted
from offtrace.tracer.trace.symbols import bare_name, demangled

Question = dict[str, Any]

_finder = lru_cache(maxsize=8)(CodeFinder)


def _is_selected(question: Question) -> bytes:
    name, glob = demangled(question["kernel"]), question["glob"]
    return b"1" * (glob == name or any(fnmatchcase(each, glob) for each in (name, bare_name(name))))


def _variables(question: Question) -> bytes:
    with contextlib.suppress(DamagedImageError):
        names = variables_in(question["data"], int(question["architecture"]))
        return "".join(f"{name}\0" for name in names).encode()
    return b""


def _image(question: Question) -> bytes:
    wanted = Wanted(question["name"], int(question["kernels"]), int(question["registers"]))
    return _finder(question["pid"], int(question["architecture"])).find(wanted)


SERVICES: dict[str, Callable[[Question], bytes]] = {
    "cuda selected": _is_selected,
    "cuda variables": _variables,
    "cuda image": _image,
}
