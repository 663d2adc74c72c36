"""Start-up times."""

from collections.abc import Iterator

from bench.figures import Figure
from bench.processes import run
from bench.workbench import OFFTRACE, Bench


def startup(bench: Bench) -> Iterator[Figure]:
    program = bench.program("platforms")
    added = bench.record(program).seconds - run(program).seconds
    yield Figure("added by `record` to a short program", added, "s", at_most=0.3)
    yield Figure("`offtrace --help`", run(OFFTRACE, "--help").seconds, "s", at_most=0.2)
    yield Figure("`offtrace info`", run(OFFTRACE, "info", bench.trace).seconds, "s", at_most=0.2)


ROWS = {"startup": startup}
