"""What a launch costs does not depend on how much else is alive. Work is counted, not timed."""

from pathlib import Path

import pytest

from offtrace.replay import replay
from offtrace.tracer import Trace
from support import opencl, openmp
from support.commands import OFFTRACE, in_this_process, offtrace, record

PROGRAMS = Path(__file__).parents[1] / "programs" / "capsule"
QUEUES = 40


@pytest.fixture(scope="module")
def many_queues(tmp_path_factory):
    """Its trace, and what it printed."""
    folder = tmp_path_factory.mktemp("queues")
    program, trace = opencl.build("../capsule/many_queues", folder), folder / "t.offtrace"
    return trace, offtrace("record", "-o", trace, "--keep-outputs", "--", program).stdout


def test_keeping_outputs_waits_for_a_queue_that_is_used_again(many_queues):
    assert many_queues[1] == "ended\n"


def test_a_replay_waits_only_for_queues_that_were_used(many_queues, tmp_path):
    path = record(tmp_path / "t", OFFTRACE, "replay", "--sync", many_queues[0])
    with Trace(path) as trace:
        waited = [call.args["command_queue"] for call in trace.calls(functions=["clFinish"])]
    assert len(set(waited)) > QUEUES
    assert len(waited) < 10 * QUEUES


def test_a_reproducer_waits_only_for_queues_that_were_used(many_queues, tmp_path):
    in_this_process("repro", many_queues[0], "-o", tmp_path / "r")
    code = "".join(path.read_text() for path in (tmp_path / "r").glob("*.c"))
    assert QUEUES <= code.count("clFinish(") < 2 * QUEUES


@pytest.mark.parametrize("bystanders", [0, 100])
def test_openmp_keeps_the_same_blocks_among_few_or_many(tmp_path, bystanders):
    program = openmp.build(PROGRAMS / "omp_bystanders.c", tmp_path)
    flags = ["--keep-outputs"]
    path = record(tmp_path / "t", program, bystanders, flags=flags, env=openmp.ENVIRONMENT)
    with Trace(path) as trace:
        launches = (call for call in trace.calls() if call.launch is not None)
        kept = [sorted(len(note["data"]) // 4 for note in c.notes("kept")) for c in launches]
    holder, global_ = 4, 5
    reached = (each for n in (10, 20) for each in ([n], [holder, n + 2, n + 3], [n + 1]))
    assert kept == [sorted([global_, *each] * 2) for each in reached]
    assert replay(path).status == "match"
