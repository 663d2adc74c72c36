"""Gives `sanitize` the operands of a launch with their guard zones."""

import contextlib
from collections.abc import Iterator, Sequence

from offtrace.replay.engine.guards import Guarded
from offtrace.replay.engine.launch import Launch

_WHY = "OpenMP's memory has no guard zones"


@contextlib.contextmanager
def guarded(launch: Launch) -> Iterator[Sequence[Guarded]]:
    yield [Guarded(each, None, None, (), _WHY) for each in launch.operands()]
