"""Cuts capsules without the command line, and names the programs made for that."""

from pathlib import Path

from offtrace.replay.engine.job import Options
from offtrace.replay.engine.picking import launches_in
from offtrace.replay.tools.extract.capsule import write_capsule
from offtrace.tracer import Trace

CROWD = "../capsule/crowd"
OMP_CROWD = Path(__file__).parents[1] / "programs" / "capsule" / "omp_crowd.c"


def cut(source, target, first=0, end="next", kernel=None, **options):
    """As `extract`, but without its check of the capsule."""
    with Trace(source) as trace:
        launches = launches_in(trace, first, first + 1 if end == "next" else end, kernel)
        return write_capsule(trace, launches, target, Options(**options))


def calls_of(path, *functions):
    with Trace(path) as trace:
        return list(trace.calls(functions=functions or None))
