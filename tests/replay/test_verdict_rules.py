"""The rules that keep a match earned and a correct program unblamed, for both APIs."""

import numpy as np
import pytest

from offtrace.replay import replay, repro
from offtrace.replay.backends.opencl.unordered import is_unordered
from offtrace.replay.engine.judging import Judge
from offtrace.replay.engine.runner import default_watchdog
from offtrace.replay.engine.settings import Tolerance
from offtrace.replay.engine.supervision import MayBeSlow
from offtrace.tracer import Trace
from support import opencl, openmp
from support.commands import offtrace, offtrace_json, record
from support.editing import edited, flipping_output, replacing_source
from support.once import made_once

RULES = "verdicts/rules"
APIS = pytest.mark.parametrize("api", ["opencl", "omp"])
OTHER_SET_UP = {"opencl": ("POCL_EXTRA_BUILD_FLAGS", "-DOTHER"), "omp": ("OMP_NUM_THREADS", "3")}


@pytest.fixture(scope="session")
def case(tmp_path_factory):
    """Gives the trace of one case of an API's program."""

    def trace_of(api, name):
        def make(folder):
            expect = {"opencl": 137, "omp": 134}[api] if name == "killed" else 0
            if api == "opencl":
                return opencl.record_program(RULES, folder, name, expect=expect)
            return openmp.record_program(RULES, folder, env={"CASE": name}, expect=expect)

        return made_once(tmp_path_factory, f"rules-{api}-{name}", make)

    return trace_of


def outcome(report):
    return report.status, *sorted({each.kind for each in (*report.mismatches, *report.skipped)})


@APIS
def test_kernels_whose_results_never_come_back_are_no_match(case, api):
    assert outcome(replay(case(api, "unread"))) == ("incomplete", "nothing-compared")


@pytest.mark.parametrize(
    ("api", "when"), [("opencl", "while launch 1 (third)"), ("omp", "inside __tgt_target_kernel")]
)
def test_a_death_that_the_replay_survives_is_no_match(case, api, when):
    report = replay(case(api, "killed"))
    assert outcome(report) == ("incomplete", "died")
    assert when in report.skipped[0].reason


def test_a_death_behind_a_launcher_is_no_match(opencl_program, tmp_path):
    script = f"{opencl_program(RULES)} killed || exit 1"
    trace = record(tmp_path / "t", "sh", "-c", script, expect=1)
    assert outcome(replay(trace)) == ("incomplete", "died")


@APIS
def test_calls_that_are_known_to_be_missing_are_no_match(case, api, tmp_path):
    gap = {"fact": "gap", "text": "process 7 could not be followed"}
    holed = edited(case(api, "two"), tmp_path / "t", lambda call: None, more_facts=[gap])
    assert outcome(replay(case(api, "two"))) == ("match",)
    assert outcome(replay(holed)) == ("incomplete", "gap")


@pytest.mark.parametrize(
    ("body", "status"),
    [("out[i] = -1", "mismatch"), ("", "mismatch"), ("out[i] = in[i + 1] + in[i - 1]", "match")],
)
def test_an_edited_kernel_is_compared_though_nobody_read_it(case, tmp_path, body, status):
    (source := tmp_path / "edit.cl").write_text(
        "kernel void interior(global const float *in, global float *out) {\n"
        f"    size_t i = get_global_id(0); if (i >= 32 && i < 992) {body};\n}}"
    )
    assert replay(case("opencl", "two"), source=source).status == status


@pytest.mark.parametrize(("count", "status"), [(255, "mismatch"), (256, "match")])
def test_an_edited_region_is_compared_though_nobody_read_it(case, count, status):
    report = replay(case("omp", "two"), kernel="triple_on_device:*", args={"count": count})
    assert report.status == status


def test_an_edit_that_fixes_a_crash_is_judged_by_the_recording(case, tmp_path):
    wild = replacing_source("out[get_global_id(0)] = in", "out[1ul << 44] = in")
    (source := tmp_path / "fixed.cl").write_text(
        "kernel void third(global const float *in, global float *out) {\n"
        "    out[get_global_id(0)] = in[get_global_id(0)] / 3;\n}"
        "kernel void interior(global const float *in, global float *out) {}"
    )
    report = replay(
        edited(case("opencl", "two"), tmp_path / "t", wild), source=source, kernel="third"
    )
    assert outcome(report) == ("match",)
    assert "unchanged, it crashed" in report.notes[0]


@pytest.mark.parametrize(("api", "checked", "left"), [("opencl", 3840, 384), ("omp", 512, 512)])
def test_a_partly_written_buffer_matches_only_on_the_recorded_set_up(
    case, api, checked, left, monkeypatch, tmp_path
):
    trace = case(api, "interior")
    report = replay(trace)
    assert outcome(report) == ("match",)
    assert (report.checks, report.bytes_checked, report.bytes_not_compared) == (1, checked, left)
    name, value = OTHER_SET_UP[api]
    monkeypatch.setenv(name, value)
    report = replay(trace)
    assert outcome(report) == ("incomplete", "unwritten")
    assert report.skipped[0].reason.endswith(f"{name} is not as recorded")


def test_a_partly_written_buffer_is_no_match_with_other_launch_settings(case):
    assert outcome(replay(case("opencl", "interior"), local_size=[8])) == (
        "incomplete",
        "unwritten",
    )


def test_a_kernel_that_writes_nothing_is_no_match(case, tmp_path):
    idle = edited(case("opencl", "interior"), tmp_path / "t", replacing_source("i >= 32", "false"))
    for trace in (idle, case("omp", "blank")):
        assert outcome(replay(trace)) == ("incomplete", "unwritten")


def scaling_outputs(dtype, factor, sizes):
    def edit(call):
        for note in call.notes("output"):
            if len(note["data"]) in sizes:
                values = np.frombuffer(bytes(note["data"]), dtype)
                note["data"] = (values * factor).astype(dtype).tobytes()

    return edit


@pytest.mark.parametrize(
    ("api", "dtype", "rounding"), [("opencl", "float32", 2e-4), ("omp", "float64", 1e-12)]
)
def test_rounding_in_a_sum_is_incomplete_and_more_is_a_mismatch(
    case, api, dtype, rounding, tmp_path
):
    def changed_by(share):
        edit = scaling_outputs(dtype, 1 + share, (4, 8, 16))
        return edited(case(api, "sum"), tmp_path / f"{share}", edit)

    assert outcome(replay(case(api, "sum"))) in (("match",), ("incomplete", "rounding"))
    report = replay(trace := changed_by(rounding))
    assert outcome(report) == ("incomplete", "rounding")
    (rtol,) = {each.fields["rtol"] for each in report.skipped}
    assert f"--rtol {rtol:g}" in report.skipped[0].reason
    assert rounding < rtol <= 100 * rounding
    assert replay(trace, rtol=rtol).status == "match"
    assert replay(changed_by(0.05)).status == "mismatch"


def test_a_reproducer_does_not_fail_for_the_rounding_of_a_sum(case, tmp_path):
    def verdict(share):
        edit = scaling_outputs("f4", 1 + share, (4, 8, 16))
        trace = edited(case("opencl", "sum"), tmp_path / f"{share}.offtrace", edit)
        return opencl.run_reproducer(repro(trace, tmp_path / f"{share}").path)

    assert "\nINCOMPLETE: " in verdict(1e-5)
    assert "\nFAIL: " in verdict(0.1)


def test_rounding_is_excused_only_where_a_sum_leads(case, tmp_path):
    nudged = edited(case("opencl", "sum"), tmp_path / "t", scaling_outputs("f4", 1 + 1e-6, [4096]))
    (mismatch,) = replay(nudged).mismatches
    assert "kernel third (launch 2" in mismatch.message


@pytest.mark.parametrize(
    ("first", "second", "is_unordered", "kind"),
    [
        (1 + 1e-6, 1 + 1e-6, True, "rounding"),  # the replays happen to agree
        (1 + 1e-6, 1 + 1e-6, False, "differs"),
        (1 + 1e-6, 1 - 1e-6, False, "rounding"),
        (1.1, 1.1 + 1e-6, True, "differs"),  # noise does not hide a wrong result
        (1.1, 1.3, True, "non-deterministic"),
        (np.nan, np.nan, True, "differs"),
    ],
)
def test_two_runs_tell_rounding_from_a_fault(first, second, is_unordered, kind):
    judge = Judge("float32", Tolerance(), is_unordered=is_unordered)
    judge.add(0, *(np.array([value], np.float32).view(np.uint8) for value in (1, first, second)))
    assert judge.finding("sum", 4, str, "").kind == kind


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "#define ADD(p) \\\r\n atom_cmpxchg(p, 0, 1)\nkernel void k() { ADD(p); }",
            True,
        ),
        (
            'kernel void k(global float *p) { asm("red.global.add.f32 [%0], 1.0;" :: "l"(p)); }',
            True,
        ),
        ("KERNEL(k) { atomic_xchg(p, 0); }", True),
        ("kernel void k(global int *p) { atomic_add(p, 1); /* atomic_cmpxchg */ }", False),
        ("void f() { atomic_xchg(p, 0); } kernel void k() { if (1) { g(); } }", False),
        (b"a binary", None),
    ],
)
def test_atomic_sums_are_found_in_the_source(source, expected):
    assert is_unordered([source], "k") is expected


def test_a_tool_is_not_taken_for_a_fault(case, tmp_path):
    trace, tool = case("opencl", "interior"), "env POCL_EXTRA_BUILD_FLAGS=-DWRONG"
    report = offtrace_json("replay", trace, "--under", tool, expect=3)
    assert {each["kind"] for each in report["skipped"]} == {"only-under-tool"}
    wrong = edited(case("opencl", "two"), tmp_path / "t", flipping_output(0))
    offtrace("replay", wrong, "--under", "env", expect=1)


def test_a_crash_after_a_gap_is_not_blamed_on_the_device(case, tmp_path):
    def edit(call):
        replacing_source("out[i] = FACTOR", "out[i << 40] = FACTOR")(call)
        if call.function == "clEnqueueReadBuffer":
            call.args["command_queue"] += 1 << 16

    report = replay(edited(case("opencl", "two"), tmp_path / "t", edit))
    assert (report.status, report.skipped[-1].kind) == ("incomplete", "breakdown")


def test_a_driver_that_spins_as_it_loads_is_reported(case, tmp_path):
    (tmp_path / "spin.c").write_text(
        "__attribute__((constructor)) static void spin(void) { for (volatile int i = 1; i;) {} }"
    )
    driver = opencl.compile_c(tmp_path / "spin.so", "-shared", "-fPIC", tmp_path / "spin.c")
    env = {"OCL_ICD_VENDORS": str(driver)}
    done = offtrace("replay", case("opencl", "two"), "--timeout", 0.1, env=env, expect=2)
    assert "before its first call" in done.stderr


def test_a_call_that_stays_busy_is_given_up_as_perhaps_only_slow(case):
    with Trace(case("opencl", "two")) as trace:
        watchdog = default_watchdog(trace, timeout=None)
        call = next(trace.calls(functions=["clSetKernelArg"])).id
        assert watchdog(call, 100, 0) is None
        assert isinstance(watchdog(call, 1000, 0), MayBeSlow)
        assert type(watchdog(call, 100, 100)) is str  # an idle call is a hang


def test_tune_rejects_a_size_that_is_right_only_for_zeros(case):
    result = offtrace_json("tune", case("opencl", "tile"), "--budget", 1e-6)
    assert (result["tried"], result["improved"], result["other_inputs"]) == (1, False, 1)
    assert result["rejections"][0]["reason"].startswith("with random floats as input, buffer#")
