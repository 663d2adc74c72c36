import itertools
import operator
import random
import shutil
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offtrace.replay import diff
from offtrace.replay.backends.replaying import replay_trace
from offtrace.replay.backends.shared.capsule_calls import STAGING, memory_note
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.provenance import Launches
from offtrace.replay.engine.settings import Tolerance
from offtrace.replay.tools.diff.alignment import aligned
from offtrace.replay.tools.diff.buffer_diff import BufferDiff
from offtrace.replay.tools.diff.capture_probes import CaptureProbe, LaunchCapture
from offtrace.replay.tools.diff.outcome import CallRef
from offtrace.replay.tools.diff.outline import Outline, Result, outline_of
from offtrace.tracer import Trace
from offtrace.tracer.trace.composer import composing, made_up
from support import openmp
from support.commands import offtrace, offtrace_json
from support.opencl import OCLGRIND
from support.traces import TABLE, finish

# A driver's fault: no call shows it.
FAULTY = {"POCL_EXTRA_BUILD_FLAGS": "-DWRONG"}
KEEP = ("--keep-outputs",)


def first_difference(*words, **options):
    return offtrace_json("diff", *words, expect=1, **options)["first_difference"]


def causes(first):
    return {name for name, how in first["differed"].items() if how}


def suspects(first):
    return [each["launch"] for each in first["suspects"]]


@pytest.fixture
def no_device(tmp_path):
    (tmp_path / "no drivers").mkdir()
    return {"OCL_ICD_VENDORS": tmp_path / "no drivers"}


@pytest.mark.parametrize(
    ("arguments", "launch", "element", "values", "cause", "detail"),
    [
        (("-DWRONG",), 6, 37, ["153.0", "154.0"], "build_options", '"-DWRONG" in B'),
        (("", "source"), 10, 0, ["12.0", "14.0"], "source", "line 7"),
        (("", "argument"), 8, 0, ["10.0", "20.0"], "arguments", "by is 2.0 in A, 4.0 in B"),
        (("", "input"), 0, 5, ["12.0", "200.0"], "inputs", "A 6.0, B 100.0"),
    ],
)
def test_names_the_launch_and_the_cause(
    pipeline, arguments, launch, element, values, cause, detail
):
    first = first_difference(pipeline(), pipeline(*arguments))
    assert (first["launch"], first["element"], first["values"]) == (launch, element, values)
    assert "argument 1 (out)" in first["argument"]
    assert causes(first) == {cause}
    assert detail in first["differed"][cause]


def test_openmp_argument(stages):
    first = first_difference(stages(), stages("wrong"))
    assert (first["launch"], first["element"], first["values"]) == (5, 37, ["153.0", "154.0"])
    assert causes(first) == {"arguments"}
    assert first["differed"]["arguments"] == "wrong is 0 in A, 1 in B"


def test_openmp_code(stages):
    first = first_difference(stages(), stages(defines=("-DWRONG",)))
    assert (first["launch"], "source" in causes(first)) == (5, True)


def test_equal_runs(pipeline, stages):
    for trace_of, launches in ((pipeline, 12), (stages, 9)):
        report = offtrace_json("diff", trace_of(), trace_of("-DUNUSED", flags=KEEP))
        assert (report["first_difference"], report["launches"]) == (None, launches)


def test_addresses_in_data_are_no_difference(tmp_path):
    source = tmp_path / "pointers.c"
    source.write_text("""
        int main(void) {
          int values[4] = {1, 2, 3, 4};
          struct { int *values, *spare; } holder = {values, values};
        #pragma omp target map(holder, holder.values[0:4])
          holder.values[1] = 7;
        }""")
    traces = []
    for name in "ab":
        (tmp_path / name).mkdir()
        traces.append(openmp.record_program(source, tmp_path / name))
    assert offtrace_json("diff", *traces)["checks"] == 2


def test_integers_that_look_like_an_address_are_compared():
    buffer_diff = BufferDiff(Tolerance(), address_heads=({32767}, {32767}))

    def gap(a, b):
        return buffer_diff.compare("x", *(np.array(x, "i4").view("u1") for x in (a, b)), "int32")

    assert gap([1, 2, 3, 32767], [1, 2, 4, 32767]).element == 2
    assert gap([0, 0, 16, 32767], [0, 0, 32, 32767]) is None


def test_the_made_up_addresses_of_capsules_hide_nothing(tmp_path):
    with composing(tmp_path / "capsule", TABLE) as new:
        new.add_call(finish(return_notes=[memory_note("output", STAGING, bytes(8))]))
    with Trace(tmp_path / "capsule") as trace:
        assert outline_of(trace).address_heads == set()


def test_a_gap_counts_without_a_replay(pipeline, no_device, tmp_path):
    whole, holed = pipeline("-DUNUSED", flags=KEEP), tmp_path / "holed"
    with Trace(whole) as trace, composing(holed, trace) as new:
        new.extend(trace.steps())
        new.add_fact({"fact": "gap", "text": "a call was not seen"})
    assert "B does not hold all" in offtrace("diff", whole, holed, env=no_device, expect=3).stdout


def test_lists_calls_of_one_run(pipeline):
    report = offtrace_json("diff", pipeline(), pipeline("", "extra"), expect=1)
    assert (report["first_difference"], report["only_in_a"]) == (None, [])
    lone = [(call["function"], call["launch"]) for call in report["only_in_b"]]
    assert lone == [("clFlush", None), ("clEnqueueNDRangeKernel", 12)]


def test_blames_no_launch_for_a_copy(pipeline):
    first = first_difference(pipeline(), pipeline("", "offset"))
    assert (first["launch"], first["suspects"], first["values"]) == (None, [], ["12.0", "20.0"])


def test_tolerance(pipeline):
    offtrace("diff", pipeline(), pipeline("-DNUDGE"), "--rtol", 1e-6)
    assert first_difference(pipeline(), pipeline("-DNUDGE"), "--rtol", 1e-8)["launch"] == 6


def test_narrows_to_the_launches_that_fed_the_read_back(pipeline, stages):
    first = first_difference(pipeline(env=FAULTY), "--device", "portable")
    assert (first["launch"], first["element"], suspects(first)) == (None, 37, [0, 2, 4, 6, 8, 10])
    assert "offtrace record --keep-outputs" in first["advice"][0]
    assert suspects(first_difference(pipeline(), pipeline(env=FAULTY))) == [0, 2, 4, 6, 8, 10]
    first = first_difference(stages(env={"FAULT": "1"}), "--device", 0)
    assert suspects(first) == [0, 2, 3, 5, 6, 8]


def test_kept_outputs_name_the_launch(pipeline, stages, no_device):
    faulty = pipeline(env=FAULTY, flags=KEEP)
    first = first_difference(faulty, "--device", "portable")
    assert (first["launch"], first["values"], suspects(first)) == (6, ["154.0", "153.0"], [6])
    assert first_difference(pipeline(), faulty)["launch"] == 6
    good = pipeline("-DUNUSED", flags=KEEP)
    assert first_difference(good, faulty, env=no_device)["launch"] == 6
    assert first_difference(stages(env={"FAULT": "1"}, flags=KEEP))["launch"] == 5


def test_two_devices(pipeline, tmp_path):
    shutil.copy("/etc/OpenCL/vendors/pocl.icd", tmp_path)
    (tmp_path / "oclgrind.icd").write_text(OCLGRIND)
    words = pipeline(), "--device", "oclgrind", "--device-b", "portable"
    assert offtrace_json("diff", *words, env={"OCL_ICD_VENDORS": tmp_path})["launches"] == 12
    first = first_difference(*words, env={"OCL_ICD_VENDORS": tmp_path, **FAULTY})
    assert (first["launch"], first["kernel"], causes(first)) == (6, "blend", {"device"})


def test_a_crash_on_one_side_is_the_difference(pipeline):
    first = first_difference(pipeline(), pipeline("-DCRASH"))
    assert (first["launch"], "in B, the replay crashed" in first["message"]) == (6, True)


def test_says_what_it_could_not_compare(pipeline, opencl_trace, no_device):
    gated = opencl_trace("user_event")
    assert "held back by a user event" in offtrace("diff", gated, gated, expect=3).stdout
    said = offtrace("diff", pipeline(), pipeline(), env=no_device, expect=3).stdout
    assert "could not be replayed" in said


def test_an_unknown_device(pipeline):
    assert (
        "no device 'abacus'"
        in offtrace("diff", pipeline(), "--device-b", "abacus", expect=2).stderr
    )


def outline(*threads):
    calls = iter(range(1 << 20))
    return Outline({
        (1, tid): [CallRef(next(calls), "launch", 0, kernel) for kernel in thread]
        for tid, thread in enumerate(threads)
    })  # fmt: skip


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text("abc", max_size=200), st.integers(0, 200), st.integers(1, 100))
def test_an_inserted_stretch_leaves_the_rest_paired(kernels, place, length):
    longer = kernels[:place] + "x" * length + kernels[place:]
    pairs = aligned(outline(kernels), outline(longer))
    expected = [i + length * (i >= place) for i in range(len(kernels))]
    assert [other.call for other in pairs.values()] == expected


def test_threads_pair_by_their_work():
    pairs = aligned(outline("aab", "ac"), outline("ac", "aab"))
    assert {one.call: other.call for one, other in pairs.items()} == {0: 2, 1: 3, 2: 4, 3: 0, 4: 1}


def pool(workers, wrong=None):
    """Each letter is a task: a launch, and a read-back that depends on nothing in the trace."""
    found, ids = Outline(), itertools.count()
    for process, tasks in enumerate(workers):
        for task in tasks:
            launch, read = next(ids), next(ids)
            calls = CallRef(launch, "launch", 0, "k"), CallRef(read, "read", None, None)
            found.threads.setdefault((process, 0), []).extend(calls)
            found.results[read] = [Result((read, 0, 1), b"?" if task == wrong else task.encode())]
    return found


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.permutations("abcdef"), st.integers(0, 6), st.sampled_from("abcdefz"))
def test_tasks_pair_whichever_worker_took_them(order, split, wrong):
    pairs = aligned(pool(["abc", "def"]), pool([order[:split], order[split:]], wrong))
    tasks = {"abcdef"[one.call // 2]: order[other.call // 2] for one, other in pairs.items()}
    assert (len(pairs), tasks) == (12, {task: task for task in "abcdef"})


def test_a_pool_is_the_same_however_it_shares_out_its_tasks(one_kernel):
    even = one_kernel("wrong in task 1", "pool=01,2")
    same = diff(even, one_kernel("wrong in task 1", "pool=2,10"))
    assert (same.status, same.launches, same.checks) == ("same", 3, 3)
    assert (
        diff(even, one_kernel("wrong in task 1", "pool=1,20", "-DWRONG")).first_difference.launch
        == 1
    )


@pytest.mark.parametrize("name", ["wrong byte", "bytes"], ids=["wrong", "left out"])
def test_a_result_that_equals_the_poison_is_compared(one_kernel, name):
    good, bad = (one_kernel(name, out="uchar", env=env) for env in (None, FAULTY))
    first = diff(good, bad).first_difference
    assert (first.launch, first.element, first.values[0]) == (0, 203, "203")


def test_a_write_to_a_read_only_buffer_is_an_output(one_kernel):
    good = one_kernel("step", "ping_pong")
    first = diff(good, one_kernel("step", "ping_pong", "-DWRONG")).first_difference
    assert (first.launch, first.element, first.argument) == (1, 5, "buffer#1 [argument 1 (out)]")


def test_a_write_through_const_makes_a_launch_a_suspect(one_kernel):
    first = diff(
        one_kernel("step through const", "loop", env=FAULTY), device="portable"
    ).first_difference
    assert [each.launch for each in first.suspects] == [0, 1, 2, 3]


def test_a_launch_starts_from_what_the_last_one_or_the_host_left(one_kernel):
    heard = []
    with Trace(one_kernel("step through const", "loop", "refill")) as trace:
        replay_trace(trace, Options(probes=(CaptureProbe(),)), on_message=heard.append)
    given = [each.operands[0] for each in heard if isinstance(each, LaunchCapture)]
    firsts = [(each.before.view("f4")[0], each.after.view("f4")[0]) for each in given]
    assert firsts == [(1, 2), (2, 3), (50, 51), (51, 52)]


def test_sets_of_launches_agree_with_bitsets():
    dice, pairs = random.Random(0), [(Launches(), 0)] * 6
    for number in range(3000):
        (one, its_bits), (other, other_bits) = dice.sample(pairs, 2)
        made, bits = Launches((number,)) | one | other, 1 << number | its_bits | other_bits
        assert made.bits() == bits
        assert made.same_as(Launches((), bits))
        assert not made.same_as(one)
        pairs[dice.randrange(6)] = (made, bits) if number % 7 else (Launches(), 0)


def test_buffers_share_the_launches_that_fed_them_all():
    chain = [*itertools.accumulate((Launches((n,)) for n in range(20_000)), operator.or_)]
    bitsets = {id(each.older): each.older for each in chain}
    assert sum(map(sys.getsizeof, bitsets.values())) < 1e6  # one for each would take 27 MB


def test_only_inputs_that_were_seen_are_called_the_same(one_kernel, pipeline):
    first = diff(one_kernel("axpy", "garbage"), device="portable").first_difference
    assert (first.launch, first.values[0], "inputs" in first.differed) == (0, "nan", False)
    first = diff(one_kernel("axpy", "garbage", flags=KEEP), device="portable").first_difference
    assert ("inputs" in first.differed, "nobody had written" in first.advice[0]) == (False, True)
    assert diff(pipeline(env=FAULTY, flags=KEEP)).first_difference.differed["inputs"] is None


def test_runs_with_nothing_to_compare_are_not_the_same(tmp_path):
    with composing(tmp_path / "empty", TABLE) as new:
        new.add_call(
            made_up("clGetPlatformIDs", {"num_entries": 0, "platforms": None, "num_platforms": 1})
        )
    for other in (tmp_path / "empty", None):
        assert diff(tmp_path / "empty", other).status == "incomplete"


def test_rounding_in_atomic_sums_is_no_difference(one_kernel):
    body = "global int *sum = (global int *)out + i; *sum = 0; "
    body += "float term = in[i] * (1 + WRONG * (isnan(alpha) ? 1 : 2e-7f));"
    body += "atomic_cmpxchg(sum, 0, as_int(as_float(*sum) + term));"
    for arguments, status in (((), "incomplete"), (("nan",), "different")):
        found = diff(*(one_kernel(body, *arguments, env=env) for env in (None, FAULTY)))
        assert found.status == status
        assert found.first_difference or found.skipped[0].kind == "rounding"
