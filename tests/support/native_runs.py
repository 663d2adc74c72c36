"""A replay in which the test decides how short a run C may issue. Workers import this."""

import json
from collections import Counter
from functools import partial

from offtrace.replay.backends import replaying
from offtrace.replay.engine import verdict
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.native import blocks, runs


def replay_with_runs_of(shortest, trace, tally):
    """Gives the report, and the steps left for Python, by function. `tally` is a scratch file."""
    opener = partial(_open_replayers, shortest, tally)
    return verdict.replay_trace(opener, trace, Options()), Counter(json.loads(tally.read_text()))


def _open_replayers(shortest, tally, run):
    blocks.SHORTEST_RUN = runs.SHORTEST_RUN = blocks.FEWEST_CALLS = shortest
    replayers = replaying._open_replayers(run)
    if not run.is_confirmation:
        run.native_runs.steps = partial(_counted, run.native_runs.steps, tally)
    return replayers


def _counted(steps, tally, *arguments):
    counts = Counter()
    for step, call in steps(*arguments):
        counts[getattr(call, "function", "annotation")] += 1
        yield step, call
    tally.write_text(json.dumps(counts))
