"""Cuts capsules without the command line, and names the programs made for that."""

from pathlib import Path

from offtrace.replay.engine.job import Options
from offtrace.replay.engine.picking import launches_in
from offtrace.replay.tools.extract.extraction import extract
from offtrace.tracer import Trace

CROWD = "../capsule/crowd"
OMP_CROWD = Path(__file__).parents[1] / "programs" / "capsule" / "omp_crowd.c"


def cut(source, target, first=0, end="next", kernel=None, **options):
    """Gives what `extract` says of the capsule."""
    with Trace(source) as trace:
        launches = launches_in(trace, first, first + 1 if end == "next" else end, kernel)
        return extract(trace, launches, target, Options(**options))


def calls_of(path, *functions):
    with Trace(path) as trace:
        return list(trace.calls(functions=functions or None))
