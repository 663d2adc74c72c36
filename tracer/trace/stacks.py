"""The host's call stacks, as a trace stores them."""

import posixpath
import re
from array import array
from collections.abc import Iterable
from typing import Any, NamedTuple, TypedDict

from offtrace.tracer.api import notes

_BACKWARD_NAME = r"\w+Backward\d*|AccumulateGrad"
_AUTOGRAD_NODE = re.compile(rf"torch::autograd::(?:generated::)?({_BACKWARD_NAME})::apply\(")


class Frame(NamedTuple):
    """What is not known is None, as the line is in a program that was built without `-g`."""

    function: str | None
    path: str | None
    line: int | None
    module: str  # the name of its executable or library, or "python"
    is_own: bool  # the user's code, and not a library's

    @property
    def file(self) -> str | None:
        return self.path and posixpath.basename(self.path)

    def __str__(self) -> str:
        """Such as "solver.c:31 in main"."""
        place = f"{self.file}:{self.line}" if self.file and self.line else self.module
        return f"{place} in {self.function}" if self.function else place

    def to_plain(self) -> dict[str, Any]:
        """As an item of `stack` in JSON."""
        return {**(plain_site(self) or {}), "module": self.module, "path": self.path}


class Site(TypedDict):
    """`site` in JSON."""

    function: str | None
    file: str | None
    line: int | None


def plain_site(frame: Frame | None) -> Site | None:
    return frame and Site(function=frame.function, file=frame.file, line=frame.line)


def site_text(site: Site) -> str:
    """Such as "at solver.c:31 in main". It must have a line."""
    return f"at {site['file']}:{site['line']}" + f" in {site['function']}" * bool(site["function"])


class Stacks:
    """By their numbers. A number that the trace does not describe has no frames."""

    def __init__(self, facts: Iterable[notes.Stacks]) -> None:
        self._frames: dict[int, Frame] = {}
        self._stacks: dict[int, bytes] = {}
        self._sites: dict[int, Frame | None] = {}
        for fact in facts:
            self._frames.update((row[0], Frame(*row[1:])) for row in fact["frames"])
            self._stacks.update(fact["stacks"])

    def __len__(self) -> int:
        return len(self._stacks)

    def frames(self, number: int) -> list[Frame]:
        """Innermost first."""
        listed = array("I", self._stacks.get(number, b""))
        return [self._frames[each] for each in listed if each in self._frames]

    def site(self, number: int) -> Frame | None:
        """The innermost frame of the user's own code. One with a line goes before one without."""
        if number not in self._sites:
            own = [frame for frame in _without_stubs(self.frames(number)) if frame.is_own]
            named = [frame for frame in own if frame.function not in (None, "_start")]
            site = next(iter([each for each in own if each.line] or named), None)
            if site and (function := function_of_region(site.function)) != site.function:
                outer = (
                    function_of_region(each.function) for each in own if each.path == site.path
                )
                site = site._replace(function=function or next(filter(None, outer), None))
            self._sites[number] = site or _backward_operator(self.frames(number))
        return self._sites[number]

    def callers(self, number: int) -> list[Frame]:
        """The user's other functions that led to the site, innermost first."""
        site, frames = self.site(number), _without_stubs(self.frames(number))
        own = [frame for frame in frames if frame.is_own and frame.line][1:]
        return [
            frame
            for frame in own
            if function_of_region(frame.function) == frame.function != (site and site.function)
        ]


def _backward_operator(frames: list[Frame]) -> Frame | None:
    """PyTorch's backward pass has a thread of its own, with none of the user's code."""
    found = (_AUTOGRAD_NODE.match(frame.function or "") for frame in frames)
    node = next(filter(None, found), None)
    return node and Frame(node[1], None, None, "the backward pass", is_own=False)


def is_in_backward_pass(function: str | None) -> bool:
    return bool(re.fullmatch(_BACKWARD_NAME, function or ""))


def function_of_region(name: str | None) -> str | None:
    """Clang moves each OpenMP region into a function, whose name may hold that of the user's."""
    if kernel := re.match(r"__omp_offloading_[0-9a-f]+_[0-9a-f]+_(\w+)_l\d+", name or ""):
        return None if kernel[1].startswith("_") else kernel[1]  # a mangled name
    return name and (re.sub(r"\.omp_(outlined|task_entry).*", "", name) or None)


def _without_stubs(frames: list[Frame]) -> list[Frame]:
    """A CUDA compiler turns `<<<…>>>` into a call of generated code. nvcc's begins with a host
    function that has the kernel's name and line."""
    for position, frame in reversed(list(enumerate(frames))):
        if "__device_stub_" in (frame.function or ""):
            return frames[position + (2 if (frame.path or "").endswith(".stub.c") else 1) :]
    return frames
