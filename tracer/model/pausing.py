"""Long work is a generator that pauses after each block, so that a screen can stay responsive."""

from collections.abc import Generator
from typing import TypeVar

_Result = TypeVar("_Result")
Steps = Generator[None, None, _Result]


def finished(steps: Steps[_Result]) -> _Result:
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        result: _Result = stop.value
        return result
